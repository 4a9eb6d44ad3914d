"""All that is read for one ScaledObject: its target, its HPA and its triggers."""

from __future__ import annotations

from collections.abc import Callable

import msgspec

from jobtide.api.scaledobject.model import ScaledObject
from jobtide.api.status import NotReady
from jobtide.api.triggers import owner_of
from jobtide.manifests.values import Manifest, mapping_at, text_at
from jobtide.runtime.clock import Clock
from jobtide.scaledobject.kube.autoscaler import Autoscaler
from jobtide.scaledobject.kube.caches import Caches
from jobtide.scaledobject.kube.polled import follow
from jobtide.scaledobject.kube.target import Followed, Seen
from jobtide.scaledobject.readings import Readings
from jobtide.triggers.trigger_set import TriggerSet


class Observer:
    """`changed` is called when the target, a pod of it or an HPA on it has changed."""

    __slots__ = ("_caches", "_changed", "_template", "autoscaler", "readings", "target")

    def __init__(
        self,
        caches: Caches,
        triggers: TriggerSet,
        clock: Clock,
        status: Manifest,
        changed: Callable[[], None],
    ) -> None:
        self._caches, self._changed = caches, changed
        self._template = b""
        self.autoscaler = Autoscaler(caches, text_at(status, "hpaName"))
        self.readings = Readings(triggers, clock, status)
        self.target: Followed | None = None

    async def follow(self, scaled_object: ScaledObject, *, poll: bool) -> Followed:
        target = self.target
        if not target or target.target != scaled_object.target:
            if target:
                await target.aclose()
            namespace, poll = scaled_object.ref.namespace, True
            self.target = target = follow(
                self._caches, namespace, scaled_object.target, self._changed
            )
        if poll:
            await target.refresh()
        return target

    def look(self) -> Seen | NotReady | None:
        """None while the watches have yet to fill."""
        if not self.target:
            return None
        hpas = self._caches.hpas.watch(self.target.key[0])
        return self.target.look() if hpas.settled or hpas.refusal else None

    async def open(self, scaled_object: ScaledObject, seen: Seen) -> bool:
        """Opens the triggers with the target's environment. False if they were open already."""
        if scaled_object is self.readings.scaled_object and seen.template == self._template:
            return False
        pod = {"containers": [], **mapping_at(msgspec.json.decode(seen.template), "spec")}
        owner = owner_of(scaled_object.ref, {"spec": pod}, scaled_object.env_container)
        anew = await self.readings.open(scaled_object, owner)
        self._template = seen.template
        return anew

    async def aclose(self) -> None:
        """It may follow a target again."""
        await self.readings.aclose()
        if self.target:
            await self.target.aclose()
            self.target = None
