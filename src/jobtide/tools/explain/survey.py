"""Gather what `explain` and `top` show: from the operator if it answers, else from the cluster."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Protocol

import msgspec

from jobtide.api.ref import Ref, ref_of
from jobtide.controller.explanation import Item, Listing, S
from jobtide.kube.client import ApiClient, ApiError
from jobtide.kube.connect import ConfigError, connect
from jobtide.manifests.values import Manifest
from jobtide.tools.explain.kinds import KINDS, Explanation, Kind, manifests_of
from jobtide.tools.explain.operators import NoAnswer, Operators, ask_url

FAILURES = (ApiError, ConfigError, NoAnswer)

# Lists of whole objects cost the API server far more than the operator's summaries do.
_RELIST_S = 5
_RELIST_WHEN_SERVED_S = 30


@contextlib.asynccontextmanager
async def open_survey(
    namespace: str | None,
    *,
    context: str | None,
    operator_namespace: str,
    operator_url: str,
    kinds: Sequence[Kind] = KINDS,
) -> AsyncIterator[Survey]:
    """With no `namespace`, it is the context's."""
    if operator_url and namespace is not None:
        yield Survey(namespace, [_Direct(kind, namespace, operator_url) for kind in kinds])
        return
    async with connect(context=context) as api:
        namespace = api.namespace if namespace is None else namespace
        operators = Operators(api, operator_namespace)
        sources: list[Source] = [
            _Direct(kind, namespace, operator_url)
            if operator_url
            else _ThroughCluster(kind, namespace, api, operators)
            for kind in kinds
        ]
        yield Survey(namespace, sources)


class Source(Protocol):
    """Tells of one kind."""

    kind: Kind

    async def explain(self, name: str, groups: Sequence[str]) -> Listing[Explanation]: ...

    async def summaries(self) -> Listing[Item]: ...

    async def names(self) -> list[str]: ...


class Survey:
    """Its methods raise one of FAILURES. Its `namespace` is empty for all of them."""

    def __init__(self, namespace: str, sources: Sequence[Source], *, place: str = "") -> None:
        """`place` says where the objects are, if that is no cluster."""
        self.namespace, self._sources, self.place = namespace, sources, place
        self.kinds = [source.kind.name for source in sources]

    async def explain(self, name: str, groups: Sequence[str]) -> Listing[Explanation]:
        told, forbidden = await self._merged(lambda source: source.explain(name, groups))
        if len({item.kind for item in told.items}) > 1:
            both = f"a ScaledJob and a ScaledObject are both named {name}"
            told.notes.append(f"{both}; write sj/{name} or so/{name} to see one")
        return told if told.items else Listing([], forbidden)

    async def summaries(self) -> Listing[Item]:
        told, forbidden = await self._merged(lambda source: source.summaries())
        return Listing(told.items, told.notes + forbidden)

    async def names(self) -> list[str]:
        names = []
        for source in self._sources:
            with contextlib.suppress(ApiError):
                names += await source.names()
        return names

    async def _merged(
        self, ask: Callable[[Source], Awaitable[Listing[S]]]
    ) -> tuple[Listing[S], list[str]]:
        """Of the kinds that are installed and allowed, with a note on each that is not allowed."""
        items: list[S] = []
        notes: list[str] = []
        errors: dict[str, ApiError] = {}
        for source in self._sources:
            try:
                told = await ask(source)
            except ApiError as error:
                if error.status not in (403, 404):
                    raise
                errors[source.kind.name] = error
            else:
                items, notes = items + told.items, notes + told.notes
        if len(errors) == len(self._sources):
            raise min(errors.values(), key=lambda error: error.status)
        items.sort(key=lambda item: (item.namespace, item.name, item.kind, item.group))
        forbidden = [f"you may not list {kind}s" for kind, e in errors.items() if e.status == 403]
        return Listing(items, list(dict.fromkeys(notes))), forbidden


class _Direct:
    """One kind, from only the operator at one URL."""

    def __init__(self, kind: Kind, namespace: str, url: str) -> None:
        self.kind, self._url, self._query = kind, url, {"namespace": namespace}

    async def explain(self, name: str, groups: Sequence[str]) -> Listing[Explanation]:
        path = f"/v1/{self.kind.plural}/{name}"
        told = await ask_url(self._url, path, self._query, self.kind.explanation)
        items = [item for item in told.items if item.group in groups]
        hint = "termination messages are read from the cluster, so --operator-url shows none"
        return Listing(items, told.notes + [hint] * any(item.failures for item in items))

    async def summaries(self) -> Listing[Item]:
        return await ask_url(self._url, f"/v1/{self.kind.plural}", self._query, self.kind.summary)

    async def names(self) -> list[str]:
        return [item.name for item in (await self.summaries()).items]


class _ThroughCluster:
    """One kind. No operator is asked about it unless the cluster has an object of it."""

    def __init__(self, kind: Kind, namespace: str, api: ApiClient, operators: Operators) -> None:
        self.kind, self._namespace, self._api, self._operators = kind, namespace, api, operators
        self._served: set[Ref] = set()
        self._rest: Listing[Item] = Listing([])
        self._relist_at = -math.inf

    async def explain(self, name: str, groups: Sequence[str]) -> Listing[Explanation]:
        kind, namespace = self.kind, self._namespace
        if not (manifests := await manifests_of(self._api, kind, namespace, name, groups)):
            return Listing([])
        path = f"/v1/{kind.plural}/{name}"
        told, silence = await self._operators.ask(path, namespace, kind.explanation)
        by_ref = {ref_of(manifest): manifest for manifest in manifests}
        live = [item for item in told.items if item.ref in by_ref]
        rest = await self._stored(manifests, {item.ref for item in live}, silence)
        notes = [*(told.notes if live else ()), *rest.notes]
        if any(
            item.generation < by_ref[item.ref]["metadata"].get("generation", 1) for item in live
        ):
            notes.append("the operator has yet to act on the last edit")
        items: list[Explanation] = []
        for item in live + rest.items:
            whole = await kind.completed(self._api, item, by_ref[item.ref], time.time())
            items, notes = items + whole.items, notes + whole.notes
        return Listing(items, notes)

    async def summaries(self) -> Listing[Item]:
        kind, namespace, manifests = self.kind, self._namespace, None
        if not (self._served or self._rest.items):
            if not (manifests := await manifests_of(self._api, kind, namespace)):
                return Listing([])
            self._relist_at = -math.inf
        elif not (self._operators.are_known or self._served) and time.monotonic() < self._relist_at:
            return self._rest
        told, silence = await self._operators.ask(f"/v1/{kind.plural}", namespace, kind.summary)
        served = {item.ref for item in told.items}
        if served != self._served or time.monotonic() >= self._relist_at:
            manifests = manifests or await manifests_of(self._api, kind, namespace)
            rest = await self._stored(manifests, served, silence)
            summaries = [msgspec.convert(e, kind.summary, from_attributes=True) for e in rest.items]
            self._served, self._rest = served, Listing(summaries, rest.notes)
            gap_s = _RELIST_S if rest.items or silence else _RELIST_WHEN_SERVED_S
            self._relist_at = time.monotonic() + gap_s
        return Listing(told.items + self._rest.items, told.notes + self._rest.notes)

    async def names(self) -> list[str]:
        return [ref_of(m).name for m in await manifests_of(self._api, self.kind, self._namespace)]

    async def _stored(
        self, manifests: list[Manifest], served: set[Ref], silence: str
    ) -> Listing[Explanation]:
        """Those that no operator spoke for."""
        rest = {ref: m for m in manifests if (ref := ref_of(m)) not in served}
        if not rest:
            return Listing([])
        cause = silence or f"no operator reports on {_some(list(rest))}"
        note = f"showing what status and {self.kind.witnesses} tell, with no live reading: {cause}"
        told = await self.kind.stored(self._api, self._namespace, rest, time.time())
        return Listing(told.items, [note, *told.notes])


def _some(refs: Sequence[Ref]) -> str:
    more = f" and {len(refs) - 1} more" if len(refs) > 1 else ""
    return f"{refs[0]} ({refs[0].group}){more}"
