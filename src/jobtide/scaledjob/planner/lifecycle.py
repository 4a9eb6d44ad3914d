"""What becomes of existing Jobs: rollouts, replacing stuck and idle Jobs, and history."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import msgspec

from jobtide.api.groups import CHECKPOINT_ANNOTATION
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.decision import Annotation, Deletion, earliest
from jobtide.scaledjob.planner.idle import Quiet, sort_out, started_within
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.rollout import is_ours_to_change, is_outdated, standing
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.scaledjob.planner.stuck import is_lost, replace_at, replacement
from jobtide.scaledjob.planner.withdrawal import Surplus


class Changes(msgspec.Struct, kw_only=True):
    delete: list[Deletion] = []
    annotate: list[Annotation] = []
    maybe_idle: tuple[str, ...] = ()
    rollout_due: bool = False
    recheck_at: float | None = None

    def withdraw(self, surplus: Surplus) -> None:
        """A Job that goes is changed in no other way."""
        self.recheck_at = earliest(self.recheck_at, surplus.recheck_at)
        if leaving := {each.job.uid for each in surplus.delete}:
            self.annotate = [each for each in self.annotate if each.job.uid not in leaving]
            self.delete += surplus.delete


def changes_to_jobs(
    scaled_job: ScaledJob,
    snapshot: Snapshot,
    in_use: Sequence[Job],
    now: float,
    *,
    served: str,
    quiet: Quiet | None = None,
) -> Changes:
    """New Jobs are still made of the revision `served`, so none of it is replaced as outdated."""
    found, rollout = Changes(), snapshot.rollout
    if len(snapshot.jobs) - len(in_use) > min(scaled_job.keep_succeeded, scaled_job.keep_failed):
        found.delete.extend(_history(scaled_job, snapshot.jobs))
    if lost := [Deletion(job, "lost") for job in in_use if is_lost(job)]:
        found.delete += lost
        in_use = [job for job in in_use if not is_lost(job)]
    if not snapshot.may_create:
        kept = _replace_by_served(found, scaled_job, in_use, served, now) if served else in_use
        found.annotate.extend(rollout.marks_while_held(scaled_job, kept))
        return found
    note = standing(scaled_job.version)
    revision, generation = scaled_job.revision, scaled_job.generation
    idle, found.maybe_idle = _idle(scaled_job, snapshot, in_use, served, quiet)
    for job in in_use:
        late_mark = quiet.checkpoint if quiet and started_within(job, quiet) else None
        current = job.revision == revision and job.generation == generation
        marked = job.immediate_at == note and not job.spared_by and not job.ended_by
        if current and marked and not late_mark and replace_at(job, scaled_job, False) is None:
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
        elif job.uid in idle:
            found.rollout_due = True
            if snapshot.may_roll_out:
                read_at = min([e.at for e in snapshot.observations])
                found.delete.append(Deletion(job, "idle", read_at=read_at))
                continue
        elif (due := replace_at(job, scaled_job, outdated)) is not None:
            if due <= now:
                found.delete.append(replacement(job))
                continue
            found.recheck_at = earliest(found.recheck_at, due)
        values = rollout.marks(job, scaled_job)
        # An outdated Job may take from a queue that the triggers no longer name.
        if late_mark and job.revision in (revision, served or revision):
            values[CHECKPOINT_ANNOTATION] = late_mark
        if values:
            found.annotate.append(Annotation(job, values))
    return found


def _replace_by_served(
    found: Changes, scaled_job: ScaledJob, in_use: Sequence[Job], served: str, now: float
) -> list[Job]:
    """While the template is refused, a stuck Job of a third makes way. Returns the others."""
    kept = []
    for job in in_use:
        third = job.revision != served and is_outdated(job, scaled_job)
        ours = third and is_ours_to_change(job, scaled_job)
        due = replace_at(job, scaled_job, True) if ours else None
        if due is not None and due <= now:
            found.delete.append(replacement(job))
        else:
            kept.append(job)
            found.recheck_at = earliest(found.recheck_at, due)
    return kept


def _idle(
    scaled_job: ScaledJob,
    snapshot: Snapshot,
    in_use: Sequence[Job],
    served: str,
    quiet: Quiet | None,
) -> tuple[set[str], tuple[str, ...]]:
    """The uids of the outdated Jobs that are known to be idle, and the names of the doubtful."""
    outdated = [
        job
        for job in in_use
        if job.generation < scaled_job.generation
        and job.revision != served
        and is_outdated(job, scaled_job)
        and is_ours_to_change(job, scaled_job)
        and not snapshot.rollout.ends(job, scaled_job)
    ]
    if not outdated:
        return set(), ()
    idle, unknown = sort_out(outdated, scaled_job, snapshot.observations, in_use, quiet)
    return {job.uid for job in idle}, tuple([job.name for job in unknown])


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
