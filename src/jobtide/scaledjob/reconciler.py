"""One pass over a ScaledJob: observe, plan, carry the plan out, and report."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import structlog

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.status import Event, NotReady, stated
from jobtide.controller.context import ControllerContext
from jobtide.controller.reconciler import Reconciler, after_a_pause
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import NEVER, monotonic
from jobtide.runtime.failures import BackendError
from jobtide.runtime.limits import BatchLimiter
from jobtide.runtime.tasks import Cancellation
from jobtide.scaledjob.backend import Backend
from jobtide.scaledjob.co_owner import CoOwner
from jobtide.scaledjob.creator import JobCreator
from jobtide.scaledjob.desired import DesiredState
from jobtide.scaledjob.dry_run import LateTurns, TemplateDryRuns, was_accepted
from jobtide.scaledjob.plan_log import log_plan
from jobtide.scaledjob.planner.decision import Limit, Plan, Slots
from jobtide.scaledjob.planner.jobs import Job, Pod
from jobtide.scaledjob.planner.memory import Memory
from jobtide.scaledjob.planner.overview import backlog_of
from jobtide.scaledjob.planner.plan import plan, plan_on_hold
from jobtide.scaledjob.planner.record import EMPTY, Record
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.scaledjob.pools.membership import Membership
from jobtide.scaledjob.pools.registry import Pools
from jobtide.scaledjob.record_keeper import RecordKeeper
from jobtide.scaledjob.reporter import Reporter
from jobtide.scaledjob.status import events_between, status_of
from jobtide.scaledjob.updater import JobUpdater
from jobtide.scaledjob.usage import usage_of
from jobtide.triggers.observation import Observation

log = structlog.get_logger()

_NO_MEMORY = Memory()
# A whole pass is made this often all the same, which also keeps `lastActiveTime` fresh.
_LONGEST_REST_S = 60


class Shared(msgspec.Struct, frozen=True):
    """What the reconcilers of ScaledJobs have in common."""

    backend: Backend
    pools: Pools
    batches: BatchLimiter = msgspec.field(default_factory=BatchLimiter)
    late_dry_runs: LateTurns = msgspec.field(default_factory=LateTurns)


class ScaledJobReconciler(Reconciler):
    __slots__ = (
        *("_co_owner", "_creator", "_desired", "_dry_runs", "_edited", "_has_turn"),
        *("_in_line_since", "_job_set", "_jobs_changed", "_keeper", "_memory", "_recheck_at"),
        *("_rests_until", "_shared", "_stored_backlog", "_updater", "_was_canary", "pool"),
        "reporter",
    )

    def __init__(
        self, manifest: Manifest, desired: DesiredState, context: ControllerContext, shared: Shared
    ) -> None:
        super().__init__(manifest, context)
        stored, version, ring = manifest.get("status") or {}, desired.version, self._alarm.ring
        self._desired, self._shared = desired, shared
        self._edited = self._jobs_changed = True
        self._recheck_at, self._rests_until = math.inf, NEVER
        self.pool = Membership(shared.pools)
        self._job_set = job_set = shared.backend.follow(manifest, self._on_jobs)
        self._creator = JobCreator(job_set, context.clock, shared.batches)
        self._updater = JobUpdater(self.ref, job_set, self._events, ring, self._triggers)
        self._co_owner = CoOwner(self.ref, job_set, ring)
        self._keeper: RecordKeeper | None = None
        """Only once a record is needed."""
        self._was_canary = version.rollout == "canary" and "Canary" in stated(stored)
        presumed = was_accepted(stored, version.generation)
        self._dry_runs = TemplateDryRuns(
            version.revision, optional=context.dry_run, presumed=presumed
        )
        self._stored_backlog = stored.get("backlog") if presumed else None
        """Until the first read."""
        self._in_line_since: float | None = None
        self._has_turn = False
        self._memory = _NO_MEMORY
        self.reporter = Reporter(self.ref, self._triggers, self._updater, job_set)

    def start(self) -> None:
        self._join_pool()
        if self._dry_runs.presumed:
            self._dry_runs.as_job.retry.at = self._shared.late_dry_runs.next()
        super().start()

    def update(self, manifest: Manifest, hold: NotReady | None, *, watched: bool) -> None:
        old, new = self._desired, self._desired.edited(manifest, hold, watched=watched)
        if new == old:
            return
        self._desired, self._edited, self._jobs_changed = new, True, True
        self._was_canary &= new.version.rollout == "canary"
        if new.scaled_job:
            self._job_set.set_worker(new.scaled_job.env_container)
        self._creator.reset_backoff()
        self._dry_runs.reset_backoff()
        if new.version.generation != old.version.generation or new.retry != old.retry:
            self._polls.restart()
        self._call_off()

    async def aclose(self) -> None:
        await self._alarm.aclose()
        await self._updater.aclose()
        await self._co_owner.aclose()
        self.pool.leave()
        self.reporter.close()
        await self._job_set.aclose()
        await super().aclose()

    def poll_at_rest(self, now: float) -> float | None:
        """A plan with nothing in it stands for as long as the servers confirm their counts."""
        polls, scaled_job, member = self._polls, self._desired.scaled_job, self.pool.member
        ends_at = min(self._rests_until, self._recheck_at)
        if not (scaled_job and polls.due_at == polls.at <= now < ends_at):
            return None
        if (member and member.share().unavailable) or not self._triggers.confirm():
            return None
        polls.begin(now, scaled_job.scaling.polling_interval_s, NEVER)
        self.reporter.confirm(self._context.clock(), polls.lag_s)
        return min(polls.due_at, self._recheck_at)

    async def make_pass(self, woken_at: float) -> float:
        if self._in_line_since is None:
            return await super().make_pass(woken_at)
        if not self._has_turn:
            return math.inf
        woken_at, self._in_line_since = self._in_line_since, None
        due_at = await super().make_pass(woken_at)
        self._has_turn = False
        return due_at

    async def _reconcile(self, woken_at: float, cancellation: Cancellation) -> float:
        desired, pool, self._rests_until = self._desired, self.pool, NEVER
        self._join_pool()
        if self._must_co_own():
            self._co_owner.start(self._co_owner.run)
        if not (scaled_job := desired.scaled_job) or desired.not_ready:
            await self._triggers.aclose()
            self._memory = self._memory.on_hold()
            return self._hold(desired, desired.not_ready, cancellation)
        await self._prepare(scaled_job)
        if monotonic() >= self._dry_runs.as_job.due_at and self._may_try(scaled_job):
            if self._gets_in_line(woken_at):
                return -math.inf
            await self._try_template(scaled_job)
        if (record := await self._record(scaled_job)) is None:
            return await self._await_record(desired, cancellation)
        fresh_pods = await self._witness_pods()
        # The Jobs come before the queue, so that one that ends in between causes no duplicate.
        if (jobs := self._jobs()) is None or not pool.ready:
            return math.inf
        names, jobs_at, now = self._job_set.unused_names(), self._context.clock(), monotonic()
        interval_s, dry_runs = scaled_job.scaling.polling_interval_s, self._dry_runs
        poll = self._polls.begin(now, interval_s, self._triggers.poll_allowed_at)
        prompted, self._jobs_changed = self._jobs_changed or now >= self._recheck_at, False
        observations = await self._triggers.read(now, poll=poll, prompted=prompted)
        if cancellation.requested or self._gained_manual_job(jobs):
            return self._start_over(poll=poll)
        if self._gives_way(observations):
            return self._start_over(poll=poll, read_again=True)

        snapshot = Snapshot(
            jobs=jobs,
            jobs_at=jobs_at,
            observations=observations,
            created=self._creator.created,
            poll=poll,
            may_create=dry_runs.may_create,
            may_roll_out=dry_runs.may_roll_out,
            rollout=desired.rollout,
            record=record,
            was_canary=self._was_canary,
            fresh_pods=fresh_pods,
            previous=desired.previous,
            pool=pool.offer(self._creator.unconfirmed),
        )
        decided, memory = plan(scaled_job, snapshot, self._memory, self._context.clock())
        if dry_runs.presumed and (decided.acts or decided.rollout_due):
            dry_runs.reset_backoff()
            self._start_over(poll=poll, read_again=True)
            return await self._reconcile(woken_at, cancellation)
        if decided.create and self._gets_in_line(woken_at):
            return self._start_over(poll=poll, read_again=True)
        self._memory = memory
        self.reporter.totals.poll_lag_s = self._polls.lag_s
        with pool.reserving(decided, self._creator.unconfirmed):
            if decided.record and self._keeper and not await self._keeper.save(decided.record):
                self._polls.restart()
                return await self._await_record(desired, cancellation)
            if decided.spends_poll:
                self._polls.spend(now, interval_s)
            failure = None
            if self._context.dry_run:
                last = self.reporter.last
                log_plan(self.ref, decided, last.plan if last else Plan(), poll=poll)
            else:
                failure = await self._carry_out(scaled_job, decided, names, woken_at, cancellation)
        if failure or (decided.create and not self._may_create(decided)):
            self.pool.rest()
        not_ready = dry_runs.not_ready(rollout_due=decided.rollout_due)
        self._reported = cancellation
        self._report(desired, decided, jobs, not_ready, dry_runs.warnings, failure)

        self._recheck_at = self._next_recheck(decided)
        waits = failure or not_ready or (decided.pool and decided.limit)
        if (cached := memory.cached) and not waits:
            rest_s = min(cached.at + cached.for_s - jobs_at, _LONGEST_REST_S)
            self._rests_until = now + rest_s if cached.snapshot.poll else NEVER
        poll_at = max(self._polls.due_at, self._triggers.poll_allowed_at)
        return min(poll_at, self._recheck_at, self._triggers.due_at)

    def _start_over(self, *, poll: bool, read_again: bool = False) -> float:
        """For a pass that ends with no plan. The next one comes at once, in its place."""
        # A first plan cannot tell that a Job has ended since a reading, and would replace it.
        if (is_first := self._memory.occupancy is None) or read_again:
            self._jobs_changed = True
            for reader in self._triggers.readers:
                reader.take_back(forget=is_first)
        if poll or is_first:
            self._polls.restart()
        return -math.inf

    def _hold(
        self, desired: DesiredState, not_ready: NotReady | None, cancellation: Cancellation
    ) -> float:
        if (jobs := self._jobs()) is None:
            return math.inf
        scaled_job, reason = desired.scaled_job, not_ready.message if not_ready else ""
        decided = plan_on_hold(scaled_job, jobs, desired.rollout, reason)
        self.pool.rest()
        if not self._context.dry_run:
            self._updater.start(decided, cancellation)
        self._reported = cancellation
        self._report(desired, decided, jobs, not_ready)
        return self._updater.due_at

    def _join_pool(self) -> None:
        self.pool.follow(self.ref, self._desired.scaled_job, self._job_set.jobs, self._on_jobs)

    async def _record(self, scaled_job: ScaledJob) -> Record | None:
        """None while it is needed and cannot be read."""
        if scaled_job.needs_record and not self._keeper:
            self._keeper = RecordKeeper(self.ref, self._job_set, dry_run=self._context.dry_run)
        if not (keeper := self._keeper):
            return EMPTY
        await keeper.load()
        if keeper.record is None and not scaled_job.needs_record:
            self._keeper = None
            return EMPTY
        return keeper.record

    async def _await_record(self, desired: DesiredState, cancellation: Cancellation) -> float:
        assert self._keeper
        # Status waits for a first reading of each trigger.
        await self._triggers.read(monotonic(), poll=not self._triggers.complete, prompted=False)
        return min(self._hold(desired, self._keeper.not_ready, cancellation), self._keeper.due_at)

    async def _witness_pods(self) -> tuple[Pod, ...]:
        if witness := self._memory.progress.witness:
            # The plan asks again.
            with contextlib.suppress(BackendError):
                return await self._job_set.fresh_pods(witness)
        return ()

    async def _prepare(self, scaled_job: ScaledJob) -> None:
        if self._edited:
            self._edited, interval_s = False, scaled_job.scaling.polling_interval_s
            owner, usage = scaled_job.as_owner(), usage_of(scaled_job)
            if await self._triggers.open(owner, scaled_job.triggers, usage, interval_s):
                self._polls.restart()
        if self._dry_runs.revision != scaled_job.revision:
            self._dry_runs = TemplateDryRuns(scaled_job.revision, optional=self._context.dry_run)

    async def _try_template(self, scaled_job: ScaledJob) -> None:
        dry_runs, held_back = self._dry_runs, not self._dry_runs.presumed
        with self._shared.batches.one_more():
            await dry_runs.run_as_job(scaled_job, self._job_set)
        if dry_runs.as_job.passed and held_back:
            self._polls.ask()

    def _gets_in_line(self, woken_at: float) -> bool:
        """While too many others wait for the API server, the next pass waits for its turn."""
        if self._shared.batches.full and not self._has_turn:
            self._in_line_since = woken_at
            self._shared.batches.line_up(self._take_turn)
        return self._in_line_since is not None

    def _take_turn(self) -> None:
        self._has_turn = True
        self._alarm.ring()

    def _may_try(self, scaled_job: ScaledJob) -> bool:
        return not scaled_job.paused and self._job_set.jobs() is not None

    def _jobs(self) -> tuple[Job, ...] | None:
        """Those that the backend shows, and those whose creates are unconfirmed."""
        if (jobs := self.reporter.count_jobs()) is None:
            return None
        self._alarm.size = len(jobs)
        return self._creator.with_unconfirmed(jobs)

    def _gives_way(self, observations: Sequence[Observation]) -> bool:
        """In the crowd of a start, one whose backlog is as status has it is planned last."""
        stored, self._stored_backlog = self._stored_backlog, None
        return self._context.wake_queue.crowded and stored == backlog_of(observations)

    def _gained_manual_job(self, before: tuple[Job, ...]) -> bool:
        """It may have a name that no create would collide with, so the plan must count it."""
        latest = self._job_set.jobs() if self._jobs_changed else None
        manual = {job.uid for job in latest or () if job.manual}
        return bool(manual and manual - {job.uid for job in before})

    async def _carry_out(
        self,
        scaled_job: ScaledJob,
        decided: Plan,
        names: Iterator[str],
        woken_at: float,
        cancellation: Cancellation,
    ) -> Limit | None:
        """Returns why Jobs that are wanted have not been stored."""
        self._updater.start(decided, cancellation)
        if not self._may_create(decided):
            return None
        creator, totals = self._creator, self.reporter.totals
        if decided.decides or creator.unsettled:
            count = await creator.create(scaled_job, decided.create, names, cancellation)
            totals.refused = creator.refusals
            if count:
                totals.add_created(count, monotonic() - woken_at)
                self._events.count("KEDAJobsCreated", "Created {} jobs", count)
                log.info("created Jobs", scaledjob=str(self.ref), count=count, why=decided.reason)
        if decided.rollout_due and monotonic() >= self._dry_runs.as_pod.due_at:
            await self._dry_runs.run_as_pod(scaled_job, self._job_set)
            self._alarm.ring()
        return creator.limit

    def _may_create(self, decided: Plan) -> bool:
        accepted = self._dry_runs.as_job.passed or decided.canary is not None
        return accepted and not self._desired.paused and not self._context.dry_run

    def _next_recheck(self, decided: Plan) -> float:
        now, dry_runs = monotonic(), self._dry_runs
        at = min(math.inf if self._desired.paused else dry_runs.as_job.due_at, self._updater.due_at)
        if decided.recheck_at is not None:
            at = min(at, now + decided.recheck_at - self._context.clock())
        if self._may_create(decided):
            if decided.decides or self._creator.unsettled:
                at = min(at, self._creator.due_at)
            if decided.rollout_due:
                at = min(at, dry_runs.as_pod.due_at)
        return after_a_pause(at, now)

    def _report(
        self,
        desired: DesiredState,
        decided: Plan,
        jobs: tuple[Job, ...],
        not_ready: NotReady | None,
        warnings: tuple[Problem, ...] = (),
        failure: Limit | None = None,
    ) -> None:
        now = self._context.clock()
        news = self.reporter.record(desired, decided, jobs, now, not_ready, warnings, failure)
        if news or self.status.put_off:
            self.status.changed()

    def _failed(self, why: NotReady) -> None:
        self._memory, self._edited, self._reported = Memory(), True, self._cancellation
        self.pool.rest()
        last = self.reporter.last
        nothing = Plan(reason=why.message, slots=last.plan.slots if last else Slots())
        self._report(self._desired, nothing, last.jobs if last else (), why)

    def status_after(self, before: Manifest) -> Manifest | None:
        if not (self._report_is_current and (report := self.reporter.report())):
            return None
        status = status_of(report, before, self._context.clock())
        # A GitOps tool prunes the namesake, and its Jobs, as soon as this object looks healthy.
        return None if self._must_co_own() and stated(status)["Ready"][0] != "False" else status

    def _must_co_own(self) -> bool:
        return not self._context.dry_run and bool(self._co_owner.pending())

    def _events_between(self, before: Manifest, after: Manifest) -> Iterable[Event]:
        return events_between(before, after)

    def _on_jobs(self) -> None:
        self.pool.jobs_changed()
        if self._alarm.running:
            self.reporter.count_jobs_soon()
        self._jobs_changed = True
        self._alarm.ring()
