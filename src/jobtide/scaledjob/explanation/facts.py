"""What follows from a spec or from Jobs, for whichever view shows it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.status import Condition, timestamp
from jobtide.controller.explanation import Failure, age, last_failures
from jobtide.scaledjob.canary_status import revisions_in
from jobtide.scaledjob.explanation.model import Pool, Revision
from jobtide.scaledjob.failures import failed_at, has_failure
from jobtide.scaledjob.planner.failed_run import FailedRun
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.rollout import is_outdated
from jobtide.scaledjob.planner.slots import count_slots


def settings_of(scaled_job: ScaledJob | None) -> dict[str, Any]:
    """The fields of an Explanation that repeat the spec."""
    scaling = scaled_job.scaling if scaled_job else None
    return {
        "strategy": scaling and scaling.strategy,
        "rollout": scaled_job and scaled_job.rollout,
        "min_replica_count": scaling and scaling.min_replicas,
        "polling_interval_seconds": scaling and scaling.polling_interval_s,
    }


def pool_of(scaled_job: ScaledJob | None) -> Pool | None:
    pool = scaled_job.pool if scaled_job else None
    return Pool(name=pool.name, weight=pool.weight) if pool else None


def revisions_of(
    scaled_job: ScaledJob | None, jobs: Iterable[Job], conditions: Mapping[str, Condition] = {}
) -> tuple[Revision, ...]:
    """Those that hold slots, and both of a canary rollout's in any case."""
    in_use: dict[tuple[str, str], list[Job]] = {key: [] for key in revisions_in(conditions).items()}
    roles = {revision: role for role, revision in in_use}
    for job in jobs:
        if job.holds_slot:
            in_use.setdefault((_role(scaled_job, job, roles), job.revision), []).append(job)
    return tuple(
        Revision(revision=revision, role=role, slots=count_slots(alike))
        for (role, revision), alike in sorted(in_use.items())
    )


def failures_of(jobs: Iterable[Job], now: float) -> tuple[Failure, ...]:
    return last_failures(_failure(job, now) for job in jobs if has_failure(job))


def _failure(job: Job, now: float) -> Failure:
    at = failed_at(job)
    run = job.failed_run or FailedRun(at=at)
    return Failure(
        job=job.name,
        pod=run.pod,
        revision=job.revision,
        container=run.container,
        exit_code=run.exit_code,
        reason=run.reason,
        job_reason=job.failure_reason,
        time=timestamp(at),
        age_seconds=age(at, now),
    )


def _role(scaled_job: ScaledJob | None, job: Job, roles: Mapping[str, str]) -> str:
    if job.inherited:
        return "inherited"
    if job.revision in roles:
        return roles[job.revision]
    if not scaled_job or not job.revision:
        return "unknown"
    return "outdated" if is_outdated(job, scaled_job) else "current"
