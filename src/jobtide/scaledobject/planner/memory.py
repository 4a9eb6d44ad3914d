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
    """When a lower count was last stored, or the latest that one which was asked for may be."""

    def scaled(self, replicas: int, now: float) -> Memory:
        """The write of the last plan's count was confirmed."""
        return replace(
            self.counted(replicas, now), writes=self.writes and self.writes.seen(replicas, now)
        )

    def counted(self, replicas: int, now: float) -> Memory:
        """Once the count has changed, no earlier write can be stored: each names a version."""
        if not self.writes or replicas == self.writes.replicas:
            return self
        if replicas < self.writes.replicas:
            return replace(self, lowered_at=now)
        return replace(self, lowered_at=self.lowered_at and min(self.lowered_at, now))

    def may_be_lowered(self, until: float) -> Memory:
        """The write of the last plan's lower count got no answer."""
        return replace(self, lowered_at=until)

    def edited(self) -> Memory:
        """Whoever edits the ScaledObject may have dealt with another writer as well."""
        return replace(self, writes=self.writes and replace(self.writes, overwrites=0))

    def marks_due(self) -> Memory:
        """An HPA is about to act, so no mark may wait."""
        return replace(self, marks_allowed_at=-math.inf)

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
