"""For frameworks whose workers pop a task first, and say that they hold it only later."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from msgspec.structs import replace

from jobtide.runtime.clock import monotonic
from jobtide.scalers.redis.connection import Connection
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
    _written = False
    """Whether the list was written to between the last two replies."""
    _taken = 0.0
    _hints = 0
    _unshown = 0.0
    """Pops that `held` may yet show."""
    _shown_by = 0.0

    async def read(self) -> Reading:
        asked_at = monotonic()
        reading = await super().read()
        last = self._last or reading
        fall = (last.waiting or 0) - (reading.waiting or 0)
        rise = max((reading.held or 0) - (last.held or 0), 0)
        if fall > 0:
            self._taken += fall
            self._unshown += fall
            self._shown_by = monotonic() + self.lag_s
        elif not fall and not rise and self._last and self._written:
            self._hints += 1
        self._taken += max(rise - self._unshown, 0)
        self._unshown = max(self._unshown - rise, 0) if asked_at < self._shown_by else 0
        self._last = reading
        return replace(reading, taken=self._taken, hints=self._hints) if self.signals else reading

    def _on_reply(self, over: Connection, seen: Callable[[Any], None] | None, reply: Any) -> None:
        """By the time that `read` goes on, a later write may have been heard of."""
        super()._on_reply(over, seen, reply)
        version = over.tracker.checkpoint(self.key.encode()) if over.tracker else None
        self._version, self._written = version, version != self._version
