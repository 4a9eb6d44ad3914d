"""Answer an HPA where no reconciler has the ScaledObject's triggers open, as on a standby."""

from __future__ import annotations

import asyncio
import contextlib

import msgspec

from jobtide.api.ref import Ref, ref_of
from jobtide.api.status import NotReady
from jobtide.controller.context import ControllerContext
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import monotonic
from jobtide.scaledobject.desired import DesiredState, desired_state
from jobtide.scaledobject.kube.caches import Caches
from jobtide.scaledobject.metrics import PAUSED, NoMetric, value_of
from jobtide.scaledobject.observer import Observer
from jobtide.triggers.trigger_set import TriggerSet

# An HPA asks every 15 s, though not always the same replica.
_IDLE_S = 120
_FILLING_S = 5


class _Open:
    __slots__ = ("asked_at", "changed", "desired", "digest", "lock", "observer")

    def __init__(self, manifest: Manifest, caches: Caches, context: ControllerContext) -> None:
        self.changed, self.lock = asyncio.Event(), asyncio.Lock()
        triggers = TriggerSet(context.open_trigger, context.clock, lambda _: None)
        status = manifest.get("status") or {}
        self.observer = Observer(caches, triggers, context.clock, status, self.changed.set)
        self.asked_at, self.digest = monotonic(), 0
        self.desired: DesiredState | None = None

    async def prepare(self, manifest: Manifest) -> None:
        metadata = manifest["metadata"]
        inputs = metadata.get("uid"), metadata.get("annotations"), manifest.get("spec")
        if (digest := hash(msgspec.json.encode(inputs))) != self.digest or not self.desired:
            self.digest, self.desired = digest, desired_state(manifest, None)
        scaled_object, not_ready = self.desired.scaled_object, self.desired.not_ready
        if not scaled_object or scaled_object.pause.whole:
            await self.observer.aclose()
            raise NoMetric(not_ready.message if not_ready else PAUSED)
        await self.observer.follow(scaled_object, poll=True)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FILLING_S):
                while self.observer.look() is None:
                    self.changed.clear()
                    await self.changed.wait()
        seen = self.observer.look()
        if seen is None or isinstance(seen, NotReady):
            raise NoMetric(seen.message if seen else "the operator has yet to list the workloads")
        await self.observer.open(scaled_object, seen)


class OnDemand:
    def __init__(self, caches: Caches, context: ControllerContext) -> None:
        self._caches, self._context = caches, context
        self._open: dict[Ref, _Open] = {}

    async def value(self, manifest: Manifest, name: str) -> float:
        """Raises NoMetric."""
        if not (found := self._open.get(ref := ref_of(manifest))):
            found = self._open[ref] = _Open(manifest, self._caches, self._context)
        found.asked_at = monotonic()
        async with found.lock:
            await found.prepare(manifest)
            return await value_of(found.observer, name, self._context.clock)

    async def run(self) -> None:
        """Closes what has not been asked for of late, and everything when it is cancelled."""
        try:
            while True:
                await asyncio.sleep(_IDLE_S / 2)
                for ref, found in list(self._open.items()):
                    if monotonic() > found.asked_at + _IDLE_S and not found.lock.locked():
                        await self._open.pop(ref).observer.aclose()
        finally:
            while self._open:
                await self._open.popitem()[1].observer.aclose()
