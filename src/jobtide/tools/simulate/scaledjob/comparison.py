"""Run one workload under each strategy, and measure the outcome."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.groups import Strategy
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.decision import Plan
from jobtide.scaledjob.usage import spec_under
from jobtide.tools.simulate.gauges import gauge_of
from jobtide.tools.simulate.queue import Evidence, Gauge
from jobtide.tools.simulate.scenario import Scenario
from jobtide.tools.simulate.simulation import Simulation

_STRATEGIES: tuple[Strategy, ...] = ("exact", "default", "accurate", "eager", "custom")

# With no fraction, `custom` would ignore running Jobs altogether.
_CUSTOM_FRACTION = 0.5
# Longer than the longest backoff, so that a run is given up only when it is going nowhere.
_STALL_S = 600
# A backlog that the maximum would take years to clear is reported as unfinished instead.
_LONGEST_DRAIN_S = 86_400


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
    timeline: list[tuple[float, int, int]]
    """Each change: the time, the waiting messages and the unfinished Jobs."""


def gauge_for(scaled_job: ScaledJob, evidence: Evidence | None) -> Gauge:
    """What the first trigger reports, which may depend on the strategy. Raises SpecError."""
    return gauge_of(spec_under(scaled_job.triggers[0], scaled_job.scaling), evidence)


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
    timeline = [(0.0, 0, 0)]
    full_at = [-math.inf]

    def sample() -> None:
        state = len(queue.waiting), cluster.unfinished
        if state != timeline[-1][1:]:
            timeline.append((clock.now, *state))

    def planned(plan: Plan) -> None:
        if plan.slots.total + len(plan.create) >= scaling.max_replicas:
            full_at.append(clock.now)

    clock.on_event, simulation.operator.planned = sample, planned
    simulation.send(arrivals)
    clock.run_until(arrivals[-1])
    expected_wait_s = scenario.expected_wait_s
    stall_s = _STALL_S + expected_wait_s + scaling.startup_grace_s + workers.work_s[1]
    settled, settled_at = 0, clock.now
    give_up_at = clock.now + _LONGEST_DRAIN_S + workers.work_s[1]
    while clock.now < min(settled_at + stall_s, give_up_at):
        if settled < simulation.done + simulation.lost:
            settled, settled_at = simulation.done + simulation.lost, clock.now
        if settled == len(arrivals) and cluster.unfinished <= len(queue.blocked):
            break
        clock.run_until(clock.now + max(1, workers.work_s[0] / 100))

    def stranded(arrived_at: float, until: float) -> bool:
        last_full_at = full_at[bisect.bisect_right(full_at, until) - 1]
        return until - max(arrived_at, last_full_at) > expected_wait_s

    takes = [
        (m.arrived_at, math.inf if m.taken_at is None else m.taken_at) for m in simulation.messages
    ]
    waits = sorted(taken_at - arrived_at for arrived_at, taken_at in takes)
    outcome = Outcome(
        strategy=scaling.strategy,
        jobs=cluster.created,
        jobs_per_message=round(cluster.created / len(arrivals), 3),
        wait_p50_seconds=_percentile(waits, 0.5),
        wait_p95_seconds=_percentile(waits, 0.95),
        wait_max_seconds=_percentile(waits, 1),
        stranded=sum(stranded(at, min(taken_at, clock.now)) for at, taken_at in takes),
        unfinished=len(arrivals) - simulation.done,
        idle_pod_seconds=round(cluster.running.seconds() - simulation.working.seconds(), 1),
        peak_jobs=cluster.peak,
        reached_maximum=len(full_at) > 1,
    )
    return Run(outcome, timeline)


def _percentile(ordered: Sequence[float], fraction: float) -> float | None:
    value = ordered[math.ceil(len(ordered) * fraction) - 1]
    return round(value, 1) if value < math.inf else None
