"""Wake-ups by CLIENT TRACKING: the server tells of the first change to a key after each read."""

from __future__ import annotations

import asyncio
import secrets
from typing import Any, Protocol

from jobtide.scalers.redis.resp import Refusal

# Shorter, and a busy queue keeps the operator busy; longer, and more arrivals hide a take.
SHORTEST_GAP_S = 0.01
# With many busy queues the gap grows, so that a connection does 2,000 re-reads a second at most.
_GAP_PER_KEY_S = 0.0005
# A server that drops each connection at once must not cause a loop of reconnections.
_RECONNECT_GAP_S = 1.0


class Watcher(Protocol):
    def changed(self, key: bytes) -> None:
        """The key was written to."""

    def wake(self) -> None:
        """The key may be in any state, and is no longer tracked."""

    def reread(self) -> None:
        """It is this watcher's turn to read the key again."""


class Tracker:
    def __init__(self, *, on_master: bool) -> None:
        self._on_master = on_master
        self._checkpoints: dict[bytes, str] = {}
        """Random text for each key that has not been written to since it was read."""
        self.gap_s = SHORTEST_GAP_S
        self._loop = asyncio.get_running_loop()
        self._since = self._loop.time()
        self._watchers: dict[bytes, list[Watcher]] = {}
        self._due: set[Watcher] = set()
        self._pause: asyncio.TimerHandle | None = None

    def add(self, key: bytes, watcher: Watcher) -> None:
        self._watchers.setdefault(key, []).append(watcher)

    def remove(self, key: bytes, watcher: Watcher) -> None:
        self._due.discard(watcher)
        self._watchers[key].remove(watcher)
        if not self._watchers[key]:
            del self._watchers[key]
            self._checkpoints.pop(key, None)

    def note_reply(self, key: bytes, reply: Any) -> None:
        """Call it in order with invalidations. A length shows that the key is tracked from now."""
        if isinstance(reply, Refusal) or key not in self._watchers:
            # The key may have moved to another node, of whose writes this one does not hear.
            self._checkpoints.pop(key, None)
        elif isinstance(reply, int) and self._on_master and key not in self._checkpoints:
            self._checkpoints[key] = secrets.token_hex(8)

    def checkpoint(self, key: bytes) -> str | None:
        """It stays the same until the key is written to. A replica, which may lag, gives none."""
        return self._checkpoints.get(key)

    def pushed(self, message: list[Any]) -> None:
        match message:
            case [b"invalidate", None]:
                self._checkpoints.clear()
                self._wake_all()
            case [b"invalidate", list(keys)]:
                for key in (key for key in keys if type(key) is bytes):
                    self._checkpoints.pop(key, None)
                    for watcher in self._watchers.get(key, ()):
                        self._due.add(watcher)
                        watcher.changed(key)
                if self._pause is None:
                    self._reread()

    def lost(self) -> None:
        self._due.clear()
        self._checkpoints.clear()
        if self._watchers:
            self._loop.call_at(self._since + _RECONNECT_GAP_S, self._wake_all)

    def _wake_all(self) -> None:
        for watchers in self._watchers.values():
            for watcher in watchers:
                watcher.wake()

    def _reread(self) -> None:
        due, self._due = self._due, set()
        self.gap_s = max(SHORTEST_GAP_S, len(due) * _GAP_PER_KEY_S)
        self._pause = self._loop.call_later(self.gap_s, self._reread) if due else None
        for watcher in due:
            watcher.reread()
