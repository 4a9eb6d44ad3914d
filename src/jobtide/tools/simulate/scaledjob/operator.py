"""Runs a ScaledJob's planner, and carries out its plans."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.decision import Plan
from jobtide.scaledjob.planner.memory import Memory
from jobtide.scaledjob.planner.plan import plan
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.scaledjob.usage import usage_of
from jobtide.tools.simulate.clock import Clock
from jobtide.tools.simulate.loop import Loop
from jobtide.tools.simulate.queue import Queue
from jobtide.tools.simulate.scaledjob.cluster import Cluster
from jobtide.triggers.observation import Observation


class Operator(Loop):
    def __init__(
        self, clock: Clock, scaled_job: ScaledJob, cluster: Cluster, queues: Sequence[Queue]
    ) -> None:
        self.planned: Callable[[Plan], None] = lambda plan: None
        self._scaled_job, self._cluster = scaled_job, cluster
        self._memory = Memory()
        super().__init__(
            clock,
            scaled_job.triggers,
            queues,
            scaled_job.scaling.polling_interval_s,
            continuous=usage_of(scaled_job).continuous,
        )

    def restart(self) -> None:
        self._memory = Memory()
        self._seen = [None] * len(self._queues)
        self._pass(poll=True)

    def wake(self) -> None:
        # Between polls, KEDA's strategies have nothing to decide that the next poll would miss.
        if self._continuous or self._scaled_job.scaling.backoff:
            super().wake()

    def _act(self, observations: tuple[Observation, ...], poll: bool) -> float | None:
        now, jobs = self._clock.now, tuple(self._cluster.jobs.values())
        snapshot = Snapshot(jobs=jobs, jobs_at=now, observations=observations, poll=poll)
        decided, self._memory = plan(self._scaled_job, snapshot, self._memory, now)
        for mark in decided.annotate:
            self._cluster.annotate(mark.job, mark.values)
        for deletion in decided.delete:
            self._cluster.delete(deletion.job)
        for trigger in decided.create:
            self._cluster.create(trigger)
        self.planned(decided)
        return decided.recheck_at
