"""One ScaledObject's open triggers, read for its reconciler and for its HPA."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from jobtide.api.scaledobject.model import ScaledObject
from jobtide.api.triggers import Owner
from jobtide.manifests.values import Manifest, mapping_at
from jobtide.runtime.clock import Clock, monotonic
from jobtide.scaledobject.hpa import ExternalMetric, metric_at
from jobtide.scaledobject.planner.failures import NO_FAILURES, Failures
from jobtide.triggers.observation import Observation
from jobtide.triggers.trigger_set import TriggerSet
from jobtide.triggers.usage import Usage

_USAGE = Usage()


class Readings:
    __slots__ = ("_clock", "_lock", "_stored_failures", "failures", "scaled_object", "triggers")

    def __init__(self, triggers: TriggerSet, clock: Clock, status: Manifest) -> None:
        """The stored `status` says which triggers were failing, so that a fallback has no gap."""
        self.triggers, self._clock = triggers, clock
        self._lock = asyncio.Lock()
        self._stored_failures: Manifest | None = mapping_at(status, "health") or None
        self.scaled_object: ScaledObject | None = None
        """None while the triggers are closed."""
        self.failures = NO_FAILURES

    @property
    def observations(self) -> tuple[Observation | None, ...]:
        return tuple([reader.observation for reader in self.triggers.readers])

    async def open(self, scaled_object: ScaledObject, owner: Owner) -> bool:
        """False if the same triggers were open already."""
        specs = tuple(trigger.spec for trigger in scaled_object.external)
        async with self._lock:
            before, self.scaled_object = self.scaled_object, None
            is_failing = any(reader.error for reader in self.triggers.readers)
            if before and before.retry != scaled_object.retry and is_failing:
                # New readers have no backoff. The failures still count, so a fallback has no gap.
                await self.triggers.aclose()
            anew = await self.triggers.open(owner, specs, _USAGE, scaled_object.polling_interval_s)
            if not before or before.external != scaled_object.external:
                stored, self._stored_failures = self._stored_failures or {}, None
                self.failures = Failures(tuple(_failures_in(stored, s.index) for s in specs))
            self.scaled_object = scaled_object
        return anew

    async def aclose(self) -> None:
        async with self._lock:
            self.scaled_object, self.failures = None, NO_FAILURES
            await self.triggers.aclose()

    async def read(self, now: float, *, poll: bool, prompted: bool) -> None:
        async with self._lock:
            await self.triggers.read(now, poll=poll, prompted=prompted)
            self._count_failures(())

    async def read_for_hpa(self, scaled_object: ScaledObject, places: Sequence[int]) -> None:
        """Reads these of its external triggers afresh, as far as each allows that."""
        async with self._lock:
            # An edit may have had the lock first.
            if scaled_object is not self.scaled_object:
                return
            now, oldest = monotonic(), self._clock() - scaled_object.polling_interval_s
            due = []
            for place in places:
                reader = self.triggers.readers[place]
                seen, cached = reader.observation, scaled_object.external[place].cached
                is_kept = cached and seen is not None and seen.at > oldest
                if not is_kept and reader.due(now, poll=False, prompted=True):
                    due.append(reader.read())
            await (due[0] if len(due) == 1 else asyncio.gather(*due))
            self._count_failures(places)

    def external_metrics(self, stored: Sequence[ExternalMetric]) -> tuple[ExternalMetric, ...]:
        """For the HPA. While a trigger cannot be read, what is `stored` for it stays."""
        external = self.scaled_object.external if self.scaled_object else ()
        found = []
        for trigger, reader in zip(external, self.triggers.readers, strict=False):
            name, seen = reader.trigger.metric_name, reader.observation
            kept = None if seen else metric_at(trigger.spec.index, stored)
            found.append(kept or ExternalMetric(name, seen.target if seen else 1))
        return tuple(found)

    def _count_failures(self, asked: Sequence[int]) -> None:
        if self.scaled_object and (self.scaled_object.fallback or self.failures.counts):
            readers = self.triggers.readers
            failing = [False if each.observation else bool(each.error) or None for each in readers]
            self.failures = self.failures.after(self.scaled_object, failing, self._clock(), asked)


def _failures_in(health: Manifest, index: int) -> int:
    entries = (entry for name, entry in health.items() if name.startswith(f"s{index}-"))
    count = next((e.get("numberOfFailures") for e in entries if isinstance(e, dict)), 0)
    return count if isinstance(count, int) else 0
