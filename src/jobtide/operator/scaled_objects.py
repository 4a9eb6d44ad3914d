"""Which ScaledObjects are reconciled, which of them gets a target, and their finalizers."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Sequence

import msgspec

from jobtide.api.common import MAX_NAME_LENGTH
from jobtide.api.groups import GROUPS, KEDA
from jobtide.api.ref import Ref
from jobtide.api.scaledobject.names import NAME_LABEL
from jobtide.api.status import NotReady
from jobtide.kube.resources import Resource
from jobtide.manifests.values import Manifest
from jobtide.operator.feed import Feed
from jobtide.scaledobject.kube.caches import Caches
from jobtide.scaledobject.kube.rivals import Rivals
from jobtide.scaledobject.kube.sweeper import Sweeper

_FINALIZERS = {name: f"finalizer.{name}" for name in GROUPS}


class _Advanced(msgspec.Struct, rename="camel"):
    restore_to_original_replica_count: bool | None = None


class _Spec(msgspec.Struct):
    advanced: _Advanced | None = None


class ScaledObjectFeed(Feed):
    def __init__(
        self,
        caches: Caches,
        namespaces: Sequence[str],
        groups: Collection[str],
        edited: Callable[[], None],
    ) -> None:
        super().__init__(caches.api, "ScaledObject", namespaces, groups, edited, optional=True)
        self._caches, self._namespaces = caches, namespaces
        self._rivals = Rivals()
        self._released: set[Ref] = set()

    def release(self, ref: Ref) -> None:
        """Let the deletion of this ScaledObject go ahead."""
        if (resource := self.find(ref)) and resource.metadata.deletion_timestamp:
            self._released.add(ref)
            self._dispatch_soon(ref)

    async def sweep(self, sweeper: Sweeper) -> None:
        """Runs until cancelled. It begins with what was deleted while no operator was leading."""
        while not (all(each.settled for each in self.informers) and self._queued.empty()):
            await asyncio.sleep(1)
        watches = (each for group in self.served for each in self.resources[group].informers)
        if any(not each.error for each in watches):
            for scope in self._namespaces or ("",):
                sweeper.sweep(scope)
        await sweeper.run(self.served)

    def _note(self, ref: Ref, resource: Resource | None) -> set[Ref]:
        if not (resource and resource.metadata.deletion_timestamp):
            self._released.discard(ref)
        others = self._rivals.put(ref, resource)
        self._warm(ref)
        return others

    def _dispatch_soon(self, ref: Ref) -> None:
        self._warm(ref)
        super()._dispatch_soon(ref)

    def _dispatch(self, ref: Ref, *, watched: bool = False) -> None:
        # Until both groups are listed, a rival may be unknown.
        if all(resources.settled for resources in self.resources.values()):
            super()._dispatch(ref, watched=watched)

    def _warm(self, ref: Ref) -> None:
        """A standby fills these caches too, to answer an HPA and to take over at once."""
        if ref.group in self.served and (target := self._rivals.target(ref)):
            self._caches.want(target)

    def _admit(self, ref: Ref, resource: Resource) -> bool:
        metadata, own = resource.metadata, _FINALIZERS[ref.group]
        deleting, has_own = bool(metadata.deletion_timestamp), own in metadata.finalizers
        restores = _restores(resource) and (has_own or not deleting) and ref not in self._released
        changes: Manifest = {}
        finalizers = [name for name in metadata.finalizers if name not in _FINALIZERS.values()]
        finalizers += [own] * restores
        if set(finalizers) != set(metadata.finalizers):
            changes["finalizers"] = finalizers
        # Selectors written for KEDA count on this label.
        is_named = (metadata.labels or {}).get(NAME_LABEL) == ref.name
        if ref.group == KEDA.name and not (is_named or deleting or len(ref.name) > MAX_NAME_LENGTH):
            changes["labels"] = {NAME_LABEL: ref.name}
        if changes and self._writes:
            path = self.resources[ref.group].path(resource.name)
            self._writes.patch(path, resource, {"metadata": changes})
        return restores or not deleting

    def _hold(self, ref: Ref) -> NotReady | None:
        return self._rivals.hold(ref)


def _restores(resource: Resource) -> bool:
    try:
        advanced = msgspec.json.decode(resource.spec, type=_Spec).advanced
    except msgspec.DecodeError:
        return False
    return bool(advanced and advanced.restore_to_original_replica_count)
