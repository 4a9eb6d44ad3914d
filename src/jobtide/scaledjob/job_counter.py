"""Count and time each Job once, from one view of the Jobs to the next."""

from __future__ import annotations

from jobtide.scaledjob.failures import with_departed
from jobtide.scaledjob.planner.jobs import Job, Pod
from jobtide.scaledjob.report import Totals


class JobCounter:
    """What had happened by the first view is not counted: another operator may have."""

    __slots__ = ("_jobs", "_starts", "_totals", "departed_failures")

    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self._jobs: tuple[Job, ...] | None = None
        self._starts: dict[str, float | None] = {}
        """By uid, when a worker first ran, or None until then. A Job leaves once it is timed."""
        self.departed_failures: tuple[Job, ...] = ()

    def count(self, jobs: tuple[Job, ...]) -> None:
        before, self._jobs = self._jobs, jobs
        if before is None:
            self._starts = {job.uid: _start_of(job) for job in jobs if not job.outcome}
        elif before is not jobs:
            self.departed_failures = with_departed(self.departed_failures, before, jobs)
            was_over = {job.uid: bool(job.outcome) for job in before}
            known, self._starts = self._starts, {}
            for job in jobs:
                # A quick Job can be over when first seen, but a namesake's history is not news.
                ended = job.outcome and was_over.get(job.uid, job.inherited)
                if ended and job.uid not in known:
                    continue
                start = known.get(job.uid) or self._count_start(job)
                if job.outcome and not ended:
                    self._count_end(job, start)
                # The watch of Jobs can show an end before the watch of pods shows the start.
                if not (job.outcome and start):
                    self._starts[job.uid] = start

    def _count_start(self, job: Job) -> float | None:
        # Pods that are seen before their Job do not say when it was created.
        if job.deleted and not job.revision:
            return None
        start = _first_run(job)
        if start and not job.inherited:
            self._totals.waits = self._totals.waits.including(start - job.created_at)
        return start

    def _count_end(self, job: Job, start: float | None) -> None:
        totals = self._totals
        totals.succeeded += job.outcome == "succeeded"
        totals.failed += job.outcome == "failed"
        # A namesake that is served here times its own Jobs.
        if job.inherited or job.finished_at is None:
            return
        ran_s = job.finished_at - (start or job.admitted_at)
        if job.outcome == "succeeded":
            totals.successes = totals.successes.including(ran_s)
        else:
            totals.failures = totals.failures.including(ran_s)


def _start_of(job: Job) -> float | None:
    """For a Job whose first pods may be gone."""
    return _first_run(job) or (job.admitted_at if job.succeeded or job.failed else None)


def _first_run(job: Job) -> float | None:
    return min([at for pod in job.pods if (at := _first_run_in(pod))], default=None)


def _first_run_in(pod: Pod) -> float | None:
    """A pod dates only its worker's latest run. The first one followed its init containers."""
    return (pod.met_at(("Initialized",)) if pod.restarts else None) or pod.running_since
