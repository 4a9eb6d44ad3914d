"""One ScaledJob's loop: wake, observe, plan, apply, report."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Iterator

import structlog
from msgspec.structs import replace

from jobtide.api.ref import Ref
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.controller.events import Announcer
from jobtide.controller.polls import Alarm, Polls
from jobtide.controller.status import Publisher
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.creator import Creator
from jobtide.scaledjob.desired import Orders, Setting
from jobtide.scaledjob.dry_run import Proof
from jobtide.scaledjob.dry_run_log import rehearse
from jobtide.scaledjob.outcomes import Outcomes
from jobtide.scaledjob.planner.decision import Limit, Plan
from jobtide.scaledjob.planner.plan import Memory, at_rest, plan
from jobtide.scaledjob.planner.rollout import marks_while_held
from jobtide.scaledjob.planner.snapshot import Job, Snapshot
from jobtide.scaledjob.report import Obstacle, Report
from jobtide.scaledjob.reporter import Journal
from jobtide.scaledjob.updater import Chores
from jobtide.triggers.readers import Observer

log = structlog.get_logger()

_AFTER_FAULT_S = 5
# For what is still due after a pass, such as a recheck that waits on a slow trigger.
_OVERDUE_S = 0.25


class Loop:
    def __init__(self, ref: Ref, manifest: Manifest, orders: Orders, setting: Setting) -> None:
        self.ref = ref
        self.uid: str = manifest["metadata"].get("uid", "")
        self.orders = orders
        self._shadow = setting.shadow
        self._clock = clock = setting.clock
        self._alarm = Alarm(clock, setting.turnstile)
        self._polls = Polls(self.uid)
        self._recheck_at = math.inf
        self._jobs_changed = False
        self._job_set = job_set = setting.backend.follow(manifest, self._on_jobs)
        self._announcer = Announcer(ref, job_set)
        announce, status = self._announcer.announce, manifest.get("status") or {}
        self.publisher = Publisher(job_set, setting, self._to_publish, announce, status)
        self._observer = Observer(setting.open_source, clock, self._on_trigger)
        self._creator = Creator(job_set, clock, setting.batches)
        self._chores = Chores(job_set, clock, self._alarm.ring, announce)
        self.journal = Journal(ref, self._observer, self._chores)
        self._outcomes = Outcomes(self.journal.totals)
        self._proof = Proof()
        self._memory = Memory()
        self._polled: tuple[int, str, Limit | None] = (0, "", None)
        self._task = asyncio.create_task(self._run(), name=f"loop {ref}")

    def order(self, orders: Orders) -> None:
        old = self.orders
        if orders == old:
            return
        self.orders = orders
        if orders.scaled_job:
            self._job_set.set_worker(orders.scaled_job.env_container)
        self._creator.forgive()
        self._proof.forgive()
        if orders.version.generation != old.version.generation:
            self._polls.restart()
        self._on_jobs()

    def stop(self) -> None:
        """From this moment nothing more is created, deleted or published."""
        self.orders = replace(self.orders)
        self._task.cancel()

    async def aclose(self) -> None:
        await asyncio.wait([self._task])
        await self._chores.aclose()
        await self.publisher.aclose()
        await self._announcer.aclose()
        self._job_set.close()
        await self._observer.follow(None)

    def _on_jobs(self) -> None:
        self._jobs_changed = True
        self._alarm.ring()

    def _on_trigger(self, poll: bool) -> None:
        if poll:
            self._polls.ask()
        self._alarm.ring()

    def _to_publish(self) -> Report | None:
        # Half a picture, as after an edit or a restart, would make the conditions flap.
        settled = self.journal.orders is self.orders and self._observer.complete
        return self.journal.report() if settled else None

    async def _run(self) -> None:
        wake_at = -math.inf
        while True:
            woken_at = await self._alarm.wait(wake_at, len(self.journal.jobs))
            orders = self.orders
            try:
                if orders.scaled_job is None or orders.obstacle or orders.paused:
                    wake_at = await self._stand_by(orders)
                else:
                    wake_at = await self._pass(orders, orders.scaled_job, woken_at)
            except Exception as error:  # A fault in one loop must stop neither it nor the others.
                log.exception("the pass failed", scaledjob=str(self.ref))
                message = f"jobtide failed with {type(error).__name__}; its log has the details"
                failed = Plan(reason=message, slots=self.journal.plan.slots)
                self._enter(orders, failed, self.journal.jobs, Obstacle("InternalError", message))
                self._memory = Memory()
                await asyncio.sleep(_AFTER_FAULT_S)
                self._polls.ask()
                wake_at = -math.inf

    async def _stand_by(self, orders: Orders) -> float:
        await self._observer.follow(None)
        self._memory = self._memory.on_hold()
        if (jobs := self._jobs()) is None:
            return math.inf
        scaled_job, obstacle = orders.scaled_job, orders.obstacle
        holders = [job for job in jobs if job.holds_slot]
        decided = at_rest(holders, obstacle.message if obstacle else "paused")
        if scaled_job and scaled_job.revision == self._proof.revision:
            obstacle = obstacle or self._proof.refusal
        due_at = math.inf
        if scaled_job and not self._shadow:
            marks = tuple(marks_while_held(scaled_job, holders, orders.edits))
            decided = replace(decided, annotate=marks)
            self._chores.start(scaled_job, decided, lambda: orders is self.orders)
            due_at = self._chores.due_at
        self._enter(orders, decided, jobs, obstacle)
        return due_at

    def _jobs(self) -> tuple[Job, ...] | None:
        """Those that the backend shows, and those whose creates are unconfirmed."""
        if (jobs := self._job_set.jobs()) is None:
            return None
        self._outcomes.see(jobs)
        return self._creator.with_unconfirmed(jobs)

    async def _pass(self, orders: Orders, scaled_job: ScaledJob, woken_at: float) -> float:
        """Returns when the next pass is due."""
        proof = await self._prepare(scaled_job)
        # The Jobs come before the queue, so that one that ends in between causes no duplicate.
        if (jobs := self._jobs()) is None:
            return math.inf
        names, now = self._job_set.unused_names(), self._clock()
        interval_s = scaled_job.scaling.polling_interval_s
        poll = self._polls.take(now, interval_s, self._observer.poll_allowed_at)
        prompted, self._jobs_changed = self._jobs_changed or now >= self._recheck_at, False
        observations = await self._observer.read(now, poll=poll, prompted=prompted)
        if orders is not self.orders:
            if poll:
                self._polls.restart()
            return -math.inf

        snapshot = Snapshot(
            jobs=jobs,
            jobs_at=now,
            observations=observations,
            poll=poll,
            may_create=proof.as_job.passed or (self._shadow and proof.as_job.verdict is None),
            may_roll_out=proof.as_pod.passed or self._shadow,
            edits=orders.edits,
        )
        decided = self._decide(scaled_job, snapshot)
        if self._shadow:
            rehearse(self.ref, decided, self.journal.plan, poll=poll)
        else:
            decided = await self._apply(orders, scaled_job, decided, names, woken_at, poll=poll)
        obstacle = proof.obstacle(rollout_due=decided.rollout_due, shadow=self._shadow)
        self._enter(orders, decided, jobs, obstacle, proof.warnings)
        self._recheck_at = self._next_recheck(scaled_job, decided)
        poll_at = max(self._polls.due_at, self._observer.poll_allowed_at)
        return min(poll_at, self._recheck_at, self._observer.due_at)

    async def _prepare(self, scaled_job: ScaledJob) -> Proof:
        if await self._observer.follow(scaled_job):
            self._polls.restart()
        if self._proof.revision != scaled_job.revision:
            self._proof = Proof(scaled_job.revision)
        proof = self._proof
        if self._clock() >= proof.as_job.due_at and self._job_set.jobs() is not None:
            await proof.try_job(scaled_job, self._job_set, self._clock, shadow=self._shadow)
            if proof.as_job.passed:
                self._polls.ask()
        return proof

    def _decide(self, scaled_job: ScaledJob, snapshot: Snapshot) -> Plan:
        decided, self._memory = plan(scaled_job, snapshot, self._memory, self._clock())
        self.journal.totals.poll_lag_s = self._polls.lag_s
        if scaled_job.scaling.strategy == "exact":
            return decided
        if snapshot.poll:
            self._polled = decided.wanted, decided.reason, decided.limit
            if decided.create:
                self._polls.spend(snapshot.jobs_at, scaled_job.scaling.polling_interval_s)
            return decided
        # Between polls KEDA's strategies decide nothing, so the last poll's word stands.
        wanted, reason, limit = self._polled
        return replace(decided, wanted=wanted, reason=reason, limit=limit)

    async def _apply(
        self,
        orders: Orders,
        scaled_job: ScaledJob,
        decided: Plan,
        names: Iterator[str],
        woken_at: float,
        *,
        poll: bool,
    ) -> Plan:
        def current() -> bool:
            return orders is self.orders

        self._chores.start(scaled_job, decided, current)
        if not self._proof.as_job.passed:
            return decided
        creator, totals = self._creator, self.journal.totals
        if poll or scaled_job.scaling.strategy == "exact" or creator.unsettled:
            count = await creator.create(scaled_job, decided.create, names, current)
            totals.refused = creator.refusals
            if count:
                totals.add_created(count, self._clock() - woken_at)
                self.publisher.created(count)
                log.info("created Jobs", scaledjob=str(self.ref), count=count, why=decided.reason)
        if decided.rollout_due and self._clock() >= self._proof.as_pod.due_at:
            await self._proof.try_pod(scaled_job, self._job_set, self._clock)
            self._alarm.ring()
        return replace(decided, limit=creator.limit) if creator.limit else decided

    def _enter(
        self,
        orders: Orders,
        decided: Plan,
        jobs: tuple[Job, ...],
        obstacle: Obstacle | None,
        warnings: tuple[Problem, ...] = (),
    ) -> None:
        news = self.journal.enter(orders, decided, jobs, self._clock(), obstacle, warnings)
        if news or self.publisher.put_off:
            self.publisher.changed()

    def _next_recheck(self, scaled_job: ScaledJob, decided: Plan) -> float:
        at = min(decided.recheck_at or math.inf, self._proof.as_job.due_at, self._chores.due_at)
        if self._proof.as_job.passed and not self._shadow:
            if scaled_job.scaling.strategy == "exact" or self._creator.unsettled:
                at = min(at, self._creator.due_at)
            if decided.rollout_due:
                at = min(at, self._proof.as_pod.due_at)
        now = self._clock()
        return at if at > now else now + _OVERDUE_S
