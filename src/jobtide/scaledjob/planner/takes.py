"""How much work was taken or finished between two readings of a queue."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from jobtide.scaledjob.planner.arithmetic import in_jobs
from jobtide.scaledjob.planner.grace import Grace
from jobtide.triggers.observation import Observation

# The weight of the latest reading. Higher, and one wave of messages looks like a stream.
_WEIGHT = 0.05
# In longest boots. Lower costs Jobs that find nothing, and higher lets a stream fall behind.
_OVERDUE = 1.3


class Flow(msgspec.Struct, frozen=True, gc=False):
    """What a queue's latest reading shows, in items."""

    last: Observation
    taken: float = 0
    hinted: float = 0
    """Takes that may have been hidden, and may not."""
    rises: float = 0
    falls: float = 0
    """The shares of recent readings in which the length rose, and fell."""
    hidden: float = 0
    """The part of an item that is thought to be taken, and is not yet a hint."""
    in_transit: float = 0
    in_transit_until: float = 0
    """Takes that were counted when they left the waiting work, and may yet show as held."""


def completed(last: Observation, after: Observation) -> float:
    """The least work, in Jobs, that must have left the queue for good."""
    fall = max(0, last.total - after.total, (last.own_held or 0) - (after.own_held or 0))
    return in_jobs(fall, after.target)


def expectation(running_s: float, grace: Grace) -> float:
    """How much to make of the odds of a hidden take, by how long the next worker has run.

    The estimate errs both ways. Workers that seem to boot ever longer show that it has run low.
    """
    return 2 if grace.known and running_s > _OVERDUE * grace.longest_boot_s else 1


def measure(before: Flow | None, after: Observation, expected: float) -> Flow:
    """`expected` is 0 unless a worker was about to take an item."""
    if before is None:
        return Flow(after)
    last = before.last
    if after.at == last.at:
        return replace(before, last=after, taken=0, hinted=0)
    if last.taken is not None and after.taken is not None and after.taken >= last.taken:
        return Flow(after, after.taken - last.taken, max((after.hints or 0) - (last.hints or 0), 0))
    fall = (last.waiting or 0) - (after.waiting or 0)
    rise = max((after.own_held or 0) - (last.own_held or 0), 0)
    owed = before.in_transit if after.at < before.in_transit_until else 0
    seen = max(fall, rise - owed, 0)
    until = after.at + after.held_lag_s if fall > 0 else before.in_transit_until
    transit = max(owed + max(fall, 0) - rise, 0), until if after.held_lag_s else 0
    if after.own_held or not expected:
        return Flow(after, seen, 0, before.rises, before.falls, 0, *transit)

    # An arrival and a take between the same two readings cancel out. As they are independent, that
    # happens about rises * falls / stills times a reading, which is never in a burst.
    rises = before.rises + _WEIGHT * ((fall < 0) - before.rises)
    falls = before.falls + _WEIGHT * ((fall > 0) - before.falls)
    stills = max(1 - rises - falls, _WEIGHT)
    hinted, hidden = divmod(before.hidden + expected * rises * falls / stills, 1)
    return Flow(after, seen, hinted, rises, falls, hidden, *transit)
