"""What one reconciler last decided, as a report, and whether that is news."""

from __future__ import annotations

from collections.abc import Iterator

from jobtide.api.ref import Ref
from jobtide.api.status import NotReady
from jobtide.controller.polls import spread
from jobtide.manifests.problems import Problem
from jobtide.scaledjob.desired import DesiredState
from jobtide.scaledjob.planner.decision import Limit, Plan
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.rollout import count_outdated
from jobtide.scaledjob.report import Report, Totals
from jobtide.scaledjob.status import last_refresh
from jobtide.scaledjob.updater import JobUpdater
from jobtide.triggers.trigger_set import TriggerSet


class Reporter:
    def __init__(self, ref: Ref, triggers: TriggerSet, updater: JobUpdater) -> None:
        self._ref, self._phase = ref, spread(str(ref))
        self._triggers = triggers
        self._updater = updater
        self._at = 0.0
        self._not_ready: NotReady | None = None
        self._template_warnings: tuple[Problem, ...] = ()
        self._create_failure: Limit | None = None
        self._counted: tuple[Job, ...] | None = None
        self._gist: object = None
        self._outdated: int | None = None
        self.desired: DesiredState | None = None
        self.plan = Plan()
        self.jobs: tuple[Job, ...] = ()
        self.totals = Totals()

    def record(
        self,
        desired: DesiredState,
        decided: Plan,
        jobs: tuple[Job, ...],
        now: float,
        not_ready: NotReady | None,
        template_warnings: tuple[Problem, ...],
        create_failure: Limit | None,
    ) -> bool:
        """Record a pass. True if status may have changed, which is far cheaper to tell here."""
        at_fault, edited = not_ready is not None, desired != self.desired
        triggers = []
        for reader in self._triggers.readers:
            seen, error = reader.observation, reader.error
            triggers.append((error, seen and seen.active, reader.trigger.warnings))
            at_fault = at_fault or bool(error)
        self.totals.errors += at_fault
        if edited or jobs is not self.jobs:
            version = desired.version
            self._outdated = count_outdated(jobs, version) if version.revision else None
        gist = (
            not_ready,
            triggers,
            decided.slots,
            self._outdated,
            decided.backlog,
            create_failure or decided.limit,
            decided.only_spares,
            decided.backoff,
            decided.stuck,
            decided.lookup_error,
            decided.unproven,
            decided.unstarted,
            decided.warnings,
            self._updater.error,
            decided.active and last_refresh(self._phase, now),
        )
        news = edited or gist != self._gist
        self.desired, self.plan, self.jobs, self._at, self._gist = desired, decided, jobs, now, gist
        self._not_ready, self._template_warnings = not_ready, template_warnings
        self._create_failure = create_failure
        return news

    def count_outcomes(self, jobs: tuple[Job, ...]) -> None:
        """Jobs that had ended by the first call are not counted: another operator may have."""
        before, self._counted = self._counted, jobs
        if before is None or before is jobs:
            return
        outcomes = {job.uid: job.outcome for job in before}
        for job in jobs:
            # A quick Job can come and go between two calls, but a namesake's history is not news.
            if job.outcome and not outcomes.get(job.uid, job.inherited):
                self.totals.succeeded += job.outcome == "succeeded"
                self.totals.failed += job.outcome == "failed"

    def report(self) -> Report | None:
        """None until the first pass."""
        if (desired := self.desired) is None:
            return None
        return Report(
            ref=self._ref,
            generation=desired.version.generation,
            at=self._at,
            scaled_job=desired.scaled_job,
            paused=desired.paused,
            not_ready=self._not_ready,
            warnings=tuple(self._warnings(desired)),
            triggers=tuple(reader.status() for reader in self._triggers.readers),
            plan=self.plan,
            jobs=self.jobs,
            outdated=self._outdated,
            create_failure=self._create_failure,
            totals=self.totals,
        )

    def _warnings(self, desired: DesiredState) -> Iterator[Problem]:
        if desired.scaled_job:
            yield from desired.scaled_job.warnings
        yield from self._template_warnings
        for reader in self._triggers.readers:
            yield from reader.trigger.warnings
        yield from self.plan.warnings
        if self._updater.error and self._triggers.readers:
            yield Problem("", self._updater.error)
