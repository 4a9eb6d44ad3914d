"""What follows from a report, a spec or Jobs, for whichever view shows it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.triggers import TriggerSpec
from jobtide.scaledjob.explanation.model import Revision
from jobtide.scaledjob.planner.census import count_slots
from jobtide.scaledjob.planner.evidence import evidence_of
from jobtide.scaledjob.planner.rollout import is_outdated
from jobtide.scaledjob.planner.snapshot import Job, Observation
from jobtide.scaledjob.report import Report, TriggerReport


def spec_of(report: Report, trigger: TriggerReport) -> TriggerSpec | None:
    """None for a moment after an edit, when the triggers are newer than the plan."""
    specs = report.scaled_job.triggers if report.scaled_job else ()
    return next((spec for spec in specs if spec.label == trigger.name), None)


def waiting_of(report: Report, trigger: TriggerReport) -> float | None:
    """Work that no worker has taken, as the planner understands the reading."""
    if not trigger.reading or not (spec := spec_of(report, trigger)):
        return None
    return evidence_of(spec, Observation(trigger=trigger.name, at=0), trigger.reading).waiting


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
    holders = defaultdict(list)
    for job in jobs:
        if job.holds_slot:
            holders[_role(scaled_job, job), job.revision].append(job)
    return tuple(
        Revision(revision=revision, role=role, slots=count_slots(alike))
        for (role, revision), alike in sorted(holders.items())
    )


def _role(scaled_job: ScaledJob | None, job: Job) -> str:
    if job.inherited:
        return "inherited"
    if not scaled_job or not job.revision:
        return "unknown"
    return "outdated" if is_outdated(job, scaled_job) else "current"
