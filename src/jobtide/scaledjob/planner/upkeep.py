"""What becomes of existing Jobs: rollouts, replacing stuck Jobs, and history."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import msgspec

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner import rollout
from jobtide.scaledjob.planner.decision import Annotation, Deletion
from jobtide.scaledjob.planner.edits import standing
from jobtide.scaledjob.planner.snapshot import Job, Snapshot
from jobtide.scaledjob.planner.stuck import is_lost, replace_at, replacement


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
        found.annotate.extend(rollout.marks_while_held(scaled_job, holders, snapshot.edits))
        return found
    note = standing(scaled_job.version)
    revision, generation = scaled_job.revision, scaled_job.generation
    for job in holders:
        current = job.revision == revision and job.generation == generation
        marked = job.immediate_at == note and not job.spared_by and not job.ended_by
        if current and marked and replace_at(job, scaled_job, False) is None:
            continue
        if not rollout.is_ours_to_change(job, scaled_job):
            continue
        outdated = rollout.is_outdated(job, scaled_job)
        if rollout.is_ended(job, scaled_job, snapshot.edits):
            found.rollout_due = True
            if snapshot.may_roll_out:
                found.delete.append(Deletion(job, "rollout"))
                continue
        elif (due := replace_at(job, scaled_job, outdated)) is not None:
            if due <= now:
                found.delete.append(replacement(job))
                continue
            found.recheck_at = min(due, found.recheck_at or due)
        if values := rollout.marks(job, scaled_job, snapshot.edits):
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
