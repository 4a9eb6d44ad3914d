"""Wake loops, so that neither a busy one nor a crowd starves the others."""

from __future__ import annotations

import asyncio
import math
from collections import deque

from jobtide.runtime.clock import monotonic

_PASSES_PER_TURN = 32
_BURST_PASSES = 20
_LONGEST_SLEEP_S = 3600


class WakeQueue:
    """Lets only so many loops begin a pass in one turn of the event loop.

    Sockets are served between turns. Thousands of passes in one would starve the watches and the
    Lease, and time out servers that had answered.
    """

    def __init__(self) -> None:
        self._queue: deque[asyncio.Future[None]] = deque()

    def admit(self, sleeper: asyncio.Future[None]) -> None:
        """Wakes it when its turn comes."""
        if not self._queue:
            sleeper.get_loop().call_soon(self._turn)
        self._queue.append(sleeper)

    def _turn(self) -> None:
        for _ in range(min(len(self._queue), _PASSES_PER_TURN)):
            if not (sleeper := self._queue.popleft()).cancelled():
                sleeper.set_result(None)
        if self._queue:
            asyncio.get_running_loop().call_soon(self._turn)


class Alarm:
    """Wakes one loop. A quiet loop runs at once; a busy one waits, so that wake-ups pile up."""

    __slots__ = ("_free_at", "_queue", "_rung_at", "_sleeper")

    def __init__(self, queue: WakeQueue) -> None:
        self._queue = queue
        self._rung_at: float | None = None
        self._sleeper: asyncio.Future[None] | None = None
        self._free_at = -math.inf

    def ring(self) -> None:
        if self._rung_at is None:
            self._rung_at = monotonic()
            if self._sleeper:
                self._queue.admit(self._sleeper)

    async def wait(self, until: float, size: int) -> float:
        """Returns when it rang, or `until` came. `size` is how many Jobs or pods it has."""
        loop = asyncio.get_running_loop()
        self._sleeper = loop.create_future()
        if self._rung_at is not None:
            self._queue.admit(self._sleeper)
        # A little late, so that rounding does not leave undone what was due.
        delay_s = min(max(until - monotonic(), 0) + 0.001, _LONGEST_SLEEP_S)
        timer = loop.call_later(delay_s, self.ring)
        try:
            await self._sleeper
        finally:
            self._sleeper = None
            timer.cancel()
        # A pass costs a few microseconds for each; this keeps a loop to a few percent of a core.
        gap_s = 0.02 + size * 1e-4
        now = loop.time()
        self._free_at = max(self._free_at, now) + gap_s
        if (early_s := self._free_at - now - _BURST_PASSES * gap_s) > 0:
            await asyncio.sleep(early_s)
        rung_at, self._rung_at = self._rung_at, None
        return monotonic() if rung_at is None else rung_at
