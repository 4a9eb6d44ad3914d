"""A snapshot and the time in, a plan out."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner import canary, canary_jobs, overview, silence, windows, withdrawal
from jobtide.scaledjob.planner.cache import CachedPlan, reusable_for_s
from jobtide.scaledjob.planner.decision import Plan, earliest
from jobtide.scaledjob.planner.held_ttl import with_ttls_restored
from jobtide.scaledjob.planner.holders import busy_jobs
from jobtide.scaledjob.planner.idle import quiet_time
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.lifecycle import changes_to_jobs
from jobtide.scaledjob.planner.memory import Memory
from jobtide.scaledjob.planner.rollout import Rollout
from jobtide.scaledjob.planner.sizing import size
from jobtide.scaledjob.planner.slots import track_slots
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.scaledjob.planner.stuck import oldest_unstarted


def plan(
    scaled_job: ScaledJob, snapshot: Snapshot, memory: Memory, now: float
) -> tuple[Plan, Memory]:
    last = memory.cached if memory.cached and memory.cached.is_of(scaled_job, snapshot) else None
    if last and last.holds(now):
        return last.plan, memory
    once = windows.advance(scaled_job, snapshot, now) if scaled_job.once_per_window else None
    decided, memory = _plan(scaled_job, snapshot, memory, now, once)
    if once:
        decided = windows.applied(decided, once, scaled_job, snapshot, now)
    decided = with_ttls_restored(decided, snapshot.jobs)
    tallies = memory.progress.tallies
    settled = tallies is None or tallies.settled
    for_s = reusable_for_s(decided, memory.exact_strategy, memory.back_off, memory.suspicion)
    if settled and for_s:
        for_s = for_s if last and last.plan == decided else 0
        memory = replace(memory, cached=CachedPlan(scaled_job, snapshot, decided, now, for_s))
    return decided, memory


def plan_on_hold(
    scaled_job: ScaledJob | None, jobs: Sequence[Job], rollout: Rollout, reason: str
) -> Plan:
    """For a ScaledJob that is invalid or held back: no Job is created or deleted."""
    in_use = [job for job in jobs if job.holds_slot]
    marks = tuple(rollout.marks_while_held(scaled_job, in_use)) if scaled_job else ()
    return replace(overview.of_jobs(in_use), reason=reason, annotate=marks)


def sample_trigger(scaled_job: ScaledJob) -> str:
    """A trigger that a plan could name for a Job; empty if plans name none."""
    named = scaled_job.scaling.strategy == "exact" or scaled_job.once_per_window
    return scaled_job.triggers[0].label if named and scaled_job.triggers else ""


def _plan(
    scaled_job: ScaledJob,
    snapshot: Snapshot,
    memory: Memory,
    now: float,
    once: windows.Windows | None,
) -> tuple[Plan, Memory]:
    is_exact = scaled_job.scaling.strategy == "exact" and not once
    observations = [o for o in snapshot.observations if not (is_exact and o.needs_includes_held)]
    lag_s = max([0, *[e.stale_s for e in observations]])
    occupancy = track_slots(snapshot, memory.occupancy, lag_s)
    in_use = list(occupancy.in_use.values())
    progress = canary.advance(memory.progress, scaled_job, snapshot, occupancy, observations, now)
    seen = overview.of_snapshot(scaled_job, snapshot, observations, in_use, progress)
    if scaled_job.paused:
        marks = tuple(snapshot.rollout.marks_while_held(scaled_job, in_use))
        decided = replace(seen, reason="paused", annotate=marks)
        return decided, replace(memory.on_hold(), occupancy=occupancy, progress=progress)

    sized, after = size(
        scaled_job, snapshot, observations, occupancy, progress.canary, once, memory, now
    )
    create, findings = sized.create, sized.findings
    quiet = quiet_time(memory.quiet, scaled_job, observations, now)
    if quiet and create:
        create = replace(create, checkpoint=quiet.checkpoint)

    served = canary_jobs.served_revision(progress, scaled_job, in_use, len(create))
    changes = changes_to_jobs(scaled_job, snapshot, in_use, now, served=served, quiet=quiet)
    if progress.canary:
        changes.delete = canary_jobs.deletions(changes.delete, progress, scaled_job)
    leaving = {each.job.uid for each in changes.delete}
    staying = [job for job in in_use if job.uid not in leaving]
    surplus = withdrawal.advance(
        memory.surplus, scaled_job, snapshot, observations, staying, after.exact_strategy, now
    )
    changes.withdraw(surplus)

    rechecks = seen, sized.demand, sized.throttle, changes
    decided = replace(
        seen,
        create=canary_jobs.with_templates(create, progress, scaled_job),
        delete=tuple(changes.delete),
        annotate=silence.with_marks(changes.annotate, changes.delete, in_use, findings.account),
        decides=sized.decides,
        spends_poll=sized.spends_poll,
        wanted=sized.demand.jobs,
        reason=sized.demand.reason,
        limit=sized.limit,
        backoff=sized.throttle.reason,
        pool_wanted=sized.pool_wanted,
        stuck=seen.stuck + silence.silent_jobs(findings.account),
        busy=busy_jobs(findings.observations, in_use, findings.named),
        unproven=silence.oldest_unproven(
            scaled_job.scaling, findings.observations, in_use, findings.account, now
        ),
        unstarted=oldest_unstarted(in_use),
        maybe_idle=changes.maybe_idle,
        rollout_due=changes.rollout_due,
        warnings=sized.warnings,
        recheck_at=earliest(*[each.recheck_at for each in rechecks]),
    )
    quiet = quiet if in_use or create else None
    return decided, replace(
        after, occupancy=occupancy, progress=progress, quiet=quiet, surplus=surplus
    )
