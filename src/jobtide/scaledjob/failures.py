"""The Jobs that failed last, which `explain` lists even after they have been deleted."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from jobtide.controller.explanation import MOST_FAILURES
from jobtide.scaledjob.planner.jobs import Job


def has_failure(job: Job) -> bool:
    return job.failed_run is not None or job.outcome == "failed"


def failed_at(job: Job) -> float:
    """For a Job that `has_failure`."""
    gave_up_at = job.finished_at if job.outcome == "failed" else None
    return max(job.failed_run.at if job.failed_run else 0, gave_up_at or 0) or job.created_at


def with_departed(
    kept: tuple[Job, ...], before: Sequence[Job], jobs: Sequence[Job]
) -> tuple[Job, ...]:
    """The last few that had a failure and are gone, with those that have left since `before`."""
    if not (gone := {job.uid: job for job in before if has_failure(job)}):
        return kept
    for job in jobs:
        gone.pop(job.uid, None)
    departed = [*kept, *(replace(job, pods=()) for job in gone.values())]
    return tuple(sorted(departed, key=failed_at)[-MOST_FAILURES:])
