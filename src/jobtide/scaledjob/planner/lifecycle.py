"""What becomes of existing Jobs: rollouts, replacing stuck Jobs, and history."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import msgspec

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.decision import Annotation, Deletion
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.rollout import is_ours_to_change, is_outdated, standing
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.scaledjob.planner.stuck import is_lost, replace_at, replacement


class Changes(msgspec.Struct, kw_only=True):
    delete: list[Deletion] = []
    annotate: list[Annotation] = []
    rollout_due: bool = False
    recheck_at: float | None = None


def changes_to_jobs(
    scaled_job: ScaledJob, snapshot: Snapshot, in_use: Sequence[Job], now: float, *, served: str
) -> Changes:
    """New Jobs are still made of the revision `served`, so none of it is replaced as outdated."""
    found, rollout = Changes(), snapshot.rollout
    if len(snapshot.jobs) - len(in_use) > min(scaled_job.keep_succeeded, scaled_job.keep_failed):
        found.delete.extend(_history(scaled_job, snapshot.jobs))
    if lost := [Deletion(job, "lost") for job in in_use if is_lost(job)]:
        found.delete += lost
        in_use = [job for job in in_use if not is_lost(job)]
    if not snapshot.may_create:
        found.annotate.extend(rollout.marks_while_held(scaled_job, in_use))
        return found
    note = standing(scaled_job.version)
    revision, generation = scaled_job.revision, scaled_job.generation
    for job in in_use:
        current = job.revision == revision and job.generation == generation
        marked = job.immediate_at == note and not job.spared_by and not job.ended_by
        if current and marked and replace_at(job, scaled_job, False) is None:
            continue
        if not is_ours_to_change(job, scaled_job):
            continue
        outdated = is_outdated(job, scaled_job) and job.revision != served
        if rollout.ends(job, scaled_job):
            found.rollout_due = True
            if snapshot.may_roll_out:
                foreground = scaled_job.propagation == "foreground"
                found.delete.append(Deletion(job, "rollout", foreground))
                continue
        elif (due := replace_at(job, scaled_job, outdated)) is not None:
            if due <= now:
                found.delete.append(replacement(job))
                continue
            found.recheck_at = min(due, found.recheck_at or due)
        if values := rollout.marks(job, scaled_job):
            found.annotate.append(Annotation(job, values))
    return found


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
