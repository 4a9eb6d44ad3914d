"""How many Jobs to create: what the strategy asks for, less what each limit holds back."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.manifests.problems import Problem
from jobtide.scaledjob.planner import backoff, contradictions, exact, keda
from jobtide.scaledjob.planner.decision import NO_CREATES, Canary, Creates, Demand, Limit
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.memory import Memory
from jobtide.scaledjob.planner.slots import Occupancy
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.scaledjob.planner.windows import Windows
from jobtide.triggers.observation import Observation

_NO_FINDINGS = exact.Findings()


class Size(msgspec.Struct, frozen=True, kw_only=True):
    create: Creates
    demand: Demand
    limit: Limit | None
    decides: bool
    spends_poll: bool
    pool_wanted: int
    throttle: backoff.Throttle
    findings: exact.Findings
    warnings: tuple[Problem, ...]


def size(
    scaled_job: ScaledJob,
    snapshot: Snapshot,
    observations: Sequence[Observation],
    occupancy: Occupancy,
    canary: Canary | None,
    once: Windows | None,
    memory: Memory,
    now: float,
) -> tuple[Size, Memory]:
    """The memory that is returned holds only what this module hands on."""
    scaling, in_use = scaled_job.scaling, list(occupancy.in_use.values())
    is_exact = scaling.strategy == "exact" and not once
    by_poll = not is_exact and not once
    polling = snapshot.poll or memory.deferred > 0
    acting = polling or not by_poll

    exact_memory, findings, suspicion = exact.ExactMemory(), _NO_FINDINGS, memory.suspicion
    warnings: tuple[Problem, ...] = ()
    if is_exact:
        demand, findings, exact_memory = _exactly(
            scaled_job, snapshot, observations, occupancy, canary, memory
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

    capped = by_poll and keda.is_capped(scaling, observations)
    count, limit = _within_maximum(scaled_job, in_use, demand.jobs, findings.limit, capped=capped)
    if by_poll and polling and not snapshot.poll:
        count = min(count, memory.deferred)
    if count and not snapshot.may_create and not canary:
        count, limit = 0, Limit("Template", "the server has not accepted jobTargetRef")
    pool, pool_wanted = snapshot.pool, 0
    if pool and count > pool.room:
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
            revision=canary.proven if canary else scaled_job.revision,
            poll=polling,
            acting=acting,
        )
    if not acting:
        count, pool_wanted, (demand, limit) = 0, 0, memory.last_poll
    elif throttle.jobs < count:
        count, pool_wanted, limit = throttle.jobs, 0, Limit("Backoff", throttle.reason)
    deferred = pool_wanted if snapshot.poll else min(pool_wanted, max(memory.deferred - count, 0))

    create = once.creates(count) if once else Creates(count) if count else NO_CREATES
    if is_exact and count:
        create = exact.share_among_triggers(count, scaling, in_use, findings)
    return Size(
        create=create,
        demand=demand,
        limit=Limit("PoolUnavailable", pool.unavailable) if pool and pool.unavailable else limit,
        decides=acting,
        spends_poll=bool(count) and by_poll and snapshot.poll,
        pool_wanted=pool_wanted,
        throttle=throttle,
        findings=findings,
        warnings=warnings,
    ), Memory(
        exact_strategy=exact_memory,
        back_off=back_off,
        suspicion=suspicion,
        last_poll=(demand, limit),
        deferred=deferred,
        retry=scaled_job.retry,
    )


def _exactly(
    scaled_job: ScaledJob,
    snapshot: Snapshot,
    observations: Sequence[Observation],
    occupancy: Occupancy,
    canary: Canary | None,
    memory: Memory,
) -> tuple[Demand, exact.Findings, exact.ExactMemory]:
    before = memory.exact_strategy
    if memory.retry != scaled_job.retry:
        before = before.retried()
    # Boots and probes are those of the template that is being tried.
    if canary and canary.phase == "Failed":
        scaled_job = replace(scaled_job, revision=canary.proven)
    return exact.demand(scaled_job, observations, occupancy, snapshot, before)


def _within_maximum(
    scaled_job: ScaledJob, in_use: Sequence[Job], wanted: int, limit: Limit | None, *, capped: bool
) -> tuple[int, Limit | None]:
    """A formula that is `capped` has already hidden what the maximum holds back."""
    most = scaled_job.scaling.max_replicas
    room = max(most - len(in_use), 0)
    if wanted > room or capped:
        message = f"more Jobs are wanted than the {most} that maxReplicaCount allows"
        limit = Limit("MaxReplicaCount", message)
    return min(wanted, room), limit
