"""What a canary rollout does to Jobs: which template new ones get, and which are deleted."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.groups import SPARED_ANNOTATION
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.canary import Progress
from jobtide.scaledjob.planner.decision import Creates, Deletion
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.rollout import is_ours_to_change, mark_of
from jobtide.scaledjob.planner.stuck import still_warranted


def with_templates(create: Creates, progress: Progress, scaled_job: ScaledJob) -> Creates:
    if not (progress.canary and (proven := progress.proven)):
        return create
    as_proven = replace(
        scaled_job,
        job_spec_json=msgspec.json.encode(proven.job_target_ref),
        revision=proven.revision,
        generation=proven.generation,
        annotations={**scaled_job.annotations, SPARED_ANNOTATION: mark_of(scaled_job)},
    )
    return replace(create, proven=as_proven, canary=progress.is_open)


def served_revision(
    progress: Progress, scaled_job: ScaledJob, in_use: Sequence[Job], creates: int
) -> str:
    """The old revision whose Jobs are not replaced as outdated, since they would only come back.

    There is none while no canary would be made until one of them, such as a spare, has gone.
    """
    scaling = scaled_job.scaling
    full = not creates and len(in_use) >= min(scaling.min_replicas, scaling.max_replicas)
    needs_way = progress.is_open and full and not any(job.deleted for job in in_use)
    return progress.canary.proven if progress.canary and not needs_way else ""


def deletions(
    others: Sequence[Deletion], progress: Progress, scaled_job: ScaledJob
) -> list[Deletion]:
    """Adds the failed canaries. Of the proven template's Jobs, one at a time makes way."""
    proven = progress.proven.revision if progress.proven else ""
    kept: dict[str, Deletion] = {}
    for each in (*_failed(progress, scaled_job), *others):
        makes_way = each.job.revision == proven and each.reason in ("idle", "stuck", "crashing")
        kept.setdefault("" if makes_way else each.job.uid, each)
    return list(kept.values())


def _failed(progress: Progress, scaled_job: ScaledJob) -> list[Deletion]:
    """A failed canary that would try again goes as soon as it holds no work."""
    if not progress.failed:
        return []
    # Without retries the Job ends by itself, and its pod stays to be looked at.
    retries = scaled_job.job_spec().get("backoffLimit") != 0
    found = [
        Deletion(job, "canary")
        for job in progress.failed
        if is_ours_to_change(job, scaled_job) and not job.suspended and (retries or not job.started)
    ]
    return [each for each in found if still_warranted(each, each.job.pods)]
