"""What each trigger's reading means, once the user's own settings are applied."""

from __future__ import annotations

import math
from collections.abc import Sequence

import msgspec

from jobtide.api.scaledjob.model import Calculation
from jobtide.api.triggers import TriggerSpec
from jobtide.scaledjob.planner.snapshot import Observation
from jobtide.triggers.reading import Reading

NEEDS_INCLUDES_HELD = (
    "the exact strategy must know whether this count includes work that a worker has already"
    ' taken; set includesHeld to "true" if an item is counted until it is done, or to "false" if'
    " it leaves the count when a worker takes it"
)

EPSILON = 1e-6
"""Sums of fractions of a Job must not round up to one Job more."""

# Far above any maxReplicaCount, and low enough for sums of it to stay finite and whole.
_MOST_JOBS = 1e12


class Evidence(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    trigger: str
    at: float
    next_read_at: float
    count: float
    target: float
    active: bool
    waiting: float | None
    """None if the count includes held work and the two cannot be told apart."""
    held: float | None = None
    taken: float | None = None
    hints: float | None = None
    holders: frozenset[str] | None = None
    held_until_done: bool = False
    needs_reclaim: bool = False
    level: bool = False
    stale_s: float = 0
    stale_is_set: bool = False
    """The user gave `stale_s`, so it is taken as it stands."""

    @property
    def known_until(self) -> float:
        """What happened after this time may be missing from the numbers."""
        return self.at - self.stale_s

    @property
    def total(self) -> float:
        """All unfinished work, as far as it is known."""
        return self.count if self.waiting is None else self.waiting + (self.held or 0)

    @property
    def total_jobs(self) -> float:
        return in_jobs(self.total, self.target)

    @property
    def waiting_jobs(self) -> float:
        return in_jobs(self.waiting or 0, self.target)


def needs_includes_held(spec: TriggerSpec, reading: Reading) -> bool:
    return spec.includes_held is None and reading.includes_held is None and reading.waiting is None


def evidence_of(spec: TriggerSpec, seen: Observation, reading: Reading) -> Evidence:
    waiting, held = reading.waiting, reading.held
    if spec.includes_held:
        # Held work that the count cannot be including is another trigger's to count.
        waiting, held = None, held and min(held, reading.count)
    elif waiting is None and False in (spec.includes_held, reading.includes_held):
        waiting = reading.count
    return Evidence(
        trigger=seen.trigger,
        at=seen.at,
        next_read_at=seen.at + seen.min_interval_s,
        count=reading.count,
        target=reading.target,
        # A count of held work alone could never start the first Job.
        active=reading.active or (not reading.count and bool(waiting)),
        waiting=waiting,
        held=held,
        taken=reading.taken,
        hints=reading.hints,
        holders=reading.holders,
        held_until_done=reading.held_until_done,
        needs_reclaim=reading.needs_reclaim,
        level=reading.level,
        stale_s=reading.stale_s if spec.stale_s is None else spec.stale_s,
        stale_is_set=spec.stale_s is not None,
    )


def combine(values: Sequence[float], calculation: Calculation) -> float:
    if not values:
        return 0
    if calculation == "max":
        return max(values)
    if calculation == "min":
        return min(values)
    return sum(values) / (len(values) if calculation == "avg" else 1)


def waiting_work(queues: Sequence[Evidence], calculation: Calculation) -> float:
    """In Jobs."""
    return combine([e.waiting_jobs for e in queues if e.active], calculation)


def in_jobs(items: float, target: float) -> float:
    """Finite, however large the count or small the target."""
    return within(items / target, _MOST_JOBS)


def whole(jobs: float) -> int:
    return math.ceil(within(jobs, _MOST_JOBS) - EPSILON)


def within(value: float, bound: float) -> float:
    return bound if value > bound else -bound if value < -bound else value


def number(value: float) -> str:
    return f"{round(value, 2):.12g}"


def spelled(parts: Sequence[tuple[float, float]], calculation: Calculation, what: str = "") -> str:
    """Counts and targets as a reason shows them, such as `max(10 / 4, 5 / 1)`."""
    # A target is not rounded, or a small one would read as a division by zero.
    terms = [f"{number(count)}{what} / {target:.12g} per Job" for count, target in parts]
    if len(terms) < 2:
        return terms[0] if terms else "no active trigger"
    return f"{calculation}({', '.join(terms)})"
