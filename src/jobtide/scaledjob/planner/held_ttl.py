"""Give a canary or a window's Job its `ttlSecondsAfterFinished` once the record has counted it."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from jobtide.api.groups import HELD_TTL_ANNOTATION
from jobtide.scaledjob.planner.decision import Annotation, Plan
from jobtide.scaledjob.planner.jobs import Job


def with_ttls_restored(decided: Plan, jobs: Sequence[Job]) -> Plan:
    """The plan's record counts every Job that is shown, so each may now expire.

    A canary keeps its held TTL until it has ended, since the record must have its outcome too.
    """
    if not (held := [job for job in jobs if job.held_ttl_s is not None]):
        return decided
    # A Job gets one update at a time.
    busy = {each.job.uid for each in decided.annotate} | {each.job.uid for each in decided.delete}
    if canary := decided.canary:
        busy |= {job.uid for job in held if job.unfinished and job.revision == canary.revision}
    restored = [
        Annotation(job, {HELD_TTL_ANNOTATION: None})
        for job in held
        if job.uid not in busy and not (job.deleted or job.inherited)
    ]
    return replace(decided, annotate=(*decided.annotate, *restored))
