"""What one plan leaves for the next."""

from __future__ import annotations

import math

import msgspec
from msgspec.structs import replace

from jobtide.scaledobject.planner.activity import Activity
from jobtide.scaledobject.planner.busy import Busy
from jobtide.scaledobject.planner.demand import Compounded
from jobtide.scaledobject.planner.goal import History
from jobtide.scaledobject.planner.pace import Peak
from jobtide.scaledobject.planner.writers import Writes


class Memory(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """All but `activity` can start empty at any time."""

    activity: Activity
    at: float = -math.inf
    """When the last plan was made."""
    target_uid: str = ""
    writes: Writes | None = None
    history: History | None = None
    compounded: Compounded = {}
    busy: Busy | None = None
    hpa_floor: Peak = Peak(0)
    marked_at: float | None = None
    """Since when the pods have had the marks that the pending scale-in needs."""
    marks_allowed_at: float = -math.inf
    lowered_at: float | None = None
    """When a lower count was last asked for."""

    def scaled(self, replicas: int, now: float) -> Memory:
        """The write of the last plan's count was confirmed."""
        return replace(self, writes=self.writes and self.writes.seen(replicas, now))

    def edited(self) -> Memory:
        """Whoever edits the ScaledObject may have dealt with another writer as well."""
        return replace(self, writes=self.writes and replace(self.writes, overwrites=0))

    def set_back(self, now: float) -> Memory:
        """The clock went back. What was to last for seconds must not last until it catches up."""
        activity, last_active_at = self.activity, self.activity.last_active_at
        activity = replace(
            activity,
            began_at=min(activity.began_at, now),
            last_active_at=last_active_at and min(last_active_at, now),
        )
        busy = self.busy
        if busy:
            busy = replace(busy, since={uid: min(at, now) for uid, at in busy.since.items()})
        return Memory(activity=activity, target_uid=self.target_uid, busy=busy)

    def on_hold(self, now: float) -> Memory:
        """Somebody else has the target, or there is none."""
        return Memory(activity=replace(self.activity, began_at=now))
