"""Run one workload under each strategy, and measure the outcome."""

from __future__ import annotations

import bisect
import math

import msgspec
from msgspec.structs import replace

from jobtide.api.groups import Strategy
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.decision import Plan
from jobtide.tools.simulate.queue import Evidence
from jobtide.tools.simulate.scaledjob.scenario import Scenario, gauge_for
from jobtide.tools.simulate.scaledjob.simulation import Simulation
from jobtide.tools.simulate.traffic import Timeline

_STRATEGIES: tuple[Strategy, ...] = ("exact", "default", "accurate", "eager", "custom")

# With no fraction, `custom` would ignore running Jobs altogether.
_CUSTOM_FRACTION = 0.5
# Longer than the longest backoff, so that a run is given up only when it is going nowhere.
_STALL_S = 600


class Outcome(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    strategy: Strategy
    jobs: int
    jobs_per_message: float
    wait_p50_seconds: float | None
    wait_p95_seconds: float | None
    wait_max_seconds: float | None
    """From a message's arrival until a worker first takes it. None if none ever does."""
    stranded: int
    """Messages that waited longer than `Scenario.expected_wait_s` while a slot was free."""
    unfinished: int
    """Messages that were lost with a failed worker, or never done."""
    idle_pod_seconds: float
    """The time that pods ran with no message, booting included."""
    peak_jobs: int
    reached_maximum: bool


class Run(msgspec.Struct, frozen=True):
    outcome: Outcome
    timeline: Timeline


def compare(scenario: Scenario, evidence: Evidence | None) -> list[Run]:
    """`evidence` overrides what the trigger would report. Raises SpecError."""
    runs = []
    for strategy in _STRATEGIES:
        scaled_job = _with_strategy(scenario.scaled_job, strategy)
        gauge = replace(scenario.gauge, includes_held=gauge_for(scaled_job, evidence).includes_held)
        # The gauge carries both settings.
        spec = replace(scaled_job.triggers[0], includes_held=None, stale_s=None)
        scaled_job = replace(scaled_job, triggers=(spec,))
        runs.append(_run(replace(scenario, scaled_job=scaled_job, gauge=gauge)))
    return runs


def _with_strategy(scaled_job: ScaledJob, strategy: Strategy) -> ScaledJob:
    """As written if that is its strategy; otherwise with that strategy's defaults."""
    scaling = scaled_job.scaling
    if strategy != scaling.strategy:
        scaling = replace(
            scaling,
            strategy=strategy,
            backoff=strategy == "exact",
            running_fraction=scaling.running_fraction or _CUSTOM_FRACTION,
        )
    return replace(scaled_job, scaling=scaling, paused=False, keep_succeeded=0, keep_failed=0)


def _run(scenario: Scenario) -> Run:
    workers, arrivals = scenario.workers, scenario.arrivals
    simulation = Simulation(scenario.scaled_job, [scenario.gauge], workers, scenario.seed)
    clock, cluster, queue = simulation.clock, simulation.cluster, simulation.queues[0]
    scaling = scenario.scaled_job.scaling
    timeline = simulation.record(lambda: cluster.unfinished)
    full_at = [-math.inf]

    def planned(plan: Plan) -> None:
        if plan.slots.total + len(plan.create) >= scaling.max_replicas:
            full_at.append(clock.now)

    simulation.operator.planned = planned
    simulation.send(arrivals)
    expected_wait_s = scenario.expected_wait_s
    stall_s = _STALL_S + expected_wait_s + scaling.startup_grace_s + workers.work_s[1]
    simulation.run_out(lambda: cluster.unfinished <= len(queue.blocked), stall_s)

    def stranded(arrived_at: float, until: float) -> bool:
        last_full_at = full_at[bisect.bisect_right(full_at, until) - 1]
        return until - max(arrived_at, last_full_at) > expected_wait_s

    takes = [
        (m.arrived_at, math.inf if m.taken_at is None else m.taken_at) for m in simulation.messages
    ]
    median, high, longest = simulation.wait_percentiles()
    outcome = Outcome(
        strategy=scaling.strategy,
        jobs=cluster.created,
        jobs_per_message=round(cluster.created / len(arrivals), 3),
        wait_p50_seconds=median,
        wait_p95_seconds=high,
        wait_max_seconds=longest,
        stranded=sum(stranded(at, min(taken_at, clock.now)) for at, taken_at in takes),
        unfinished=len(arrivals) - simulation.done,
        idle_pod_seconds=round(cluster.running.seconds() - simulation.working.seconds(), 1),
        peak_jobs=cluster.peak,
        reached_maximum=len(full_at) > 1,
    )
    return Run(outcome, timeline)
