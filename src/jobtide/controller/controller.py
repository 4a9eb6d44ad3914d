"""Keep exactly one reconciler for each object of a kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from jobtide.api.ref import Ref, ref_of
from jobtide.api.status import NotReady
from jobtide.controller.reconciler import Reconciler
from jobtide.manifests.values import Manifest
from jobtide.runtime.tasks import Closing

R = TypeVar("R", bound=Reconciler)

_INPUTS = ("uid", "generation", "labels", "annotations", "deletionTimestamp")


class Controller(Generic[R]):
    def __init__(self, new: Callable[[Manifest, NotReady | None], R]) -> None:
        self._new = new
        self._reconcilers: dict[Ref, R] = {}
        self._digests: dict[Ref, int] = {}
        self._closing = Closing()

    def apply(
        self, manifest: Manifest, *, hold: NotReady | None = None, watched: bool = False
    ) -> None:
        """Start or update an object's reconciler. While it is on `hold`, it is not scaled.

        `watched` says that no edit was missed since the manifest that was applied before.
        """
        ref, metadata = ref_of(manifest), manifest["metadata"]
        reconciler = self._reconcilers.get(ref)
        # Most updates only echo our own status, and parsing costs as much as several passes.
        inputs = [metadata.get(key) for key in _INPUTS]
        digest = hash(msgspec.json.encode([inputs, manifest.get("spec"), hold]))
        if reconciler and reconciler.uid == metadata.get("uid", ""):
            if digest != self._digests[ref]:
                reconciler.update(manifest, hold, watched=watched)
            reconciler.stored(manifest.get("status") or {})
        else:
            self.remove(ref)
            self._reconcilers[ref] = reconciler = self._new(manifest, hold)
            reconciler.start()
        self._digests[ref] = digest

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
