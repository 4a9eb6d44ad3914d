"""What one reconciler last decided, as a report, and whether that is news."""

from __future__ import annotations

import asyncio

from msgspec.structs import replace

from jobtide.api.ref import Ref
from jobtide.api.status import NotReady
from jobtide.controller.polls import spread
from jobtide.manifests.problems import Problem
from jobtide.scaledjob.backend import JobSet
from jobtide.scaledjob.desired import DesiredState
from jobtide.scaledjob.job_counter import JobCounter
from jobtide.scaledjob.planner.decision import Limit, Plan
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.rollout import count_outdated
from jobtide.scaledjob.report import Report, Totals
from jobtide.scaledjob.status import last_refresh
from jobtide.scaledjob.updater import JobUpdater
from jobtide.triggers.trigger_set import TriggerSet

# A backend shows a deleted Job for a second more, and a pass can take longer than that.
_COUNT_WITHIN_S = 0.5


class Reporter:
    __slots__ = (
        *("_counter", "_desired", "_gist", "_job_set", "_late_count", "_phase", "_ref"),
        *("_triggers", "_updater", "last", "totals"),
    )

    def __init__(
        self, ref: Ref, triggers: TriggerSet, updater: JobUpdater, job_set: JobSet
    ) -> None:
        self._ref, self._phase = ref, spread(str(ref))
        self._triggers = triggers
        self._updater, self._job_set = updater, job_set
        self._late_count: asyncio.TimerHandle | None = None
        self._gist = 0
        self._desired: DesiredState | None = None
        self.totals = Totals()
        self._counter = JobCounter(self.totals)
        self.last: Report | None = None
        """As of the last pass, without what `report` takes from the triggers as they are now."""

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
        at_fault, edited = not_ready is not None, desired is not self._desired
        triggers = []
        for reader in self._triggers.readers:
            seen, error = reader.observation, reader.error
            triggers.append((error, seen and seen.active, reader.trigger.warnings))
            at_fault = at_fault or bool(error)
        self.totals.errors += at_fault
        if self.last and not edited and jobs is self.last.jobs:
            outdated = self.last.outdated
        else:
            outdated = count_outdated(jobs, desired.version) if desired.version.revision else None
        gist = (
            not_ready,
            *triggers,
            decided.slots,
            outdated,
            decided.backlog,
            create_failure or decided.limit,
            decided.only_spares,
            decided.backoff,
            decided.stuck,
            decided.waiting,
            decided.maybe_idle,
            decided.canary,
            decided.window,
            decided.lookup_error,
            decided.unproven,
            decided.unstarted,
            decided.warnings,
            self._updater.error,
            decided.active and last_refresh(self._phase, now),
        )
        news = self._gist != (digest := hash(gist)) or edited
        self._desired, self._gist = desired, digest
        self.last = Report(
            ref=self._ref,
            generation=desired.version.generation,
            at=now,
            scaled_job=desired.scaled_job,
            paused=desired.paused,
            not_ready=not_ready,
            warnings=template_warnings,
            triggers=(),
            plan=decided,
            jobs=jobs,
            outdated=outdated,
            create_failure=create_failure,
            totals=self.totals,
            deleted=self._updater.deleted,
        )
        return news

    def confirm(self, now: float, poll_lag_s: float) -> None:
        """Record a poll at which the last plan stands."""
        self.totals.poll_lag_s = poll_lag_s
        self.last = self.last and replace(self.last, at=now)

    def count_jobs(self) -> tuple[Job, ...] | None:
        """Returns the Jobs as the backend shows them."""
        self.close()
        if (jobs := self._job_set.jobs()) is not None:
            self._counter.count(jobs)
        return jobs

    def count_jobs_soon(self) -> None:
        """Unless a pass does so first."""
        if not self._late_count:
            call_later = asyncio.get_running_loop().call_later
            self._late_count = call_later(_COUNT_WITHIN_S, self.count_jobs)

    def close(self) -> None:
        if self._late_count:
            self._late_count.cancel()
            self._late_count = None

    def report(self) -> Report | None:
        """None until the first pass."""
        if (last := self.last) is None:
            return None
        readers, error = self._triggers.readers, self._updater.error
        warnings = (
            *(last.scaled_job.warnings if last.scaled_job else ()),
            *last.warnings,
            *(warning for reader in readers for warning in reader.trigger.warnings),
            *last.plan.warnings,
            *([Problem("", error)] if error and readers else ()),
        )
        triggers, departed = tuple(r.status() for r in readers), self._counter.departed_failures
        return replace(last, warnings=warnings, triggers=triggers, departed_failures=departed)
