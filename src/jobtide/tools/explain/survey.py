"""Gather what `explain` and `top` show: from the operator if it answers, else from the cluster."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import AsyncIterator, Sequence

import msgspec

from jobtide.api.ref import Ref, ref_of
from jobtide.kube.client import ApiClient, ApiError
from jobtide.kube.connect import ConfigError, connect
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.explanation import stored
from jobtide.scaledjob.explanation.model import Explanation, Listing, S, Summary
from jobtide.scaledjob.planner.jobs import Job
from jobtide.tools.explain import objects
from jobtide.tools.explain.operators import NoAnswer, OperatorPod, ask_pod, ask_url, find_operators

FAILURES = (ApiError, ConfigError, NoAnswer)

_ROUTE = "/v1/scaledjobs"
# Lists of whole objects cost the API server far more than the operator's summaries do.
_RELIST_S = 5
_RELIST_WHEN_SERVED_S = 30


@contextlib.asynccontextmanager
async def open_survey(
    namespace: str | None, *, context: str | None, operator_namespace: str, operator_url: str
) -> AsyncIterator[Survey]:
    """With no `namespace`, it is the context's."""
    if operator_url and namespace is not None:
        yield _Direct(operator_url, namespace)
        return
    async with connect(context=context) as api:
        namespace = api.namespace if namespace is None else namespace
        yield (
            _Direct(operator_url, namespace)
            if operator_url
            else _ThroughCluster(api, namespace, operator_namespace)
        )


class _Direct:
    """Only the operator at one URL."""

    def __init__(self, url: str, namespace: str) -> None:
        self._url, self.namespace = url, namespace

    async def explain(self, name: str, groups: Sequence[str]) -> Listing[Explanation]:
        query = {"namespace": self.namespace}
        told = await ask_url(self._url, f"{_ROUTE}/{name}", query, Explanation)
        return _listing([item for item in told.items if item.group in groups], told.notes)

    async def summaries(self) -> Listing[Summary]:
        told = await ask_url(self._url, _ROUTE, {"namespace": self.namespace}, Summary)
        return _listing(told.items, told.notes)

    async def names(self) -> list[str]:
        return [item.name for item in (await self.summaries()).items]


class _ThroughCluster:
    def __init__(self, api: ApiClient, namespace: str, operator_namespace: str) -> None:
        self._api, self.namespace, self._operator_namespace = api, namespace, operator_namespace
        self._operators: list[list[OperatorPod]] = []
        self._served: set[Ref] = set()
        self._rest: Listing[Summary] = Listing([])
        self._relist_at = -math.inf

    async def explain(self, name: str, groups: Sequence[str]) -> Listing[Explanation]:
        manifests = await objects.scaled_jobs(self._api, self.namespace, name, groups)
        if not manifests:
            return Listing([])
        told, silence = await self._ask(f"{_ROUTE}/{name}", Explanation)
        generations = {ref_of(m): m["metadata"].get("generation", 1) for m in manifests}
        live = [item for item in told.items if item.ref in generations]
        rest = await self._stored(manifests, {item.ref for item in live}, silence)
        notes = [*(told.notes if live else ()), *rest.notes]
        if any(item.generation < generations[item.ref] for item in live):
            notes.append("the operator has yet to act on the last edit")
        return _listing(live + rest.items, notes)

    async def summaries(self) -> Listing[Summary]:
        if not self._operators and time.monotonic() < self._relist_at and not self._served:
            return self._rest
        told, silence = await self._ask(_ROUTE, Summary)
        served = {item.ref for item in told.items}
        if served != self._served or time.monotonic() >= self._relist_at:
            manifests = await objects.scaled_jobs(self._api, self.namespace)
            rest = await self._stored(manifests, served, silence)
            summaries = [msgspec.convert(e, Summary, from_attributes=True) for e in rest.items]
            self._served, self._rest = served, _listing(summaries, rest.notes)
            gap_s = _RELIST_S if rest.items or silence else _RELIST_WHEN_SERVED_S
            self._relist_at = time.monotonic() + gap_s
        return _listing(told.items + self._rest.items, told.notes + self._rest.notes)

    async def names(self) -> list[str]:
        return [ref_of(m).name for m in await objects.scaled_jobs(self._api, self.namespace)]

    async def _ask(self, path: str, shape: type[S]) -> tuple[Listing[S], str]:
        """What the operators tell, and why any did not."""
        try:
            operators = self._operators or await find_operators(self._api, self._operator_namespace)
        except NoAnswer as error:
            return Listing([]), str(error)
        items: dict[Ref, S] = {}
        notes, silences = [], []
        for replicas in operators:
            try:
                told = await self._ask_any(replicas, path, shape)
            except NoAnswer as error:
                silences.append(str(error))
                continue
            items = {item.ref: item for item in told.items} | items
            notes += told.notes
        # After a silence the leader may be another pod.
        self._operators = [] if silences else operators
        return Listing(list(items.values()), notes), "; ".join(silences)

    async def _ask_any(self, replicas: list[OperatorPod], path: str, shape: type[S]) -> Listing[S]:
        query = {"namespace": self.namespace}
        for pod in replicas[:-1]:
            with contextlib.suppress(NoAnswer):
                return await ask_pod(self._api, pod, path, query, shape)
        return await ask_pod(self._api, replicas[-1], path, query, shape)

    async def _stored(
        self, manifests: list[Manifest], served: set[Ref], silence: str
    ) -> Listing[Explanation]:
        """Those that no operator spoke for."""
        rest = {ref: m for m in manifests if (ref := ref_of(m)) not in served}
        if not rest:
            return Listing([])
        cause = silence or f"no operator reports on {_some(list(rest))}"
        notes = [f"showing what status and Jobs tell, with no live reading: {cause}"]
        jobs: dict[Ref, list[Job]] = {}
        try:
            jobs = await objects.jobs_of(self._api, self.namespace, rest, time.time())
        except ApiError as error:
            notes.append(f"Jobs and pods cannot be listed: {error}")
        return Listing([stored.explain(m, jobs.get(ref)) for ref, m in rest.items()], notes)


Survey = _Direct | _ThroughCluster
"""Its methods raise one of FAILURES. Its `namespace` is empty for all of them."""


def _some(refs: Sequence[Ref]) -> str:
    more = f" and {len(refs) - 1} more" if len(refs) > 1 else ""
    return f"{refs[0]} ({refs[0].group}){more}"


def _listing(items: list[S], notes: list[str]) -> Listing[S]:
    return Listing(sorted(items, key=lambda item: (item.namespace, item.name, item.group)), notes)
