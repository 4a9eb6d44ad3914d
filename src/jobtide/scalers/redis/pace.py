"""Keeps the scripts of all the triggers on a connection from crowding out everything else."""

from __future__ import annotations

import asyncio

from jobtide.runtime.clock import monotonic

_SHARE = 0.1
"""Of the server's time."""
# Polls are not put off, so with no limit they could use up the wake-ups of hours to come.
_LONGEST_REST_S = 60.0
# Replies come in order, and one that is late closes the connection.
_MOST_IN_FLIGHT = 32


class Pace:
    def __init__(self) -> None:
        self.turn = asyncio.Semaphore(_MOST_IN_FLIGHT)
        self._rested_at = 0.0

    @property
    def rest_s(self) -> float:
        """How long the server should now be left alone."""
        return max(self._rested_at - monotonic(), 0)

    def spend(self, seconds: float) -> None:
        self._rested_at = monotonic() + min(self.rest_s + seconds / _SHARE, _LONGEST_REST_S)
