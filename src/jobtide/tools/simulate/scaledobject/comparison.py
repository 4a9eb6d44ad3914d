"""Run one workload in each group, with and without the busy label, and measure the outcome."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from jobtide.api.groups import JOBTIDE, KEDA
from jobtide.scaledobject.planner.goal import DOWN_WINDOW_S
from jobtide.scaledobject.planner.pace import LONGEST_PERIOD_S, window_of
from jobtide.tools.simulate.queue import Gauge
from jobtide.tools.simulate.scaledobject.deployment import Deployment
from jobtide.tools.simulate.scaledobject.operator import Operator
from jobtide.tools.simulate.scaledobject.scenario import Scenario
from jobtide.tools.simulate.traffic import Timeline, Traffic


class Outcome(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    group: str
    busy_label: bool
    wait_p50_seconds: float | None
    wait_p95_seconds: float | None
    wait_max_seconds: float | None
    """From a message's arrival until a worker first takes it. None if none ever does."""
    unfinished: int
    """Messages that were lost with a failed or killed worker, or never done."""
    pod_seconds: float
    """The time that pods existed, pending and terminating ones included."""
    idle_pod_seconds: float
    peak_pods: int
    busy_pods_removed: int
    busy_pods_killed: int
    """Those of them whose work outlasted the grace period."""
    replica_changes: int
    writes: int
    """The operator's, to the count, the HPA and the pods."""
    reached_maximum: bool


class Run(msgspec.Struct, frozen=True):
    outcome: Outcome
    timeline: Timeline


def compare(scenario: Scenario) -> list[Run]:
    simulations = [
        _Simulation(scenario, group.name, labels=labels)
        for group in (JOBTIDE, KEDA)
        for labels in (False, True)
    ]
    # Pods that stay for good must cost each run the same.
    end = max(simulation.run_to_rest() for simulation in simulations)
    return [simulation.run_until(end) for simulation in simulations]


class _Simulation(Traffic):
    def __init__(self, scenario: Scenario, group: str, *, labels: bool) -> None:
        scaled_object = scenario.scaled_object
        empty = [Gauge()] * (len(scaled_object.external) - 1)
        super().__init__([scenario.gauge, *empty], scenario.workers, scenario.seed)
        self._scenario, self._group, self._labels = scenario, group, labels
        self._deployment = Deployment(
            self, scenario.first_replicas, scenario.grace_s, labels=labels
        )
        scaled_object = replace(scaled_object, ref=replace(scaled_object.ref, group=group))
        self._operator = Operator(self.clock, scaled_object, self._deployment, self.queues)
        self._timeline = self.record(lambda: self._deployment.pods)
        self.send(scenario.arrivals)

    def run_to_rest(self) -> float:
        """Returns when the work was done and the count had fallen, or both had stalled."""
        scenario, deployment, workers = self._scenario, self._deployment, self.workers
        scaled_object, behavior = scenario.scaled_object, scenario.scaled_object.behavior
        stall_s = (
            scaled_object.polling_interval_s
            + scenario.gauge.lag_s
            + sum(span[1] for span in (workers.pending_s, workers.boot_s, workers.work_s))
            + scaled_object.cooldown_s
            + max(window_of(behavior.scale_up, 0), window_of(behavior.scale_down, DOWN_WINDOW_S))
            + LONGEST_PERIOD_S
        )
        self.run_out(
            lambda: max(deployment.pods, deployment.replicas) <= scenario.first_replicas,
            stall_s,
            lambda: deployment.replicas if self.is_served else None,
        )
        return self.clock.now

    def run_until(self, end: float) -> Run:
        self.clock.run_until(end)
        deployment = self._deployment
        median, high, longest = self.wait_percentiles()
        outcome = Outcome(
            group=self._group,
            busy_label=self._labels,
            wait_p50_seconds=median,
            wait_p95_seconds=high,
            wait_max_seconds=longest,
            unfinished=len(self.messages) - self.done,
            pod_seconds=round(deployment.alive.seconds(), 1),
            idle_pod_seconds=round(deployment.alive.seconds() - self.working.seconds(), 1),
            peak_pods=deployment.peak,
            busy_pods_removed=deployment.busy_removed,
            busy_pods_killed=deployment.killed,
            replica_changes=deployment.changes,
            writes=self._operator.writes,
            reached_maximum=deployment.highest >= self._scenario.scaled_object.max_replicas,
        )
        return Run(outcome, self._timeline)
