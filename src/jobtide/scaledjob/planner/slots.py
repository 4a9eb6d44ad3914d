"""Which Jobs hold slots, and which have ended since the last pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from jobtide.api.interning import NO_MEMBERS
from jobtide.scaledjob.planner.decision import Slots
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.snapshot import Snapshot


class Occupancy(msgspec.Struct, frozen=True):
    in_use: Mapping[str, Job]
    history: frozenset[str]
    """The names of the Jobs that hold no slot."""
    finished: tuple[Job, ...]
    """The Jobs that this pass is the first to see with an outcome."""
    released: Sequence[tuple[Job, float]]
    """The Jobs that gave up their slots, each with the time, oldest first."""


def track_slots(snapshot: Snapshot, before: Occupancy | None, lag_s: float) -> Occupancy:
    """With nothing known `before`, `released` reaches back as far as the triggers may lag."""
    in_use, others = {}, {}
    for job in snapshot.jobs:
        if job.holds_slot:
            # A deleted Job's pods can outlive it until its name is in use again.
            in_use[job.uid if job.name in in_use else job.name] = job
        else:
            others[job.name] = job
    if before is None:
        since = snapshot.jobs_at - lag_s
        ends = [(job, job.finished_at or 0) for job in others.values()] if lag_s else []
        recent = sorted((end for end in ends if end[1] > since), key=lambda end: end[1])
        return Occupancy(in_use, frozenset(others) or NO_MEMBERS, (), recent)

    held = before.in_use
    # A quick Job can come and go between two passes.
    ended = [
        job
        for name, job in others.items()
        if name in held or (name not in before.history and not job.inherited)
    ]
    finished = [job for job in (*in_use.values(), *ended) if job.outcome]
    gone = [job for name, job in held.items() if name not in in_use and name not in others]
    return Occupancy(
        in_use,
        frozenset(others) or NO_MEMBERS,
        tuple(job for job in finished if job.name not in held or not held[job.name].outcome),
        tuple([(job, snapshot.jobs_at) for job in ended + gone]),
    )


def slot_state(job: Job) -> Literal["starting", "running", "terminating"]:
    """For a Job that holds a slot."""
    if job.outcome or job.deleted:
        return "terminating"
    leaving = False
    for pod in job.pods:
        if pod.terminating:
            leaving = leaving or pod.live
        elif pod.phase == "Running" or pod.phase == "Succeeded":
            return "running"
    return "terminating" if leaving else "starting"


def count_slots(in_use: Sequence[Job]) -> Slots:
    states = list(map(slot_state, in_use))
    return Slots(states.count("starting"), states.count("running"), states.count("terminating"))
