"""Queues, workers, a cluster and a ScaledJob's operator, on one clock."""

from __future__ import annotations

from collections.abc import Sequence

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.jobs import Job
from jobtide.tools.simulate.queue import Gauge, Message, Queue
from jobtide.tools.simulate.scaledjob.cluster import Cluster, Worker
from jobtide.tools.simulate.scaledjob.operator import Operator
from jobtide.tools.simulate.traffic import Traffic, Workers


class Simulation(Traffic):
    def __init__(
        self, scaled_job: ScaledJob, gauges: Sequence[Gauge], workers: Workers, seed: int = 0
    ) -> None:
        super().__init__(gauges, workers, seed)
        self._by_label = {t.label: q for t, q in zip(scaled_job.triggers, self.queues, strict=True)}
        self.cluster = Cluster(
            self.clock,
            scaled_job,
            self.worker,
            lambda: self.draw(workers.pending_s),
            lambda: self.operator.wake(),
        )
        self.operator: Operator = Operator(self.clock, scaled_job, self.cluster, self.queues)

    def worker(self, job: Job) -> Worker:
        """The Job is shown with the worker's own pod alone."""
        workers = self.workers
        holder = job.pods[0].name if workers.keeps else ""
        yield self.draw(workers.boot_s)
        own_queue = self._by_label.get(job.trigger, self.queues[0])
        queue = next((q for q in (own_queue, *self.queues) if q.waiting), own_queue)
        if workers.blocks and not queue.waiting:
            yield queue
        while messages := queue.take(workers.batch, holder=holder):
            if not (yield from self._work(queue, messages)):
                return False
            if not workers.loops:
                break
        return True

    def _work(self, queue: Queue, messages: Sequence[Message]) -> Worker:
        work_s, succeeds = self.begin_work(messages)
        yield work_s
        self.end_work(queue, messages, done=succeeds)
        return succeeds
