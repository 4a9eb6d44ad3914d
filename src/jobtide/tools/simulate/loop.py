"""Makes a pass, and reads the triggers, when a reconciler would."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from jobtide.api.triggers import TriggerSpec
from jobtide.tools.simulate.clock import Clock
from jobtide.tools.simulate.queue import Queue
from jobtide.triggers.observation import Observation, observe

# Changes that come closer together than this share a pass.
_PASS_GAP_S = 0.02


class Loop(ABC):
    def __init__(
        self,
        clock: Clock,
        specs: Sequence[TriggerSpec],
        queues: Sequence[Queue],
        interval_s: float,
        *,
        continuous: bool,
    ) -> None:
        """Unless it is `continuous`, it reads only at a poll."""
        self._clock, self._specs, self._queues = clock, specs, queues
        self._interval_s, self._continuous = interval_s, continuous
        self._seen: list[Observation | None] = [None] * len(queues)
        self._last_pass_at = -math.inf
        self._due_at = math.inf
        self._alarms: set[float] = set()
        self._recheck_at = math.inf
        if continuous:
            for queue in queues:
                queue.signal = self.wake
        clock.at(0, lambda: self._pass(poll=True))
        # Or a burst at the start would always have just missed a poll.
        clock.at(interval_s / 2, self._poll)

    def wake(self) -> None:
        self._pass_at(self._clock.now)

    @abstractmethod
    def _act(self, observations: tuple[Observation, ...], poll: bool) -> float | None:
        """Plans, and carries the plan out. Returns when to look again."""

    def _is_prompted(self, queue: Queue) -> bool:
        """Whether a pass between two polls reads this queue."""
        return self._continuous

    def _poll(self) -> None:
        self._clock.after(self._interval_s, self._poll)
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
        self._last_pass_at, self._due_at = self._clock.now, math.inf
        observations = tuple([self._observe(n, poll) for n in range(len(self._queues))])
        recheck_at = self._act(observations, poll)
        self._recheck_at = math.inf if recheck_at is None else recheck_at
        self._pass_at(self._recheck_at)

    def _observe(self, index: int, poll: bool) -> Observation:
        seen = self._seen[index]
        if seen and not (poll or self._is_prompted(self._queues[index])):
            return seen
        if seen and self._clock.now < seen.next_read_at:
            self._pass_at(seen.next_read_at)
            return seen
        return self._read(index)

    def _read(self, index: int) -> Observation:
        queue, now = self._queues[index], self._clock.now
        seen = observe(self._specs[index], queue.read(), now, queue.min_interval_s)
        self._seen[index] = seen
        return seen
