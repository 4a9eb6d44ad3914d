"""A snapshot and the time in, a plan out."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.manifests.problems import Problem
from jobtide.scaledjob.planner import (
    backoff,
    canary,
    contradictions,
    exact,
    keda,
    silence,
    windows,
    withdrawal,
)
from jobtide.scaledjob.planner.arithmetic import within
from jobtide.scaledjob.planner.cache import CachedPlan, inputs_of, is_reusable
from jobtide.scaledjob.planner.capacity import waiting_for_capacity
from jobtide.scaledjob.planner.decision import Creates, Demand, Limit, Plan, earliest
from jobtide.scaledjob.planner.holders import busy_jobs
from jobtide.scaledjob.planner.idle import Quiet, quiet_time
from jobtide.scaledjob.planner.jobs import Job, Stuck
from jobtide.scaledjob.planner.ledger import unread
from jobtide.scaledjob.planner.lifecycle import Changes, changes_to_jobs
from jobtide.scaledjob.planner.record import Record
from jobtide.scaledjob.planner.rollout import Rollout
from jobtide.scaledjob.planner.slots import Occupancy, count_slots, track_slots
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.scaledjob.planner.stuck import oldest_unstarted, stuck_reason
from jobtide.triggers.observation import Observation


class Memory(msgspec.Struct, frozen=True, kw_only=True):
    """What one pass hands to the next. Losing it, as in a restart, breaks no promise."""

    occupancy: Occupancy | None = None
    exact_strategy: exact.ExactMemory = msgspec.field(default_factory=exact.ExactMemory)
    back_off: backoff.Backoff = msgspec.field(default_factory=backoff.Backoff)
    suspicion: contradictions.Suspicion = msgspec.field(default_factory=contradictions.Suspicion)
    last_poll: tuple[Demand, Limit | None, int] = (Demand(0, ""), None, 0)
    """What one of KEDA's strategies last decided, which stands until its next poll."""
    progress: canary.Progress = canary.NO_CANARY
    quiet: Quiet | None = None
    surplus: withdrawal.Surplus = withdrawal.NO_SURPLUS
    retry: str = ""
    cached: CachedPlan | None = None

    def on_hold(self) -> Memory:
        """What is still true after a while with no readings: the claims, and their graces."""
        return Memory(exact_strategy=exact.ExactMemory(ledger=unread(self.exact_strategy.ledger)))


def plan(
    scaled_job: ScaledJob, snapshot: Snapshot, memory: Memory, now: float
) -> tuple[Plan, Memory]:
    inputs = inputs_of(scaled_job, snapshot)
    last = memory.cached if memory.cached and memory.cached.inputs == inputs else None
    if last and last.holds(now):
        return last.plan, memory
    once = windows.advance(scaled_job, snapshot, now) if scaled_job.once_per_window else None
    decided, memory = _plan(scaled_job, snapshot, memory, now, once)
    if once:
        decided = windows.applied(decided, once, scaled_job, snapshot, now)
    decided = windows.with_ttls_restored(decided, snapshot.jobs)
    tallies = memory.progress.tallies
    settled = tallies is None or tallies.settled
    if settled and is_reusable(decided, memory.exact_strategy, memory.back_off):
        repeated = last is not None and last.plan == decided
        memory = replace(memory, cached=CachedPlan(inputs, decided, now, repeated))
    return decided, memory


def _plan(
    scaled_job: ScaledJob,
    snapshot: Snapshot,
    memory: Memory,
    now: float,
    once: windows.Windows | None,
) -> tuple[Plan, Memory]:
    scaling = scaled_job.scaling
    is_exact = scaling.strategy == "exact" and not once
    by_poll = not is_exact and not once
    acting = snapshot.poll or not by_poll
    observations = [o for o in snapshot.observations if not (is_exact and o.needs_includes_held)]

    occupancy = track_slots(
        snapshot, memory.occupancy, max([0, *[e.stale_s for e in observations]])
    )
    in_use = list(occupancy.in_use.values())
    progress = canary.advance(memory.progress, scaled_job, snapshot, occupancy, observations, now)
    record = replace(snapshot.record, proven=progress.proven, trial=progress.trial)
    seen = _observed(scaled_job, snapshot, observations, in_use, progress, record)
    if scaled_job.paused:
        marks = tuple(snapshot.rollout.marks_while_held(scaled_job, in_use))
        decided = replace(seen, reason="paused", annotate=marks, recheck_at=progress.recheck_at)
        return decided, replace(memory.on_hold(), occupancy=occupancy, progress=progress)

    slots = seen.slots
    served = progress.canary.proven if progress.canary else scaled_job.revision
    if memory.retry != scaled_job.retry:
        memory = replace(memory, exact_strategy=memory.exact_strategy.retried())

    exact_memory, findings, suspicion = exact.ExactMemory(), exact.Findings(), memory.suspicion
    warnings: tuple[Problem, ...] = ()
    if is_exact:
        # Boots and probes are those of the template that is being tried.
        given_up = progress.canary and progress.canary.phase == "Failed"
        tried = replace(scaled_job, revision=served) if given_up else scaled_job
        demand, findings, exact_memory = exact.demand(
            tried, observations, occupancy, snapshot, memory.exact_strategy
        )
        warnings, suspicion = contradictions.review(
            scaled_job, observations, findings.account, in_use, suspicion, now
        )
    elif once:
        demand, findings = once.demand, exact.Findings(limit=once.limit)
    elif acting or memory.back_off.in_force or (scaling.backoff and occupancy.finished):
        demand = keda.demand(scaling, observations, in_use)
    else:
        demand = Demand(0, "")

    room = max(scaling.max_replicas - slots.total, 0)
    count = min(demand.jobs, room)
    limit = findings.limit
    if demand.jobs > room or (by_poll and keda.is_capped(scaling, observations)):
        limit = Limit(
            "MaxReplicaCount",
            f"more Jobs are wanted than the {scaling.max_replicas} that maxReplicaCount allows",
        )
    if count and not snapshot.may_create and not progress.canary:
        count, limit = 0, Limit("Template", "the server has not accepted jobTargetRef")
    pool, pool_wanted = snapshot.pool, 0
    if pool and pool.unavailable:
        count, limit = 0, Limit("PoolUnavailable", pool.unavailable)
    elif pool and count > pool.room:
        full = f"more Jobs are wanted than JobPool {pool.pool} has slots for"
        count, pool_wanted, limit = pool.room, count - pool.room, Limit("PoolFull", full)

    throttle, back_off = backoff.Throttle(count), backoff.Backoff()
    # A window bounds its own failures, and a backoff could outlast it.
    if scaling.backoff and not once:
        throttle, back_off = backoff.advance(
            memory.back_off,
            scaled_job,
            findings.observations if is_exact else observations,
            in_use,
            occupancy.finished,
            count,
            now,
            revision=served,
            poll=snapshot.poll,
            acting=acting,
        )
    if not acting:
        count, (demand, limit, pool_wanted) = 0, memory.last_poll
    elif throttle.jobs < count:
        count, limit = throttle.jobs, Limit("Backoff", throttle.reason)

    quiet = quiet_time(memory.quiet, scaled_job, observations, now)
    changes = _changes(scaled_job, snapshot, in_use, progress, count, quiet, now)
    surplus = withdrawal.advance(
        memory.surplus, scaled_job, snapshot, observations, in_use, exact_memory, now
    )
    changes.withdraw(surplus)
    create = once.creates(count) if once else Creates(count)
    if is_exact and count:
        create = exact.share_among_triggers(count, scaling, in_use, findings)
    if quiet and count:
        create = replace(create, checkpoint=quiet.checkpoint)
    decided = replace(
        seen,
        create=canary.with_templates(create, progress, scaled_job, snapshot),
        delete=tuple(changes.delete),
        annotate=silence.with_marks(changes.annotate, changes.delete, in_use, findings.account),
        decides=acting,
        spends_poll=bool(count) and by_poll,
        wanted=demand.jobs,
        reason=demand.reason,
        limit=limit,
        backoff=throttle.reason,
        pool_wanted=pool_wanted,
        stuck=seen.stuck + silence.silent_jobs(findings.account),
        busy=busy_jobs(findings.observations, in_use, findings.named),
        unproven=silence.oldest_unproven(
            scaling, findings.observations, in_use, findings.account, now
        ),
        unstarted=oldest_unstarted(in_use),
        maybe_idle=changes.maybe_idle,
        rollout_due=changes.rollout_due,
        warnings=warnings,
        recheck_at=earliest(*[each.recheck_at for each in (demand, throttle, changes, progress)]),
    )
    return decided, Memory(
        occupancy=occupancy,
        exact_strategy=exact_memory,
        back_off=back_off,
        suspicion=suspicion,
        last_poll=(demand, limit, pool_wanted),
        progress=progress,
        quiet=quiet if in_use or count else None,
        surplus=surplus,
        retry=scaled_job.retry,
    )


def _observed(
    scaled_job: ScaledJob,
    snapshot: Snapshot,
    observations: Sequence[Observation],
    in_use: Sequence[Job],
    progress: canary.Progress,
    record: Record,
) -> Plan:
    """The part of a plan that only tells how things stand, which a pause does not stop."""
    all_read = len(observations) == len(scaled_job.triggers)
    has_work = any(e.has_work for e in observations)
    active = has_work or (scaled_job.scaling.min_replicas > 0 and not scaled_job.paused)
    backlog = sum(e.count if e.waiting is None else e.waiting for e in observations)
    return replace(
        _at_rest(in_use, ""),
        record=None if record == snapshot.record else record,
        active=active if active or all_read else None,
        only_spares=active and not has_work,
        backlog=within(backlog, sys.float_info.max) if backlog or all_read else None,
        canary=progress.canary,
        pool=snapshot.pool,
    )


def _changes(
    scaled_job: ScaledJob,
    snapshot: Snapshot,
    in_use: Sequence[Job],
    progress: canary.Progress,
    count: int,
    quiet: Quiet | None,
    now: float,
) -> Changes:
    if not progress.canary:
        return changes_to_jobs(scaled_job, snapshot, in_use, now, served="", quiet=quiet)
    proven = progress.canary.proven
    making_way = not count and canary.needs_way(progress, scaled_job, in_use)
    changes = changes_to_jobs(
        scaled_job, snapshot, in_use, now, served="" if making_way else proven, quiet=quiet
    )
    failed = canary.deletions(progress, scaled_job)
    changes.delete = canary.one_at_a_time([*failed, *changes.delete], proven, making_way)
    return changes


def plan_on_hold(
    scaled_job: ScaledJob | None, jobs: Sequence[Job], rollout: Rollout, reason: str
) -> Plan:
    """For a ScaledJob that is invalid or held back: no Job is created or deleted."""
    in_use = [job for job in jobs if job.holds_slot]
    marks = tuple(rollout.marks_while_held(scaled_job, in_use)) if scaled_job else ()
    return replace(_at_rest(in_use, reason), annotate=marks)


def sample_trigger(scaled_job: ScaledJob) -> str:
    """A trigger that a plan could name for a Job; empty if plans name none."""
    named = scaled_job.scaling.strategy == "exact" or scaled_job.once_per_window
    return scaled_job.triggers[0].label if named and scaled_job.triggers else ""


def _at_rest(in_use: Sequence[Job], reason: str) -> Plan:
    slots, error = count_slots(in_use), _lookup_error(in_use)
    stuck, waiting = _stuck(in_use), waiting_for_capacity(in_use)
    return Plan(reason=reason, slots=slots, stuck=stuck, waiting=waiting, lookup_error=error)


def _lookup_error(in_use: Sequence[Job]) -> str:
    return min([job.lookup_error for job in in_use if job.lookup_error], default="")


def _stuck(in_use: Sequence[Job]) -> tuple[tuple[str, Stuck], ...]:
    return tuple([(job.name, why) for job in in_use if (why := stuck_reason(job))])
