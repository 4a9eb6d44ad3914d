"""Which Jobs a new template ends, and the marks that let a later operator decide the same.

A rollout ends a Job only if the last change of template is known to have been made under
`immediate`, and nothing else has been seen asked for since. Every other outdated Job is spared.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from jobtide.api.groups import (
    ADOPTED_ANNOTATION,
    ENDED_ANNOTATION,
    GENERATION_ANNOTATION,
    IMMEDIATE_ANNOTATION,
    KEDA,
    REVISION_ANNOTATION,
    SPARED_ANNOTATION,
)
from jobtide.api.scaledjob.model import ScaledJob, Version
from jobtide.scaledjob.planner.decision import Annotation
from jobtide.scaledjob.planner.edits import Edits, deployed_since, standing
from jobtide.scaledjob.planner.snapshot import Job


def is_outdated(job: Job, current: ScaledJob | Version) -> bool:
    """A hash can differ with no edit, when a CRD gains a default, so the generation must too."""
    differs = bool(job.revision) and job.revision != current.revision
    return differs and job.generation < current.generation


def count_outdated(jobs: Iterable[Job], current: Version) -> int:
    """A namesake's Jobs never ran this ScaledJob's template, old or new."""
    return sum(is_outdated(job, current) and job.holds_slot and not job.inherited for job in jobs)


def is_ours_to_change(job: Job, scaled_job: ScaledJob) -> bool:
    # A higher generation means that this operator's view of the ScaledJob lags.
    newer = job.revision and job.generation > scaled_job.generation
    return job.unfinished and bool(job.uid) and not job.inherited and not newer


def is_ended(job: Job, scaled_job: ScaledJob, edits: Edits) -> bool:
    """Whether an immediate rollout ends this Job, once the template is proved."""
    if not is_outdated(job, scaled_job) or _names(job.spared_by, scaled_job):
        return False
    if first := edits.first:
        return _names(job.ended_by, first) or deployed_since(job.immediate_at, first)
    return job.generation < edits.deployed_at


def marks(job: Job, scaled_job: ScaledJob, edits: Edits) -> dict[str, str | None]:
    """The annotations to set on a Job, or nothing if it has them."""
    note = standing(scaled_job.version)
    wanted = {ENDED_ANNOTATION: None, IMMEDIATE_ANNOTATION: note or None}
    noted = job.immediate_at == note
    if is_outdated(job, scaled_job):
        mark = f"{scaled_job.revision}/{scaled_job.generation}"
        if is_ended(job, scaled_job, edits):
            # `spared-by` stays, so that undoing this change spares the Job again.
            return {} if noted and job.ended_by == mark else wanted | {ENDED_ANNOTATION: mark}
        marked = noted and job.spared_by == mark and not job.ended_by
        return {} if marked else wanted | {SPARED_ANNOTATION: mark}
    # KEDA kills Jobs of any other generation; and so would we, if the hash then drifted.
    keep_current = scaled_job.group is KEDA or scaled_job.rollout == "immediate"
    behind = keep_current and job.generation != scaled_job.generation
    stale = behind or job.spared_by or job.ended_by or not noted
    if job.revision == scaled_job.revision and not stale:
        return {}
    return {
        **wanted,
        REVISION_ANNOTATION: scaled_job.revision,
        GENERATION_ANNOTATION: str(scaled_job.generation),
        SPARED_ANNOTATION: None,
        **({} if job.revision else {ADOPTED_ANNOTATION: scaled_job.uid}),
    }


def marks_while_held(
    scaled_job: ScaledJob, holders: Iterable[Job], edits: Edits
) -> Iterator[Annotation]:
    """For a pause, or a template that is not proved, since a restart may come before either ends.

    No Job is adopted: it would pass for one of a template that may never run.
    """
    for job in holders:
        ours = job.revision and is_ours_to_change(job, scaled_job)
        if ours and (values := marks(job, scaled_job, edits)):
            yield Annotation(job, values)


def _names(mark: str, current: ScaledJob | Version) -> bool:
    """As in `is_outdated`, only a new hash together with a new generation is a new template."""
    revision, _, generation = mark.partition("/")
    return revision == current.revision or generation == str(current.generation)
