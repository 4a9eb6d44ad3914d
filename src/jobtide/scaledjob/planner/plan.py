"""A snapshot and the time in, a plan out."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.manifests.problems import Problem
from jobtide.scaledjob.planner import backoff, contradictions, exact, keda, silence
from jobtide.scaledjob.planner.census import Census, count_slots, take_census
from jobtide.scaledjob.planner.creates import Creates
from jobtide.scaledjob.planner.decision import Demand, Limit, Plan, earliest
from jobtide.scaledjob.planner.evidence import evidence_of, needs_includes_held, within
from jobtide.scaledjob.planner.holders import busy_jobs
from jobtide.scaledjob.planner.ledger import unread
from jobtide.scaledjob.planner.quiet import Quiet, inputs_of, is_quiet
from jobtide.scaledjob.planner.snapshot import Job, Snapshot, Stuck
from jobtide.scaledjob.planner.stuck import oldest_unstarted, stuck_reason
from jobtide.scaledjob.planner.upkeep import upkeep


class Memory(msgspec.Struct, frozen=True, kw_only=True):
    """What one pass hands to the next. Losing it, as in a restart, breaks no promise."""

    census: Census | None = None
    exact_strategy: exact.ExactMemory = msgspec.field(default_factory=exact.ExactMemory)
    back_off: backoff.Backoff = msgspec.field(default_factory=backoff.Backoff)
    suspicion: contradictions.Suspicion = msgspec.field(default_factory=contradictions.Suspicion)
    quiet: Quiet | None = None

    def on_hold(self) -> Memory:
        """What is still true after a while with no readings: the claims, and their graces."""
        return Memory(exact_strategy=exact.ExactMemory(ledger=unread(self.exact_strategy.ledger)))


def plan(
    scaled_job: ScaledJob, snapshot: Snapshot, memory: Memory, now: float
) -> tuple[Plan, Memory]:
    inputs = inputs_of(scaled_job, snapshot)
    last = memory.quiet if memory.quiet and memory.quiet.inputs == inputs else None
    if last and last.holds(now):
        return last.plan, memory
    decided, memory = _plan(scaled_job, snapshot, memory, now)
    if is_quiet(decided, memory.exact_strategy, memory.back_off):
        repeated = last is not None and last.plan == decided
        memory = replace(memory, quiet=Quiet(inputs, decided, now, repeated))
    return decided, memory


def _plan(
    scaled_job: ScaledJob, snapshot: Snapshot, memory: Memory, now: float
) -> tuple[Plan, Memory]:
    scaling = scaled_job.scaling
    is_exact = scaling.strategy == "exact"
    acting = is_exact or snapshot.poll
    readings, evidence = [], []
    for spec, seen in zip(scaled_job.triggers, snapshot.observations, strict=False):
        if seen.reading and not (is_exact and needs_includes_held(spec, seen.reading)):
            readings.append(seen.reading)
            evidence.append(evidence_of(spec, seen, seen.reading))
    all_read = len(readings) == len(scaled_job.triggers)

    census = take_census(snapshot, memory.census, max([0, *[e.stale_s for e in evidence]]))
    in_use = list(census.holders.values())
    if scaled_job.paused:
        return at_rest(in_use, "paused"), replace(memory.on_hold(), census=census)
    slots = count_slots(in_use)

    exact_memory, findings, suspicion = exact.ExactMemory(), exact.Findings(), memory.suspicion
    warnings: tuple[Problem, ...] = ()
    if is_exact:
        demand, findings, exact_memory = exact.demand(
            scaled_job, evidence, census, snapshot, memory.exact_strategy
        )
        warnings, suspicion = contradictions.review(
            scaled_job, evidence, findings.account, in_use, suspicion, now
        )
    elif acting or memory.back_off.in_force or (scaling.backoff and census.finished):
        demand = keda.demand(scaling, readings, in_use)
    else:
        demand = Demand(0, "")

    room = max(scaling.max_replicas - slots.total, 0)
    count = min(demand.jobs, room)
    limit = findings.limit
    if demand.jobs > room or (not is_exact and keda.is_capped(scaling, readings)):
        limit = Limit(
            "MaxReplicaCount",
            f"more Jobs are wanted than the {scaling.max_replicas} that maxReplicaCount allows",
        )
    if count and not snapshot.may_create:
        count, limit = 0, Limit("Template", "the server has not accepted jobTargetRef")

    allowance, back_off = backoff.Allowance(count), backoff.Backoff()
    if scaling.backoff:
        allowance, back_off = backoff.advance(
            memory.back_off,
            scaled_job,
            findings.evidence if is_exact else evidence,
            in_use,
            census.finished,
            count,
            now,
            poll=snapshot.poll,
            acting=acting,
        )
    if not acting:
        count, demand = 0, Demand(0, f"{scaling.strategy} acts only once per pollingInterval")
    elif allowance.jobs < count:
        count, limit = allowance.jobs, Limit("Backoff", allowance.reason)

    chores = upkeep(scaled_job, snapshot, in_use, now)
    active = scaling.min_replicas > 0 or any(e.active for e in evidence)
    backlog = sum(e.count if e.waiting is None else e.waiting for e in evidence)
    create = Creates(count)
    if is_exact and count:
        create = exact.askers(count, scaling, in_use, findings)
    decided = Plan(
        create=create,
        delete=tuple(chores.delete),
        annotate=silence.with_marks(chores.annotate, chores.delete, in_use, findings.account),
        wanted=demand.jobs,
        reason=demand.reason,
        limit=limit,
        backoff=allowance.reason,
        slots=slots,
        active=active if active or all_read else None,
        backlog=within(backlog, sys.float_info.max) if backlog or all_read else None,
        stuck=_stuck(in_use) + silence.silent_jobs(findings.account),
        doubt=_doubt(in_use),
        busy=busy_jobs(findings.evidence, in_use, findings.named),
        unproven=silence.oldest_unproven(scaling, findings.evidence, in_use, findings.account, now),
        unstarted=oldest_unstarted(in_use),
        rollout_due=chores.rollout_due,
        warnings=warnings,
        recheck_at=earliest(demand.recheck_at, allowance.recheck_at, chores.recheck_at),
    )
    return decided, Memory(
        census=census,
        exact_strategy=exact_memory,
        back_off=back_off,
        suspicion=suspicion,
    )


def at_rest(holders: Sequence[Job], reason: str) -> Plan:
    """For a ScaledJob that is not being scaled: nothing to do, and what its Jobs are up to."""
    slots = count_slots(holders)
    return Plan(reason=reason, slots=slots, stuck=_stuck(holders), doubt=_doubt(holders))


def _doubt(holders: Sequence[Job]) -> str:
    return min([job.doubt for job in holders if job.doubt], default="")


def _stuck(holders: Sequence[Job]) -> tuple[tuple[str, Stuck], ...]:
    return tuple([(job.name, why) for job in holders if (why := stuck_reason(job))])
