"""When to poll, when to try again, and how often a loop may run."""

from __future__ import annotations

import asyncio
import math
import random
import zlib

from jobtide.runtime.clock import Clock
from jobtide.runtime.limits import Turnstile

# Polls that fall on the same tick share a round trip to their server.
_TICK_S = 0.25
_BURST_PASSES = 20
_LONGEST_SLEEP_S = 3600


def spread(key: str) -> float:
    """From 0 to 1. ScaledJobs that start together drift apart by their keys."""
    return zlib.crc32(key.encode()) / 2**32


class Retry:
    """Capped, jittered backoff."""

    __slots__ = ("_delay_s", "_first_s", "at")

    def __init__(self, first_s: float = 0.5) -> None:
        self._first_s = self._delay_s = first_s
        self.at = -math.inf

    def failed(self, now: float, longest_s: float = 15) -> None:
        self.at = now + min(self._delay_s, longest_s) * random.uniform(0.8, 1)
        self._delay_s = min(self._delay_s * 2, max(longest_s, self._first_s))

    def reset(self) -> None:
        self._delay_s, self.at = self._first_s, -math.inf


class Polls:
    """When one ScaledJob polls."""

    __slots__ = ("_asked", "_spent", "_spread", "at", "lag_s")

    def __init__(self, key: str) -> None:
        self._spread = spread(key)
        self._asked, self._spent = True, False
        self.at = math.inf
        self.lag_s = 0.0

    @property
    def due_at(self) -> float:
        return -math.inf if self._asked and not self._spent else self.at

    def ask(self) -> None:
        """Poll ahead of time, unless this interval's poll is spent."""
        self._asked = True

    def restart(self) -> None:
        """Poll at once, as KEDA does after an edit."""
        self._asked, self._spent = True, False

    def take(self, now: float, interval_s: float, allowed_at: float) -> bool:
        """Whether a pass that begins now is a poll."""
        # For a clock that was set back, or an interval that was shortened.
        if self.at > now + 2 * interval_s:
            self.restart()
        if now < allowed_at:
            return False
        asked, self._asked = self._asked and not self._spent, False
        if asked:
            self.at = _on_tick(now + interval_s * (1 - self._spread / 2))
        elif now >= self.at:
            self.lag_s = now - self.at
            self.at += interval_s * (self.lag_s // interval_s + 1)
        else:
            return False
        self._spent = False
        return True

    def spend(self, began_at: float, interval_s: float) -> None:
        """A strategy that acts once an interval has acted, so the next poll is a whole one away."""
        self._spent = True
        if self.at < began_at + interval_s - _TICK_S:
            self.at = _on_tick(began_at + interval_s)


def _on_tick(at: float) -> float:
    return math.ceil(at / _TICK_S) * _TICK_S


class Alarm:
    """Wakes one loop. A quiet loop runs at once; a busy one waits, so that wake-ups pile up."""

    __slots__ = ("_clock", "_free_at", "_rung_at", "_sleeper", "_turnstile")

    def __init__(self, clock: Clock, turnstile: Turnstile) -> None:
        self._clock, self._turnstile = clock, turnstile
        self._rung_at: float | None = None
        self._sleeper: asyncio.Future[None] | None = None
        self._free_at = -math.inf

    def ring(self) -> None:
        if self._rung_at is None:
            self._rung_at = self._clock()
            if self._sleeper:
                self._turnstile.admit(self._sleeper)

    async def wait(self, until: float, jobs: int) -> float:
        """Returns when it rang, or `until` came."""
        loop = asyncio.get_running_loop()
        self._sleeper = loop.create_future()
        if self._rung_at is not None:
            self._turnstile.admit(self._sleeper)
        # A little late, so that what was due is due by the other clock too.
        delay_s = min(max(until - self._clock(), 0) + 0.001, _LONGEST_SLEEP_S)
        timer = loop.call_later(delay_s, self.ring)
        try:
            await self._sleeper
        finally:
            self._sleeper = None
            timer.cancel()
        # A pass costs a few microseconds a Job; this keeps one loop to a few percent of a core.
        gap_s = 0.02 + jobs * 1e-4
        now = loop.time()
        self._free_at = max(self._free_at, now) + gap_s
        if (early_s := self._free_at - now - _BURST_PASSES * gap_s) > 0:
            await asyncio.sleep(early_s)
        rung_at, self._rung_at = self._rung_at, None
        return self._clock() if rung_at is None else rung_at
