"""When an object's triggers are polled. Times are monotonic."""

from __future__ import annotations

import math
import zlib

# Polls that fall on the same tick share a round trip to their server.
_TICK_S = 0.25


def spread(key: str) -> float:
    """From 0 to 1. Objects that start together drift apart by their keys."""
    return zlib.crc32(key.encode()) / 2**32


class Polls:
    """When one object polls."""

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

    def begin(self, now: float, interval_s: float, allowed_at: float) -> bool:
        """Whether a pass that begins now is a poll."""
        # For an interval that was shortened.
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
