"""Runs a ScaledObject's planner, carries out its plans, and answers its HPA."""

from __future__ import annotations

import math
from collections.abc import Sequence

from jobtide.api.scaledobject.model import ScaledObject
from jobtide.scaledobject.planner.activity import Activity
from jobtide.scaledobject.planner.decision import Bounds
from jobtide.scaledobject.planner.demand import HPA_PERIOD_S
from jobtide.scaledobject.planner.memory import Memory
from jobtide.scaledobject.planner.metrics import measure
from jobtide.scaledobject.planner.plan import plan
from jobtide.scaledobject.planner.snapshot import Snapshot, Stage
from jobtide.tools.simulate.clock import Clock
from jobtide.tools.simulate.loop import Loop
from jobtide.tools.simulate.queue import Queue
from jobtide.tools.simulate.scaledobject.deployment import Deployment
from jobtide.tools.simulate.scaledobject.hpa import Hpa
from jobtide.triggers.observation import Observation


class Operator(Loop):
    """The ScaledObject is an old one, with no cooldown running."""

    def __init__(
        self,
        clock: Clock,
        scaled_object: ScaledObject,
        deployment: Deployment,
        queues: Sequence[Queue],
    ) -> None:
        self.writes = 0
        """To the count, the HPA and the pods."""
        self._scaled_object, self._deployment = scaled_object, deployment
        self._memory = Memory(activity=Activity(created_at=-math.inf, began_at=-math.inf))
        self._hpa = Hpa(scaled_object.behavior)
        self._bounds: Bounds | None = None
        self._marking = False
        specs = [trigger.spec for trigger in scaled_object.external]
        super().__init__(clock, specs, queues, scaled_object.polling_interval_s, continuous=True)
        deployment.changed = self.wake
        if scaled_object.has_hpa:
            clock.at(HPA_PERIOD_S / 2, self._sync_hpa)

    def _act(self, observations: tuple[Observation, ...], poll: bool) -> float | None:
        deployment, now = self._deployment, self._clock.now
        snapshot = Snapshot(workload=deployment.workload(), observations=observations)
        decided, self._memory = plan(self._scaled_object, snapshot, self._memory, now)
        self.writes += len(decided.marks) + (self._bounds not in (None, decided.hpa))
        self._bounds, self._marking = decided.hpa, decided.marking
        for pod, marks in decided.marks:
            deployment.workers[pod.name].mark(marks)
        if decided.replicas is not None:
            self.writes += 1
            deployment.scale(decided.replicas)
            self._memory = self._memory.scaled(decided.replicas, now)
        return decided.recheck_at

    def _is_prompted(self, queue: Queue) -> bool:
        # Under an HPA, what a pod does is no reason to read the queue.
        is_due = queue.gauge.evidence == "tracked" or self._clock.now >= self._recheck_at
        return is_due or not self._scaled_object.like_keda

    def _sync_hpa(self) -> None:
        self._clock.after(HPA_PERIOD_S, self._sync_hpa)
        if self._marking:
            self._memory = self._memory.marks_due()
            self._act(tuple(filter(None, self._seen)), poll=False)
            self.wake()
        if not self._bounds:
            return
        workload, now = self._deployment.workload(), self._clock.now
        current, observations = workload.replicas, list(self._seen)
        for index, trigger in enumerate(self._scaled_object.external):
            if current and not trigger.cached:
                observations[index] = self._observe(index, poll=True)
        [metric] = measure(self._scaled_object, observations, (), current, now)
        ready = sum(pod.stage is Stage.READY for pod in workload.pods)
        self._deployment.scale(self._hpa.decide(metric, self._bounds, current, ready, now))
