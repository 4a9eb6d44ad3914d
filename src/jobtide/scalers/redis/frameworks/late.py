"""For frameworks whose workers pop a task first, and say that they hold it only later."""

from __future__ import annotations

from typing import ClassVar

from msgspec.structs import replace

from jobtide.runtime.clock import monotonic
from jobtide.scalers.redis.frameworks.base import FrameworkTrigger, SettingsT
from jobtide.triggers import Reading


class LateHeldTrigger(FrameworkTrigger[SettingsT]):
    """Counts takes, since a fall of `waiting` and the later rise of `held` would pass for two.

    The first key is the list. As for a plain list, a write that changes no number is a hint.
    """

    lag_s: ClassVar[float]
    """The longest time from a pop until `held` shows it."""

    _last: Reading | None = None
    _version: str | None = None
    _taken = 0.0
    _hints = 0
    _unshown = 0.0
    """Pops that `held` may yet show."""
    _shown_by = 0.0

    async def read(self) -> Reading:
        asked_at = monotonic()
        reading = await super().read()
        tracker = self._connection and self._connection.tracker
        version = tracker.checkpoint(self.key.encode()) if tracker else None
        last = self._last or reading
        fall = (last.waiting or 0) - (reading.waiting or 0)
        rise = max((reading.held or 0) - (last.held or 0), 0)
        if fall > 0:
            self._taken += fall
            self._unshown += fall
            self._shown_by = monotonic() + self.lag_s
        elif not fall and not rise and self._last and version != self._version:
            self._hints += 1
        self._taken += max(rise - self._unshown, 0)
        self._unshown = max(self._unshown - rise, 0) if asked_at < self._shown_by else 0
        self._last, self._version = reading, version
        return replace(reading, taken=self._taken, hints=self._hints) if self.signals else reading
