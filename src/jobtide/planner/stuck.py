"""Jobs that cannot take work: why, and when they are deleted to make room."""

from __future__ import annotations

from jobtide.planner.snapshot import Job, Stuck
from jobtide.spec.model import ScaledJob

# Long enough for a node to be added or a registry to come back.
_OUTDATED_STUCK_S = 60


def stuck_reason(job: Job) -> Stuck | None:
    if job.suspended or job.outcome or job.deleted:
        return None
    for pod in job.pods:
        if pod.stuck:
            return pod.stuck
    return job.stuck


def replace_at(job: Job, scaled_job: ScaledJob, outdated: bool) -> float | None:
    deadline_s = scaled_job.scaling.start_deadline_s
    if (deadline_s is None and not outdated) or job.suspended or job.started:
        return None
    times, stuck = [], stuck_reason(job)
    if deadline_s is not None:
        # One failed pull after long init containers must not end their work at once.
        not_before = stuck.since + min(deadline_s, _OUTDATED_STUCK_S) if stuck else 0
        times.append(max(max(job.created_at, job.resumed_at) + deadline_s, not_before))
    if outdated and stuck:
        times.append(stuck.since + _OUTDATED_STUCK_S)
    return min(times, default=None)
