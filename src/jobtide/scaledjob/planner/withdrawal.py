"""Withdraw Jobs that never had a node, once the work that they were made for has gone."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner import exact, keda
from jobtide.scaledjob.planner.arithmetic import combine, in_jobs, whole
from jobtide.scaledjob.planner.decision import Deletion
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.rollout import is_ours_to_change
from jobtide.scaledjob.planner.slots import Occupancy
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.scaledjob.planner.stuck import had_node, stuck_reason
from jobtide.triggers.observation import Observation

# Shorter, and a lull costs Jobs their places in line. Longer, and nodes arrive for nothing.
_SETTLE_S = 30


class Surplus(msgspec.Struct, frozen=True):
    since: Mapping[str, float]
    """By uid, since when each Job has been in surplus at every pass."""
    delete: tuple[Deletion, ...] = ()
    recheck_at: float | None = None


NO_SURPLUS = Surplus({})


def advance(
    before: Surplus,
    scaled_job: ScaledJob,
    snapshot: Snapshot,
    observations: Sequence[Observation],
    in_use: Sequence[Job],
    exact_memory: exact.ExactMemory,
    now: float,
) -> Surplus:
    """A Job goes once readings that were begun after its settling time still show no need of it."""
    # A window counts each Job that it has had, so one that is withdrawn is a run that is lost.
    if scaled_job.once_per_window:
        return NO_SURPLUS
    unplaced = [job for job in in_use if _may_withdraw(job, scaled_job)]
    all_read = observations and len(observations) == len(scaled_job.triggers)
    if not (unplaced and all_read and snapshot.may_create):
        return NO_SURPLUS
    # A slot that is being given up must not stand in for a Job that is needed.
    staying = [job for job in in_use if job.unfinished]
    unplaced.sort(key=lambda job: (job.created_at, len(job.name), job.name), reverse=True)

    def comes_back(count: int) -> bool:
        gone = {job.uid for job in unplaced[:count]}
        left = [job for job in staying if job.uid not in gone]
        return _wanted(scaled_job, snapshot, observations, left, exact_memory) > 0

    most = min(len(unplaced), _beyond_the_work(scaled_job, observations, staying))
    if not (surplus := unplaced[: bisect.bisect_left(range(1, most + 1), True, key=comes_back)]):
        return NO_SURPLUS
    since = {job.uid: before.since.get(job.uid, now) for job in surplus}
    settled_by = min([e.known_until for e in observations]) - _SETTLE_S
    delete = tuple([Deletion(job, "surplus") for job in surplus if since[job.uid] <= settled_by])
    if not (unsettled := [at for at in since.values() if at > settled_by]):
        return Surplus(since, delete)
    scaling = scaled_job.scaling
    due = min(unsettled) + _SETTLE_S + max([e.stale_s for e in observations])
    gap_s = max([e.min_interval_s for e in observations])
    next_read_at = now + (gap_s if scaling.strategy == "exact" else scaling.polling_interval_s)
    return Surplus(since, delete, max(due, next_read_at))


def _may_withdraw(job: Job, scaled_job: ScaledJob) -> bool:
    if had_node(job.pods) or job.started or job.suspended or job.manual or job.lookup_error:
        return False
    return is_ours_to_change(job, scaled_job)


def _beyond_the_work(
    scaled_job: ScaledJob, observations: Sequence[Observation], jobs: Sequence[Job]
) -> int:
    """How many of the Jobs that have yet to start have no work to go to.

    A strategy may ask for too few, as `default` does when a count leaves held work out, and as all
    do for work at or below the activation value.
    """
    how, waiting, totals = scaled_job.scaling.calculation, [], []
    for e in [e for e in observations if e.has_work or e.total > 0]:
        if e.waiting is None and e.includes_held:
            totals.append(in_jobs(e.count, e.target))
        else:
            waiting.append(in_jobs(e.count if e.waiting is None else e.waiting, e.target))
    jobs = [job for job in jobs if not job.manual]
    started = sum(job.started for job in jobs)
    needed = whole(combine(waiting, how)) + max(whole(combine(totals, how)) - started, 0)
    coming = sum(not job.started and not (had_node(job.pods) and stuck_reason(job)) for job in jobs)
    return coming - needed


def _wanted(
    scaled_job: ScaledJob,
    snapshot: Snapshot,
    observations: Sequence[Observation],
    jobs: Sequence[Job],
    memory: exact.ExactMemory,
) -> int:
    """How many Jobs the strategy would ask for at a poll, if there were only these."""
    if scaled_job.scaling.strategy != "exact":
        return keda.demand(scaled_job.scaling, observations, jobs).jobs
    if memory.ledger:
        scaled_job = replace(scaled_job, revision=memory.ledger.revision)
    occupancy = Occupancy({job.name: job for job in jobs}, frozenset(), (), ())
    at_a_poll = replace(snapshot, poll=True)
    return exact.demand(scaled_job, observations, occupancy, at_a_poll, memory)[0].jobs
