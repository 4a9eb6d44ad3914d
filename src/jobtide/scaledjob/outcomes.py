"""Count each Job's outcome once, whether or not its ScaledJob is being scaled."""

from __future__ import annotations

from jobtide.scaledjob.planner.snapshot import Job
from jobtide.scaledjob.report import Totals


class Outcomes:
    __slots__ = ("_jobs", "_totals")

    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self._jobs: tuple[Job, ...] | None = None

    def see(self, jobs: tuple[Job, ...]) -> None:
        """Jobs that had ended by the first call are not counted: another operator may have."""
        before, self._jobs = self._jobs, jobs
        if before is None or before is jobs:
            return
        outcomes = {job.uid: job.outcome for job in before}
        for job in jobs:
            # A quick Job can come and go between two calls, but a namesake's history is not news.
            if job.outcome and not outcomes.get(job.uid, job.inherited):
                self._totals.succeeded += job.outcome == "succeeded"
                self._totals.failed += job.outcome == "failed"
