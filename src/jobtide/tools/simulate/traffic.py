"""Messages, the work on them, and how long they waited. This is the same for every kind."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby

import msgspec

from jobtide.tools.simulate.clock import Clock, Stopwatch
from jobtide.tools.simulate.queue import Gauge, Message, Queue

# A backlog that the maximum would take years to clear is reported as unfinished instead.
_LONGEST_DRAIN_S = 86_400

Timeline = list[tuple[float, int, int]]
"""Each change: the time, the waiting messages, and the Jobs or pods."""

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


class Traffic:
    def __init__(self, gauges: Sequence[Gauge], workers: Workers, seed: int) -> None:
        """There is one gauge for each trigger."""
        self.clock = Clock()
        self.queues = [Queue(self.clock, gauge) for gauge in gauges]
        self.messages: list[Message] = []
        self.done = self.lost = 0
        self.working = Stopwatch(self.clock)
        self.workers = workers
        self._random = random.Random(seed)

    @property
    def is_served(self) -> bool:
        return self.done + self.lost == len(self.messages)

    def draw(self, span: TimeRange) -> float:
        return self._random.uniform(*span)

    def send(self, times: Iterable[float], queue: int = 0) -> None:
        for time, group in groupby(times):
            messages = [Message(time) for _ in group]
            self.messages += messages
            self.clock.at(time, partial(self.queues[queue].push, messages))

    def begin_work(self, messages: Sequence[Message]) -> tuple[float, bool]:
        """How long it will take, and whether it will succeed."""
        for message in messages:
            if message.taken_at is None:
                message.taken_at = self.clock.now
        succeeds = self._random.random() >= self.workers.failure_rate
        self.working.start()
        return self.draw(self.workers.work_s) * (1 if succeeds else self._random.random()), succeeds

    def end_work(self, queue: Queue, messages: Sequence[Message], *, done: bool) -> None:
        self.working.stop()
        if done:
            self.done += len(messages)
        elif not self.workers.keeps:
            self.lost += len(messages)
        if self.workers.keeps:
            queue.release(messages, done=done)

    def record(self, size: Callable[[], int]) -> Timeline:
        """A list that grows as the clock runs."""
        timeline = [(0.0, 0, size())]

        def sample() -> None:
            state = len(self.queues[0].waiting), size()
            if state != timeline[-1][1:]:
                timeline.append((self.clock.now, *state))

        self.clock.on_event = sample
        return timeline

    def run_out(
        self, is_over: Callable[[], bool], stall_s: float, progress: Callable[[], object] = tuple
    ) -> None:
        """Gives up once neither a message nor `progress` has moved for `stall_s`."""
        clock, work_s = self.clock, self.workers.work_s
        clock.run_until(self.messages[-1].arrived_at)
        last, moved_at = None, clock.now
        give_up_at = clock.now + _LONGEST_DRAIN_S + work_s[1]
        while clock.now < min(moved_at + stall_s, give_up_at):
            if last != (state := (self.done + self.lost, progress())):
                last, moved_at = state, clock.now
            if self.is_served and is_over():
                break
            clock.run_until(clock.now + max(1, work_s[0] / 100))

    def wait_percentiles(self) -> tuple[float | None, ...]:
        """The median, the 95th and the longest. None for a message that was never taken."""
        waits = sorted(
            math.inf if m.taken_at is None else m.taken_at - m.arrived_at for m in self.messages
        )
        found = (waits[math.ceil(len(waits) * share) - 1] for share in (0.5, 0.95, 1))
        return tuple([round(wait, 1) if wait < math.inf else None for wait in found])
