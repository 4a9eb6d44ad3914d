"""Queues, workers, a cluster and the operator, on one clock."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby

import msgspec

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.jobs import Job
from jobtide.tools.simulate.clock import Clock, Stopwatch
from jobtide.tools.simulate.cluster import Cluster, Worker
from jobtide.tools.simulate.operator import Operator
from jobtide.tools.simulate.queue import Gauge, Message, Queue

TimeRange = tuple[float, float]
"""Seconds, drawn evenly from between the two."""


class Workers(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """How the pods behave."""

    pending_s: TimeRange = msgspec.field(default=(2, 2), name="pendingSeconds")
    boot_s: TimeRange = msgspec.field(default=(3, 5), name="bootSeconds")
    work_s: TimeRange = msgspec.field(default=(60, 60), name="workSeconds")
    failure_rate: float = 0
    """The chance that a worker fails, at some point of the work on what it took."""
    batch: int = 1
    """The most messages that a worker takes at once, and works on together."""
    keeps: bool = False
    """A message is held until it is done, and comes back if its worker fails."""
    loops: bool = False
    """A worker goes on until the queue is empty."""
    blocks: bool = False
    """A worker that has had no message waits for one, and does not exit."""


class Simulation:
    def __init__(
        self, scaled_job: ScaledJob, gauges: Sequence[Gauge], workers: Workers, seed: int = 0
    ) -> None:
        """There is one gauge for each trigger."""
        self.clock = Clock()
        self.queues = [Queue(self.clock, gauge) for gauge in gauges]
        self.messages: list[Message] = []
        self.done = self.lost = 0
        self.working = Stopwatch(self.clock)
        self.workers = workers
        self._by_label = {t.label: q for t, q in zip(scaled_job.triggers, self.queues, strict=True)}
        self._random = random.Random(seed)
        self.cluster = Cluster(
            self.clock,
            scaled_job,
            self.worker,
            lambda: self._random.uniform(*workers.pending_s),
            lambda: self.operator.wake(),
        )
        self.operator: Operator = Operator(self.clock, scaled_job, self.cluster, self.queues)

    def send(self, times: Iterable[float], queue: int = 0) -> None:
        for time, group in groupby(times):
            messages = [Message(time) for _ in group]
            self.messages += messages
            self.clock.at(time, partial(self.queues[queue].push, messages))

    def worker(self, job: Job) -> Worker:
        """The Job is shown with the worker's own pod alone."""
        workers = self.workers
        holder = job.pods[0].name if workers.keeps else ""
        yield self._random.uniform(*workers.boot_s)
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
        workers = self.workers
        for message in messages:
            if message.taken_at is None:
                message.taken_at = self.clock.now
        succeeds = self._random.random() >= workers.failure_rate
        self.working.start()
        yield self._random.uniform(*workers.work_s) * (1 if succeeds else self._random.random())
        self.working.stop()
        if succeeds:
            self.done += len(messages)
        elif not workers.keeps:
            self.lost += len(messages)
        if workers.keeps:
            queue.release(messages, done=succeeds)
        return succeeds
