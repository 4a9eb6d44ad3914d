"""Whether there is work, and whether the cooldown since the last work is over."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from jobtide.api.scaledobject.model import ScaledObject
from jobtide.scaledobject.planner.busy import Busy
from jobtide.scaledobject.planner.metrics import Metric


class Activity(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    created_at: float
    began_at: float
    """Since when jobtide has been scaling the target."""
    last_active_at: float | None = None
    working: bool = False
    """There was work at the last pass, so there may have been until this one."""

    def after(self, working: bool, now: float) -> Activity:
        if not (working or self.working):
            return self
        return msgspec.structs.replace(self, last_active_at=now, working=working)

    def cooldown_ends_at(self, scaled_object: ScaledObject) -> float:
        if self.last_active_at is not None:
            return self.last_active_at + scaled_object.cooldown_s
        initial = self.created_at + scaled_object.initial_cooldown_s
        if scaled_object.like_keda:
            return initial
        return max(initial, self.began_at + scaled_object.cooldown_s)


def is_active(scaled_object: ScaledObject, metrics: Sequence[Metric]) -> bool | None:
    """None if no metric is active and one is unknown. With only cpu and memory, always true."""
    if scaled_object.force_active or not metrics or any(metric.active for metric in metrics):
        return True
    return False if all(metric.known for metric in metrics) else None


def works_unseen(metrics: Sequence[Metric], busy: Busy) -> bool:
    """Whether workers have work that no count shows, as when they take it the moment it comes."""
    is_held = any(metric.observation and metric.observation.own_held for metric in metrics)
    # Holders that match no pod may still be pods, under other names or behind a proxy.
    return busy.took_work or (is_held and not busy.since)
