"""Keep exactly one reconciler for each object of a kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from jobtide.api.ref import Ref, ref_of
from jobtide.api.status import NotReady
from jobtide.controller.reconciler import Reconciler
from jobtide.manifests.values import Manifest
from jobtide.runtime.packed import Packed
from jobtide.runtime.tasks import Closing

R = TypeVar("R", bound=Reconciler)

_INPUTS = ("uid", "generation", "labels", "annotations", "deletionTimestamp")


class Controller(Generic[R]):
    def __init__(self, new: Callable[[Manifest, NotReady | None], R]) -> None:
        self._new = new
        self._reconcilers: dict[Ref, R] = {}
        self._digests: dict[Ref, int] = {}
        self._closing = Closing()
        self._running = True

    def stand_by(self) -> None:
        """Stop all reconcilers. Those of objects that are applied from now on wait for `start`."""
        self._running = False
        for reconciler in self._reconcilers.values():
            reconciler.stop()

    def start(self) -> None:
        """For a controller that has stood by since before its first object."""
        self._running = True
        for reconciler in self._reconcilers.values():
            reconciler.start()

    def apply(
        self,
        manifest: Manifest,
        *,
        hold: NotReady | None = None,
        watched: bool = False,
        packed_status: Packed | None = None,
    ) -> None:
        """Start or update an object's reconciler. While it is on `hold`, it is not scaled.

        `watched` says that no edit was missed since the manifest that was applied before.
        `packed_status` is the manifest's status, if the caller keeps that in memory anyway.
        """
        ref, metadata = ref_of(manifest), manifest["metadata"]
        reconciler = self._reconcilers.get(ref)
        # Most updates only echo our own status, and parsing costs as much as several passes.
        inputs = [metadata.get(key) for key in _INPUTS]
        # One that stands by is made afresh at any change, to start from what is stored alone.
        inputs += [None if self._running else metadata.get("resourceVersion")]
        digest = hash(msgspec.json.encode([inputs, manifest.get("spec"), hold]))
        is_edited = digest != self._digests.get(ref)
        is_same = reconciler and reconciler.uid == metadata.get("uid", "")
        if reconciler and is_same and (self._running or not is_edited):
            if is_edited:
                reconciler.update(manifest, hold, watched=watched)
            reconciler.stored(manifest.get("status") or {})
        else:
            self.remove(ref)
            reconciler = self._new(manifest, hold)
            self._reconcilers[reconciler.ref] = reconciler
            if self._running:
                reconciler.start()
        if packed_status:
            reconciler.status.share(manifest.get("status"), packed_status)
        self._digests[reconciler.ref] = digest

    def remove(self, ref: Ref) -> None:
        """Stop an object's reconciler, if it has one. What it runs is left alone."""
        if reconciler := self._reconcilers.pop(ref, None):
            del self._digests[ref]
            reconciler.stop()
            self._closing.add(reconciler.aclose())

    async def aclose(self) -> None:
        for ref in list(self._reconcilers):
            self.remove(ref)
        await self._closing.wait()
