"""Which Jobs a new template ends, and the marks that let a later operator decide the same.

A rollout ends a Job only if the last change of template is known to have been made under
`immediate`, and nothing else has been seen asked for since. Every other outdated Job is spared.

An object shows which rollout is asked for now, never which was asked for when its template
changed. That is known only from the versions on both sides of the change.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import msgspec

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
from jobtide.scaledjob.planner.jobs import Job


class Rollout(msgspec.Struct, frozen=True, gc=False):
    """What is known of how the current template came. Empty unless `immediate` is asked for."""

    first: Version | None = None
    """The version that the operator found, while its template lasts. Only the marks on a Job can
    tell how that template came."""
    deployed_at: int = 0
    """The generation that brought the current template, if it is known to have asked for
    `immediate`."""

    @staticmethod
    def first_seen(version: Version) -> Rollout:
        return Rollout(first=version if version.rollout == "immediate" else None)

    def after_edit(self, before: Version, after: Version, *, watched: bool) -> Rollout:
        """`watched` says that no other version came between the two."""
        # A generation falls when etcd is restored, which undoes the edits that are known of.
        if after.generation < before.generation or after.rollout != "immediate":
            return Rollout.first_seen(after)
        # A hash can differ with no edit, when a CRD gains a default.
        if after.revision == before.revision or after.generation == before.generation:
            return self
        if watched or deployed_since(standing(before), after):
            return Rollout(deployed_at=after.generation)
        return Rollout()

    def ends(self, job: Job, scaled_job: ScaledJob) -> bool:
        """Whether it ends this Job, once the template has passed its dry runs."""
        if not is_outdated(job, scaled_job) or _names(job.spared_by, scaled_job):
            return False
        if first := self.first:
            return _names(job.ended_by, first) or deployed_since(job.immediate_at, first)
        return job.generation < self.deployed_at

    def marks(self, job: Job, scaled_job: ScaledJob) -> dict[str, str | None]:
        """The annotations to set on a Job, or nothing if it has them."""
        note = standing(scaled_job.version)
        wanted = {ENDED_ANNOTATION: None, IMMEDIATE_ANNOTATION: note or None}
        noted = job.immediate_at == note
        if is_outdated(job, scaled_job):
            mark = mark_of(scaled_job)
            if self.ends(job, scaled_job):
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
        self, scaled_job: ScaledJob, in_use: Iterable[Job]
    ) -> Iterator[Annotation]:
        """For a pause or an unchecked template, since a restart may come before either ends.

        No Job is adopted: it would pass for one of a template that may never run.
        """
        for job in in_use:
            ours = job.revision and is_ours_to_change(job, scaled_job)
            if ours and (values := self.marks(job, scaled_job)):
                yield Annotation(job, values)


def standing(version: Version) -> str:
    """A note that `immediate` stood at this version, for `deployed_since`; or nothing.

    An annotation can be changed and changed back with no trace, so one vouches for no later time.
    """
    if version.rollout != "immediate" or version.rollout_source == "annotation":
        return ""
    return f"{version.rollout_source}/{version.revision}/{version.generation}"


def deployed_since(note: str, after: Version) -> bool:
    """Whether the template changed under `immediate` while nobody watched.

    It did if `spec` was edited exactly once, and the same setting asks for it on both sides.
    """
    source, _, rest = note.partition("/")
    revision, _, generation = rest.partition("/")
    once = generation == str(after.generation - 1)
    same_rollout = after.rollout == "immediate" and source == after.rollout_source
    return once and same_rollout and revision != after.revision


def is_outdated(job: Job, current: ScaledJob | Version) -> bool:
    """A hash can differ with no edit, when a CRD gains a default, so the generation must too."""
    differs = bool(job.revision) and job.revision != current.revision
    return differs and job.generation < current.generation


def count_outdated(jobs: Iterable[Job], current: Version) -> int:
    """A namesake's Jobs never ran this ScaledJob's template, old or new."""
    return sum(is_outdated(job, current) and job.holds_slot and not job.inherited for job in jobs)


def mark_of(scaled_job: ScaledJob) -> str:
    """What `spared-by` and `ended-by` hold to name this rollout."""
    return f"{scaled_job.revision}/{scaled_job.generation}"


def is_ours_to_change(job: Job, scaled_job: ScaledJob) -> bool:
    # A higher generation means that this operator's view of the ScaledJob lags.
    newer = job.revision and job.generation > scaled_job.generation
    return job.unfinished and bool(job.uid) and not job.inherited and not newer


def _names(mark: str, current: ScaledJob | Version) -> bool:
    """As in `is_outdated`, only a new hash together with a new generation is a new template."""
    revision, _, generation = mark.partition("/")
    return revision == current.revision or generation == str(current.generation)
