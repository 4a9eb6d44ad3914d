"""One pass over a ScaledObject: observe, plan, carry the plan out, and report."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Collection, Iterator

import msgspec
import structlog

from jobtide.api.ref import Ref
from jobtide.api.scaledobject.model import ScaledObject
from jobtide.api.status import Event, NotReady, seconds_of, stated
from jobtide.controller.context import ControllerContext
from jobtide.controller.reconciler import Reconciler, after_a_pause
from jobtide.kube.client import LATEST_WRITE_S
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import monotonic
from jobtide.runtime.tasks import Cancellation
from jobtide.scaledobject.desired import DesiredState, desired_state
from jobtide.scaledobject.first_count import FirstCount
from jobtide.scaledobject.kube.caches import Caches
from jobtide.scaledobject.kube.target import Followed, Seen
from jobtide.scaledobject.kube.template_check import TemplateCheck
from jobtide.scaledobject.observer import Observer
from jobtide.scaledobject.planner.activity import Activity
from jobtide.scaledobject.planner.busy import Busy, marks_differ
from jobtide.scaledobject.planner.decision import Plan, soonest
from jobtide.scaledobject.planner.memory import Memory
from jobtide.scaledobject.planner.plan import plan
from jobtide.scaledobject.planner.snapshot import Snapshot, Workload
from jobtide.scaledobject.reporter import Reporter
from jobtide.scaledobject.status import events_between, status_of, wavers
from jobtide.scaledobject.updater import Updater

log = structlog.get_logger()

# How long a deletion waits for the first count to be back.
_LEAVING_S = 30
_SHARED = ("OtherWriter", "WaitingForNamesake")


class Shared(msgspec.Struct, frozen=True):
    """What the reconcilers of ScaledObjects have in common."""

    caches: Caches
    sweep: Callable[[str], None]
    """Told a namespace in which pods may be left with marks that nobody looks after."""
    release: Callable[[Ref], None]
    """Told of a ScaledObject whose deletion need wait no longer."""


class ScaledObjectReconciler(Reconciler):
    __slots__ = (
        *("_changed", "_desired", "_first_count", "_leave_at", "_marking", "_memory", "_next_pass"),
        *("_recheck_at", "_shared", "_template_check", "_updater", "observer", "reporter"),
    )

    def __init__(
        self, manifest: Manifest, hold: NotReady | None, context: ControllerContext, shared: Shared
    ) -> None:
        super().__init__(manifest, context)
        stored = manifest.get("status") or {}
        self._shared, self._desired = shared, desired_state(manifest, hold)
        self._changed, self._recheck_at, self._leave_at = True, math.inf, math.inf
        self._memory = Memory(activity=_stored_activity(manifest, context.clock()))
        self._first_count = FirstCount(stored)
        self._marking: Followed | None = None
        """The target, while its pods' marks are this reconciler's to keep."""
        self._next_pass: asyncio.Event | None = None
        self._template_check = TemplateCheck(shared.caches.api)
        self.observer = Observer(
            shared.caches, self._triggers, context.clock, stored, self._on_target
        )
        self.reporter = Reporter(self.ref, self.observer, stored)
        self._updater = Updater(self.ref, self.observer, self._events, self.reporter.totals)

    def start(self) -> None:
        self._memory = self._memory.on_hold(self._context.clock())
        super().start()

    def update(self, manifest: Manifest, hold: NotReady | None, *, watched: bool) -> None:
        old, new = self._desired, desired_state(manifest, hold)
        if new == old:
            return
        self._desired, self._changed = new, True
        self._updater.reset()
        if (new.generation, new.pause, new.retry) != (old.generation, old.pause, old.retry):
            self._memory = self._memory.edited()
            self._polls.restart()
        self._call_off()

    def stored(self, status: Manifest) -> None:
        super().stored(status)
        if self._first_count.adopt(status):
            self._alarm.ring()

    async def aclose(self) -> None:
        await self._alarm.aclose()
        await self.observer.aclose()
        await super().aclose()
        self._mark(None)

    def marked_pods(self) -> Collection[str] | None:
        """Those whose marks it keeps. None if it cannot tell yet."""
        if self.reporter.last is None:
            return None
        seen = self._marking.look() if self._marking else ()
        return seen.pods if isinstance(seen, Seen) else None if seen is None else ()

    @property
    def busy(self) -> Busy | None:
        """The busy pods of the last plan."""
        return self._memory.busy

    def plan_again(self) -> None:
        """For a reading that was made outside a pass."""
        self._alarm.ring()

    async def mark_now(self) -> None:
        """Returns after a pass that has put off no mark to spare the API server."""
        self._alarm.ring()
        self._next_pass = self._next_pass or asyncio.Event()
        await self._next_pass.wait()

    async def _reconcile(self, woken_at: float, cancellation: Cancellation) -> float:
        desired, passed, self._next_pass = self._desired, self._next_pass, None
        if passed:
            self._memory = self._memory.marks_due()
        if desired.leaving:
            self._leave_at = min(self._leave_at, monotonic() + _LEAVING_S)
        try:
            due_at = await self._pass(desired, woken_at, cancellation)
        finally:
            if passed:
                passed.set()
            if monotonic() >= self._leave_at:
                self._shared.release(self.ref)
        return min(due_at, self._leave_at)

    async def _pass(
        self, desired: DesiredState, woken_at: float, cancellation: Cancellation
    ) -> float:
        observer, now = self.observer, monotonic()
        if not (scaled_object := desired.scaled_object):
            await observer.aclose()
            await self._hold(desired, desired.not_ready, None, cancellation)
            return math.inf
        poll = self._polls.begin(now, scaled_object.polling_interval_s, -math.inf)
        if observer.target and observer.target.target.key != scaled_object.target.key:
            self._first_count.forget()
        target = await observer.follow(scaled_object, poll=poll)
        if (seen := observer.look()) is None:
            return self._polls.due_at
        if not_ready := self._obstacle(desired, scaled_object, seen):
            await self._hold(desired, not_ready, seen, cancellation)
            return min(self._polls.due_at, self._updater.due_after(now))
        assert isinstance(seen, Seen)

        prompted = now >= self._recheck_at or (self._changed and self._prompts(scaled_object, seen))
        self._changed, self._alarm.size = False, len(seen.pods)
        if not desired.pause.whole:
            await self._template_check.run(scaled_object, seen.template)
        poll = await observer.open(scaled_object, seen) or poll
        await observer.readings.read(now, poll=poll, prompted=prompted and not desired.stands_aside)
        self.reporter.totals.poll_lag_s = self._polls.lag_s
        # The pods come after the queue, so that one that took work in between is seen to be busy.
        if cancellation.requested or not isinstance(seen := observer.look(), Seen):
            return -math.inf
        decided, workload = await self._act(desired, target, seen, woken_at, cancellation)
        self._reported = cancellation
        not_ready = None if desired.pause.whole else self._template_check.not_ready
        self._report(desired, decided, workload, self._updater.not_ready or not_ready)
        self._recheck_at = self._next_recheck(decided, now)
        return min(self._polls.due_at, self._recheck_at, self._triggers.due_at)

    def _prompts(self, scaled_object: ScaledObject, seen: Seen) -> bool:
        """Whether a change to the target is a reason to read the queue.

        Under an HPA it is none, unless an old reading would undo marks that may be newer.
        """
        if not scaled_object.like_keda:
            return True
        snapshot = Snapshot(
            workload=seen.workload, observations=self.observer.readings.observations
        )
        return bool(self._marking and self.busy and marks_differ(self.busy, snapshot))

    def _obstacle(
        self, desired: DesiredState, scaled_object: ScaledObject, seen: Seen | NotReady
    ) -> NotReady | None:
        if desired.not_ready or isinstance(seen, NotReady):
            return desired.not_ready or (seen if isinstance(seen, NotReady) else None)
        return None if desired.stands_aside else self.observer.autoscaler.conflict(scaled_object)

    async def _hold(
        self,
        desired: DesiredState,
        why: NotReady | None,
        seen: Seen | NotReady | None,
        cancellation: Cancellation,
    ) -> None:
        await self.observer.readings.aclose()
        self._memory = self._memory.on_hold(self._context.clock())
        self._mark(None)
        # Two HPAs on the same pods would stop each other. Any other fault leaves ours in place.
        yields = desired.not_ready or desired.pause.whole or (why and why.reason in _SHARED)
        if desired.scaled_object and yields and not self._context.dry_run:
            await self._updater.keep_hpa(desired.scaled_object, None)
        else:
            self._updater.reset()
        if desired.leaving:
            self._leave_at = -math.inf
        self._reported = cancellation
        workload = seen.workload if isinstance(seen, Seen) else None
        self._report(desired, Plan(reason=why.message if why else ""), workload, why)

    async def _act(
        self,
        desired: DesiredState,
        target: Followed,
        seen: Seen,
        woken_at: float,
        cancellation: Cancellation,
    ) -> tuple[Plan, Workload]:
        """Returns the plan, and the target as it has left it."""
        scaled_object, updater = desired.scaled_object, self._updater
        assert scaled_object
        self._first_count.see(seen.workload.replicas)
        decided, memory = self._plan(scaled_object, seen, leaving=desired.leaving)
        if self._context.dry_run:
            self._memory = memory
            self._log(decided, seen.workload)
            return decided, seen.workload
        if scaled_object.restore and not self._first_count.is_stored:
            # A restart must not take a count of jobtide's for the first.
            return decided, seen.workload
        if _scales_in(decided, seen):
            if updater.may_scale_in() and (fresh := await updater.confirm(target, seen)):
                seen = fresh
                decided, memory = self._plan(scaled_object, seen, leaving=desired.leaving)
            else:
                decided = msgspec.structs.replace(decided, replicas=None)
        if desired.stands_aside:
            decided = msgspec.structs.replace(decided, marks=(), marking=False)
        self._memory, workload = memory, seen.workload
        self._mark(None if desired.stands_aside else target)
        if cancellation.requested:
            return decided, workload
        scaled = await updater.carry_out(
            scaled_object, target, seen, decided, woken_at, cancellation
        )
        if updater.unanswered and _scales_in(decided, seen):
            self._memory = self._memory.may_be_lowered(self._context.clock() + LATEST_WRITE_S)
        if scaled and decided.replicas is not None:
            self._memory = self._memory.scaled(decided.replicas, self._context.clock())
            workload = msgspec.structs.replace(workload, replicas=decided.replicas)
        if desired.leaving and workload.replicas == self._first_count.value and not updater.failing:
            self._leave_at = -math.inf
        return decided, workload

    def _plan(
        self, scaled_object: ScaledObject, seen: Seen, *, leaving: bool
    ) -> tuple[Plan, Memory]:
        readings = self.observer.readings
        snapshot = Snapshot(
            workload=seen.workload,
            observations=readings.observations,
            failures=readings.failures.counts,
            restore_to=self._first_count.value if leaving else None,
        )
        return plan(scaled_object, snapshot, self._memory, self._context.clock())

    def _mark(self, target: Followed | None) -> None:
        before, self._marking = self._marking, target
        if before and before is not target:
            self._shared.sweep(self.ref.namespace)

    def _log(self, decided: Plan, workload: Workload) -> None:
        """Nothing comes of a dry run, so each plan repeats the last: only news is logged."""
        last = self.reporter.last
        if decided.goal not in (None, workload.replicas, last and last.plan.goal):
            counts = {"replicas": workload.replicas, "to": decided.goal}
            log.info("would scale", **self.ref.log_fields, **counts, why=decided.reason)

    def _next_recheck(self, decided: Plan, began_at: float) -> float:
        now, at = monotonic(), self._updater.due_after(began_at)
        failures = self.observer.readings.failures
        if (planned := soonest(-math.inf, decided.recheck_at, failures.due_at)) is not None:
            at = min(at, now + planned - self._context.clock())
        return after_a_pause(at, now)

    def _report(
        self,
        desired: DesiredState,
        decided: Plan,
        workload: Workload | None,
        not_ready: NotReady | None,
    ) -> None:
        now, first = self._context.clock(), self._first_count.value
        news = self.reporter.record(desired, decided, workload, first, not_ready, now)
        if news or self.status.put_off:
            self.status.changed()

    def _failed(self, why: NotReady) -> None:
        self._memory = self._memory.on_hold(self._context.clock())
        self._reported = self._cancellation
        self._report(self._desired, Plan(reason=why.message), None, why)

    def status_after(self, before: Manifest) -> Manifest | None:
        report = self.reporter.report() if self._report_is_current else None
        return status_of(report, before, self._context.clock()) if report else None

    def status_wavers(self, before: Manifest, after: Manifest) -> bool:
        return wavers(before, after)

    def _events_between(self, before: Manifest, after: Manifest) -> Iterator[Event]:
        scaled_object = self._desired.scaled_object
        return events_between(before, after, scaled_object.notes if scaled_object else ())

    def status_written(self, before: Manifest, after: Manifest) -> None:
        super().status_written(before, after)
        if self._first_count.written(after):
            self._alarm.ring()

    def _on_target(self) -> None:
        self._changed = True
        self._alarm.ring()


def _scales_in(decided: Plan, seen: Seen) -> bool:
    return decided.replicas is not None and decided.replicas < seen.workload.replicas


def _stored_activity(manifest: Manifest, now: float) -> Activity:
    status = manifest.get("status") or {}
    return Activity(
        created_at=seconds_of(manifest["metadata"].get("creationTimestamp")) or now,
        began_at=now,
        last_active_at=seconds_of(status.get("lastActiveTime")),
        working=stated(status).get("Active", ("",))[0] == "True",
    )
