"""When to try again."""

from __future__ import annotations

import asyncio
import math
import random

from jobtide.runtime.clock import monotonic


class Retry:
    """Capped, jittered backoff. The delay doubles with each failure, until `reset`."""

    __slots__ = ("_delay_s", "_first_s", "at")

    def __init__(self, first_s: float = 0.5) -> None:
        self._first_s = self._delay_s = first_s
        self.at = -math.inf
        """When the next try is due, by the monotonic clock."""

    @property
    def due(self) -> bool:
        return monotonic() >= self.at

    def failed(self, longest_s: float = 15) -> None:
        self.at = monotonic() + min(self._delay_s, longest_s) * random.uniform(0.8, 1)
        self._delay_s = min(self._delay_s * 2, max(longest_s, self._first_s))

    def reset(self) -> None:
        self._delay_s, self.at = self._first_s, -math.inf

    async def sleep(self, longest_s: float = 15) -> None:
        """Count a failure, and wait until the next try is due."""
        self.failed(longest_s)
        await asyncio.sleep(self.at - monotonic())
