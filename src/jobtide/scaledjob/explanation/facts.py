"""What follows from a spec or from Jobs, for whichever view shows it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.explanation.model import Revision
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


def revisions_of(scaled_job: ScaledJob | None, jobs: Iterable[Job]) -> tuple[Revision, ...]:
    in_use = defaultdict(list)
    for job in jobs:
        if job.holds_slot:
            in_use[_role(scaled_job, job), job.revision].append(job)
    return tuple(
        Revision(revision=revision, role=role, slots=count_slots(alike))
        for (role, revision), alike in sorted(in_use.items())
    )


def _role(scaled_job: ScaledJob | None, job: Job) -> str:
    if job.inherited:
        return "inherited"
    if not scaled_job or not job.revision:
        return "unknown"
    return "outdated" if is_outdated(job, scaled_job) else "current"
