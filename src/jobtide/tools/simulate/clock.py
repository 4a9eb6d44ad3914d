"""Time that jumps from one event to the next."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self.on_event: Callable[[], None] = lambda: None
        """Called after each event."""
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def at(self, time: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._events, (max(time, self.now), next(self._order), action))

    def after(self, delay_s: float, action: Callable[[], object]) -> None:
        self.at(self.now + delay_s, action)

    def run_until(self, time: float) -> None:
        events = self._events
        while events and events[0][0] <= time:
            self.now, _, action = heapq.heappop(events)
            action()
            self.on_event()
        self.now = time


class Stopwatch:
    """Adds up the time that several things last. They may overlap."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._open = 0
        self._sum_s = 0.0

    def start(self) -> None:
        self._open += 1
        self._sum_s -= self._clock.now

    def stop(self) -> None:
        self._open -= 1
        self._sum_s += self._clock.now

    def seconds(self) -> float:
        return self._sum_s + self._open * self._clock.now
