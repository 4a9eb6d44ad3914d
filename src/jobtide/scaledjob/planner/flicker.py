"""A count that lags can also dip for a reply or two, so a fall is believed once it has lasted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from jobtide.scaledjob.planner.decision import earliest
from jobtide.triggers.observation import Observation

# Longer, and work that arrives while the count is falling waits as much longer for its Job.
_LONGEST_DIP_S = 3

Readings = Mapping[str, Sequence[Observation]]
"""For each trigger, the reading that is believed, followed by the lower ones since."""


def steady(
    observations: Sequence[Observation], before: Readings
) -> tuple[list[Observation], Readings]:
    """For each trigger, the highest of its readings since a dip could have begun."""
    believed, readings = [], {}
    for latest in observations:
        if latest.stale_s and latest.waiting is not None:
            recent = [*(e for e in before.get(latest.trigger, ()) if e.at < latest.at), latest]
            while len(recent) > 1 and (
                _lasted_at(recent) <= latest.at
                or recent[0].total <= max([e.total for e in recent[1:]])
            ):
                del recent[0]
            readings[latest.trigger], latest = recent, recent[0]
        believed.append(latest)
    return believed, readings


def recheck_at(readings: Readings) -> float | None:
    """When a reading could show that a fall has lasted."""
    falling = [recent for recent in readings.values() if len(recent) > 1]
    return earliest(*[max(_lasted_at(recent), recent[-1].next_read_at) for recent in falling])


def _lasted_at(recent: Sequence[Observation]) -> float:
    return recent[1].at + min(recent[1].stale_s, _LONGEST_DIP_S)
