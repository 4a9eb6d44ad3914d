"""Runs the planner when the reconciler would, and carries out its plans."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.decision import Plan
from jobtide.scaledjob.planner.plan import Memory, plan
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.scaledjob.usage import usage_of
from jobtide.tools.simulate.clock import Clock
from jobtide.tools.simulate.cluster import Cluster
from jobtide.tools.simulate.queue import Queue
from jobtide.triggers.observation import Observation, observe

# Changes that come closer together than this share a pass.
_PASS_GAP_S = 0.02


class Operator:
    def __init__(
        self, clock: Clock, scaled_job: ScaledJob, cluster: Cluster, queues: Sequence[Queue]
    ) -> None:
        self.planned: Callable[[Plan], None] = lambda plan: None
        self._clock, self._scaled_job, self._cluster = clock, scaled_job, cluster
        self._queues = queues
        self._continuous = usage_of(scaled_job).continuous
        self._memory = Memory()
        self._seen: list[Observation | None] = [None] * len(queues)
        self._last_pass_at = -math.inf
        self._due_at = math.inf
        self._alarms: set[float] = set()
        if self._continuous:
            for queue in queues:
                queue.signal = self.wake
        clock.at(0, lambda: self._pass(poll=True))
        # Or a burst at the start would always have just missed a poll.
        clock.at(scaled_job.scaling.polling_interval_s / 2, self._poll)

    def restart(self) -> None:
        self._memory = Memory()
        self._seen = [None] * len(self._queues)
        self._pass(poll=True)

    def wake(self) -> None:
        # Between polls, KEDA's strategies have nothing to decide that the next poll would miss.
        if self._continuous or self._scaled_job.scaling.backoff:
            self._pass_at(self._clock.now)

    def _poll(self) -> None:
        self._clock.after(self._scaled_job.scaling.polling_interval_s, self._poll)
        self._pass(poll=True)

    def _pass_at(self, time: float) -> None:
        time = max(time, self._last_pass_at + _PASS_GAP_S)
        if time < self._due_at:
            self._due_at = time
            if time not in self._alarms:
                self._alarms.add(time)
                self._clock.at(time, lambda: self._ring(time))

    def _ring(self, time: float) -> None:
        self._alarms.remove(time)
        if time == self._due_at:
            self._pass(poll=False)

    def _pass(self, *, poll: bool) -> None:
        now = self._last_pass_at = self._clock.now
        self._due_at = math.inf
        snapshot = Snapshot(
            jobs=tuple(self._cluster.jobs.values()),
            jobs_at=now,
            observations=tuple([self._observe(n, poll) for n in range(len(self._queues))]),
            poll=poll,
        )
        decided, self._memory = plan(self._scaled_job, snapshot, self._memory, now)
        for mark in decided.annotate:
            self._cluster.annotate(mark.job, mark.values)
        for deletion in decided.delete:
            self._cluster.delete(deletion.job)
        for trigger in decided.create:
            self._cluster.create(trigger)
        if decided.recheck_at is not None:
            self._pass_at(decided.recheck_at)
        self.planned(decided)

    def _observe(self, index: int, poll: bool) -> Observation:
        queue, seen = self._queues[index], self._seen[index]
        if seen and not (self._continuous or poll):
            return seen
        if seen and self._clock.now < (allowed_at := seen.at + seen.min_interval_s):
            self._pass_at(allowed_at)
            return seen
        spec, now = self._scaled_job.triggers[index], self._clock.now
        seen = self._seen[index] = observe(spec, queue.read(), now, queue.min_interval_s)
        return seen
