"""What the planner is shown. Times are seconds since the epoch."""

from __future__ import annotations

import enum

import msgspec

from jobtide.triggers.observation import Observation


class Stage(enum.IntEnum):
    """A ReplicaSet removes the pods of a lower stage first, whatever they cost."""

    UNSCHEDULED = enum.auto()
    PENDING = enum.auto()
    UNKNOWN = enum.auto()
    NOT_READY = enum.auto()
    READY = enum.auto()


class Marks(msgspec.Struct, frozen=True, gc=False):
    """What jobtide writes on a pod. A draining pod costs the least, and a busy one the most."""

    draining: bool = False
    busy_since: int | None = None
    overdue: bool = False
    """It has been busy for too long, and costs a little less than one that is protected."""


UNMARKED = Marks()


class Pod(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One that is neither terminating nor finished."""

    name: str
    uid: str
    address: str = ""
    stage: Stage = Stage.READY
    created_at: float = 0
    ordinal: int | None = None
    """Its place in a StatefulSet."""
    labelled_busy: bool = False
    breaks: int = 0
    """How often that label was seen to go. It may be back before the next plan."""
    own_cost: int = 0
    """The deletion cost that somebody else gave it."""
    marks: Marks = UNMARKED
    marks_hold: bool = True
    """False once somebody has written over a part of the marks."""


class Workload(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    uid: str = ""
    replicas: int
    """`spec.replicas`."""
    pods: tuple[Pod, ...] = ()
    first_ordinal: int = 0
    rolling_out: bool = False
    """Its pods may belong to more than one ReplicaSet."""
    last_writer: str = ""
    """The field manager that set `replicas`, where that is known."""


class Snapshot(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    workload: Workload
    observations: tuple[Observation | None, ...] = ()
    """One for each external trigger, with None where it is unknown. Empty while none is read."""
    failures: tuple[int, ...] = ()
    """Likewise, how many times in a row each has failed."""
    restore_to: int | None = None
    """The ScaledObject is being deleted, and this is the count to leave behind."""

    @property
    def backlog(self) -> float | None:
        counts = [seen.count for seen in self.observations if seen]
        return max(counts) if counts and len(counts) == len(self.observations) else None
