"""What the planner decides. The reconciler carries it out, and does not amend it."""

from __future__ import annotations

import msgspec

from jobtide.scaledobject.planner.limit import Limit
from jobtide.scaledobject.planner.metrics import Metric
from jobtide.scaledobject.planner.snapshot import Marks, Pod


class Bounds(msgspec.Struct, frozen=True, gc=False):
    """An HPA's `minReplicas` and `maxReplicas`."""

    low: int
    high: int


class Plan(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    reason: str = ""
    """The arithmetic behind `goal`, in words."""
    replicas: int | None = None
    """The count to write now."""
    lowering: bool = False
    """A lower count is to be written, now or once the pods are ready for it."""
    marks: tuple[tuple[Pod, Marks], ...] = ()
    marking: bool = False
    """Marks are to be written, now or when their turn comes."""
    hpa: Bounds | None = None
    """None if there is to be no HPA."""
    recheck_at: float | None = None
    """When to read the triggers and plan again, though nothing has changed."""

    wanted: int | None = None
    """What the triggers ask for, before any limit. None if that is unknown."""
    goal: int | None = None
    """The count that jobtide is heading for. None where that is the HPA's to choose."""
    limit: Limit | None = None
    """Why the count is not what the triggers ask for, if that may last."""
    metrics: tuple[Metric, ...] = ()
    backlog: float | None = None
    active: bool | None = None
    last_active_at: float | None = None
    cooldown_ends_at: float | None = None
    """Set while only the cooldown puts off the step to zero or to the idle count."""
    busy: tuple[str, ...] = ()
    overdue: tuple[str, ...] = ()
    """Pods that have been busy for longer than `busyTimeout`. They are not among `busy`."""
    draining: tuple[str, ...] = ()
    other_writer: str = ""
    """Says who else has set the count of late."""
    standing_back: bool = False
    """That writer keeps undoing jobtide's count, so none is written for now."""

    @property
    def is_blank(self) -> bool:
        """Nothing was planned, since the ScaledObject is on hold. Its pods were not judged."""
        return self.goal is None and self.hpa is None

    @property
    def in_fallback(self) -> bool:
        return any(metric.in_fallback for metric in self.metrics)


def soonest(now: float, *times: float | None) -> float | None:
    """The first of those that are still to come."""
    first = None
    for at in times:
        if at is not None and at > now and (first is None or at < first):
            first = at
    return first
