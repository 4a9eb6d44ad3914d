"""What becomes of existing Jobs: rollouts, replacing stuck Jobs, and history."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import msgspec

from jobtide.planner.decision import Annotation, Deletion
from jobtide.planner.snapshot import Job, Snapshot
from jobtide.planner.stuck import is_lost, replace_at, replacement
from jobtide.spec.groups import (
    ADOPTED_ANNOTATION,
    GENERATION_ANNOTATION,
    KEDA,
    REVISION_ANNOTATION,
    SPARED_ANNOTATION,
)
from jobtide.spec.model import ScaledJob


class Upkeep(msgspec.Struct, kw_only=True):
    delete: list[Deletion] = []
    annotate: list[Annotation] = []
    rollout_due: bool = False
    recheck_at: float | None = None


def upkeep(scaled_job: ScaledJob, snapshot: Snapshot, holders: Sequence[Job], now: float) -> Upkeep:
    found = Upkeep()
    if len(snapshot.jobs) - len(holders) > min(scaled_job.keep_succeeded, scaled_job.keep_failed):
        found.delete.extend(_history(scaled_job, snapshot.jobs))
    if lost := [Deletion(job, "lost") for job in holders if is_lost(job)]:
        found.delete += lost
        holders = [job for job in holders if not is_lost(job)]
    if not snapshot.may_create:
        return found
    revision, generation = scaled_job.revision, scaled_job.generation
    for job in holders:
        current = job.revision == revision and job.generation == generation
        if current and not job.spared_by and replace_at(job, scaled_job, False) is None:
            continue
        # A higher generation means that this operator's view of the ScaledJob lags.
        newer = job.revision and job.generation > generation
        if not job.unfinished or not job.uid or job.inherited or newer:
            continue
        outdated = is_outdated(job, scaled_job)
        if outdated and scaled_job.rollout == "immediate" and not _is_spared(job, scaled_job):
            found.rollout_due = True
            if snapshot.may_roll_out:
                found.delete.append(Deletion(job, "rollout"))
            continue
        if (due := replace_at(job, scaled_job, outdated)) is not None:
            if due <= now:
                found.delete.append(replacement(job))
                continue
            found.recheck_at = min(due, found.recheck_at or due)
        if values := _marks(job, scaled_job, outdated):
            found.annotate.append(Annotation(job, values))
    return found


def is_outdated(job: Job, scaled_job: ScaledJob) -> bool:
    """A hash can differ with no edit, when a CRD gains a default, so the generation must too."""
    differs = bool(job.revision) and job.revision != scaled_job.revision
    return differs and job.generation < scaled_job.generation


def _is_spared(job: Job, scaled_job: ScaledJob) -> bool:
    """As in `is_outdated`, only a new hash together with a new generation is a new template."""
    revision, _, generation = job.spared_by.partition("/")
    return revision == scaled_job.revision or generation == str(scaled_job.generation)


def _marks(job: Job, scaled_job: ScaledJob, outdated: bool) -> dict[str, str | None]:
    if outdated:
        # Or a later switch to an immediate rollout, which is no change of template, would kill it.
        mark = f"{scaled_job.revision}/{scaled_job.generation}"
        return {} if job.spared_by == mark else {SPARED_ANNOTATION: mark}
    # KEDA kills Jobs of any other generation; and so would we, if the hash then drifted.
    keep_current = scaled_job.group is KEDA or scaled_job.rollout == "immediate"
    behind = keep_current and job.generation != scaled_job.generation
    if job.revision == scaled_job.revision and not behind and not job.spared_by:
        return {}
    return {
        REVISION_ANNOTATION: scaled_job.revision,
        GENERATION_ANNOTATION: str(scaled_job.generation),
        SPARED_ANNOTATION: None,
    } | ({} if job.revision else {ADOPTED_ANNOTATION: scaled_job.uid})


def _history(scaled_job: ScaledJob, jobs: Sequence[Job]) -> Iterator[Deletion]:
    limits = {"succeeded": scaled_job.keep_succeeded, "failed": scaled_job.keep_failed}
    for outcome, keep in limits.items():
        ended = [j for j in jobs if j.outcome == outcome and not j.deleted and not j.inherited]
        if len(ended) > keep:
            ended.sort(key=lambda job: (job.finished_at or job.created_at, job.created_at))
            for job in ended[: len(ended) - keep]:
                # Deleting it would signal pods that are still winding down.
                if not job.holds_slot:
                    yield Deletion(job, "history")
