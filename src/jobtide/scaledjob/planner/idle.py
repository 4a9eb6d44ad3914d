"""Which Jobs are known to be idle: nothing has been taken from any queue since they started.

The triggers' checkpoints, taken together, stay the same only while nothing is taken. A Job is
marked with the one that stood before it started, and is idle for as long as that one still stands.
The mark is set when the Job is made, so it needs no clock, and a restart does not lose it.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import msgspec

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.holders import named_pods
from jobtide.scaledjob.planner.jobs import Job
from jobtide.triggers.observation import Observation

# A Job that was made before the last take is judged by its node's clock, which may be ahead.
_CLOCK_SKEW_S = 5


class Quiet(msgspec.Struct, frozen=True, gc=False):
    """A time in which nothing has been taken, and which lasts until the latest readings."""

    checkpoint: str
    since: float


def checkpoint_of(observations: Sequence[Observation]) -> str:
    """Empty unless every one of them can tell, and none has work that a worker may be at.

    A worker may leave an item in the count while it works on it, or be about to take it.
    """
    for e in observations:
        if not e.checkpoint or e.stale_s or (e.count if e.waiting is None else e.waiting):
            return ""
    each = repr(sorted([e.checkpoint or "" for e in observations]))
    return hashlib.blake2b(each.encode(), digest_size=8).hexdigest() if observations else ""


def quiet_time(
    before: Quiet | None, scaled_job: ScaledJob, observations: Sequence[Observation], now: float
) -> Quiet | None:
    all_read = len(observations) == len(scaled_job.triggers)
    if not (all_read and (checkpoint := checkpoint_of(observations))):
        return None
    return before if before and before.checkpoint == checkpoint else Quiet(checkpoint, now)


def started_within(job: Job, quiet: Quiet) -> bool:
    """Whether a Job that lacks the mark has earned it, as one does that waited for a node."""
    # A later pod may carry on with what an earlier one took.
    if job.checkpoint == quiet.checkpoint or not job.pods or job.failed or job.succeeded:
        return False
    starts = [pod.began_at or 0 for pod in job.pods if pod.live or pod.started]
    # A pod that has yet to be shown may have started first.
    return len(starts) >= max(job.parallelism, 1) and min(starts) >= quiet.since + _CLOCK_SKEW_S


def sort_out(
    outdated: Sequence[Job],
    scaled_job: ScaledJob,
    observations: Sequence[Observation],
    in_use: Sequence[Job],
    quiet: Quiet | None,
) -> tuple[list[Job], list[Job]]:
    """Those that are known to be idle, and those that may be spare workers with no way to tell."""
    named = named_pods(observations, in_use)
    busy = set(named.values())
    running = [job for job in outdated if _could_be_idle(job, busy)]
    # Work that an unknown worker holds may have been handed on without a take.
    accounted = all(not e.held or (e.holders and e.holders <= named.keys()) for e in observations)
    mark = quiet.checkpoint if quiet and accounted else None
    idle = [job for job in running if job.checkpoint == mark]
    if not scaled_job.scaling.min_replicas or any(e.has_work and e.waiting for e in observations):
        return idle, []
    return idle, [job for job in running if job.checkpoint != mark]


def _could_be_idle(job: Job, busy: set[str]) -> bool:
    live = [pod for pod in job.pods if pod.live]
    if job.manual or job.suspended or any(pod.uid in busy for pod in live):
        return False
    return any(pod.running_since is not None and not pod.exited for pod in live)
