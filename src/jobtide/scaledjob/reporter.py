"""What one loop last decided, as a report, and whether that is news."""

from __future__ import annotations

from collections.abc import Iterator

from jobtide.api.ref import Ref
from jobtide.controller.polls import spread
from jobtide.manifests.problems import Problem
from jobtide.scaledjob.desired import Orders
from jobtide.scaledjob.planner.decision import Plan
from jobtide.scaledjob.planner.rollout import count_outdated
from jobtide.scaledjob.planner.snapshot import Job
from jobtide.scaledjob.report import Obstacle, Report, Totals
from jobtide.scaledjob.status import last_refresh
from jobtide.scaledjob.updater import Chores
from jobtide.triggers.readers import Observer


class Journal:
    def __init__(self, ref: Ref, observer: Observer, chores: Chores) -> None:
        self._ref, self._phase = ref, spread(str(ref))
        self._observer = observer
        self._chores = chores
        self._at = 0.0
        self._obstacle: Obstacle | None = None
        self._template_warnings: tuple[Problem, ...] = ()
        self._gist: object = None
        self._outdated: int | None = None
        self.orders: Orders | None = None
        self.plan = Plan()
        self.jobs: tuple[Job, ...] = ()
        self.totals = Totals()

    def enter(
        self,
        orders: Orders,
        decided: Plan,
        jobs: tuple[Job, ...],
        now: float,
        obstacle: Obstacle | None,
        template_warnings: tuple[Problem, ...] = (),
    ) -> bool:
        """Record a pass. True if status may have changed, which is far cheaper to tell here."""
        at_fault = obstacle is not None
        triggers = []
        for reader in self._observer.readers:
            reading, error = reader.seen.reading, reader.seen.error
            triggers.append((error, reading and reading.active, reader.source.warnings))
            at_fault = at_fault or bool(error)
        self.totals.errors += at_fault
        if orders is not self.orders or jobs is not self.jobs:
            version = orders.version
            self._outdated = count_outdated(jobs, version) if version.revision else None
        gist = (
            obstacle,
            triggers,
            decided.slots,
            self._outdated,
            decided.backlog,
            decided.limit,
            decided.backoff,
            decided.stuck,
            decided.doubt,
            decided.unproven,
            decided.unstarted,
            decided.warnings,
            self._chores.error,
            decided.active and last_refresh(self._phase, now),
        )
        news = orders is not self.orders or gist != self._gist
        self.orders, self.plan, self.jobs, self._at, self._gist = orders, decided, jobs, now, gist
        self._obstacle, self._template_warnings = obstacle, template_warnings
        return news

    def report(self) -> Report | None:
        """None until the first pass."""
        if (orders := self.orders) is None:
            return None
        return Report(
            ref=self._ref,
            generation=orders.version.generation,
            at=self._at,
            scaled_job=orders.scaled_job,
            paused=orders.paused,
            obstacle=self._obstacle,
            warnings=tuple(self._warnings(orders)),
            triggers=tuple(reader.report() for reader in self._observer.readers),
            plan=self.plan,
            jobs=self.jobs,
            outdated=self._outdated,
            totals=self.totals,
        )

    def _warnings(self, orders: Orders) -> Iterator[Problem]:
        if orders.scaled_job:
            yield from orders.scaled_job.warnings
        yield from self._template_warnings
        for reader in self._observer.readers:
            yield from reader.source.warnings
        yield from self.plan.warnings
        if self._chores.error and self._observer.readers:
            yield Problem("", self._chores.error)
