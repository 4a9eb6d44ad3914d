"""What a count of held work shows: no more workers are still to take than hold nothing."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from jobtide.scaledjob.planner.arithmetic import EPSILON, in_jobs
from jobtide.scaledjob.planner.claims import Claims, unspent
from jobtide.scaledjob.planner.departures import Departures
from jobtide.triggers.observation import Observation


class Held(msgspec.Struct, frozen=True, gc=False):
    """Measured in Jobs."""

    amount: float = 0
    outsiders: float = 0
    """Held work that none of our pods can hold, such as a crashed worker's."""
    departures: Departures = Departures()


def unseen_takes(
    before: Held,
    claims: Claims,
    queues: Sequence[Observation],
    *,
    done: float,
    now: float,
    known_until: float,
) -> tuple[float, Held]:
    """The work that is held by our workers and has been put down to none of them."""
    held = sum([in_jobs(queue.own_held or 0, queue.target) for queue in queues])
    ends = [(now, claims.departed)] if claims.departed > EPSILON else []
    departures = before.departures.after(ends, fall=done, now=now, known_until=known_until)
    ours = claims.busy + departures.total + sum([c.share for c in claims.takers if not c.ended])
    unstarted = unspent([claim for claim in claims.open.values() if not claim.pod.started])
    outsiders = max(min(before.outsiders, held), held - ours - unstarted)
    unseen = held - outsiders - ours + unspent(claims.takers) if held or departures.ends else 0
    return unseen, Held(held, outsiders, departures)
