"""When to try again."""

from __future__ import annotations

import asyncio
import random

from jobtide.runtime.clock import NEVER, monotonic


class Retry:
    """Capped, jittered backoff. The delay doubles with each failure, until `reset`."""

    __slots__ = ("_first_s", "at", "delay_s")

    def __init__(self, first_s: float = 0.5) -> None:
        self._first_s = first_s
        self.delay_s = first_s
        """How long to wait after the next failure, before jitter."""
        self.at = NEVER
        """When the next try is due, by the monotonic clock."""

    @property
    def due(self) -> bool:
        return monotonic() >= self.at

    def failed(self, longest_s: float = 15) -> None:
        self.at = monotonic() + min(self.delay_s, longest_s) * random.uniform(0.8, 1)
        self.delay_s = min(self.delay_s * 2, max(longest_s, self._first_s))

    def postpone(self, seconds: float) -> None:
        """Make the next try wait at least this long, as a server's Retry-After asks."""
        self.at = max(self.at, monotonic() + seconds)

    def reset(self) -> None:
        self.delay_s, self.at = self._first_s, NEVER

    async def sleep(self, longest_s: float = 15) -> None:
        """Count a failure, and wait until the next try is due."""
        self.failed(longest_s)
        await asyncio.sleep(self.at - monotonic())
