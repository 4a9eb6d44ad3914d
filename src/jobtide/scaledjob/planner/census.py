"""Which Jobs hold slots, and which have ended since the last pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from jobtide.scaledjob.planner.decision import Slots
from jobtide.scaledjob.planner.snapshot import Job, Snapshot


class Census(msgspec.Struct, frozen=True):
    holders: Mapping[str, Job]
    history: frozenset[str]
    """The names of the Jobs that hold no slot."""
    finished: tuple[Job, ...]
    """The Jobs that this pass is the first to see with an outcome."""
    released: Sequence[tuple[Job, float]]
    """The Jobs that gave up their slots, each with the time, oldest first."""


def take_census(snapshot: Snapshot, before: Census | None, lag_s: float) -> Census:
    """With no earlier census, `released` reaches back as far as the triggers may lag."""
    holders, others = {}, {}
    for job in snapshot.jobs:
        if job.holds_slot:
            # A deleted Job's pods can outlive it until its name is in use again.
            holders[job.uid if job.name in holders else job.name] = job
        else:
            others[job.name] = job
    if before is None:
        since = snapshot.jobs_at - lag_s
        ends = [(job, job.finished_at or 0) for job in others.values()] if lag_s else []
        recent = sorted((end for end in ends if end[1] > since), key=lambda end: end[1])
        return Census(holders, frozenset(others), (), recent)

    held = before.holders
    # A quick Job can come and go between two passes.
    ended = [
        job
        for name, job in others.items()
        if name in held or (name not in before.history and not job.inherited)
    ]
    finished = [job for job in (*holders.values(), *ended) if job.outcome]
    gone = [job for name, job in held.items() if name not in holders and name not in others]
    return Census(
        holders,
        frozenset(others),
        tuple(job for job in finished if job.name not in held or not held[job.name].outcome),
        [(job, snapshot.jobs_at) for job in ended + gone],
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


def count_slots(holders: Sequence[Job]) -> Slots:
    states = list(map(slot_state, holders))
    return Slots(states.count("starting"), states.count("running"), states.count("terminating"))
