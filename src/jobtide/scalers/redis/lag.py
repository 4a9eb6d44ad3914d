"""How many of a stream's entries come after a group's last delivered one.

Redis gives no lag before version 7, after an undelivered entry is deleted, or for a group made in
the middle of a stream. Once trimming has overtaken a group, the lag it gives can stay too high.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec

from jobtide.runtime.clock import monotonic

# The server does nothing else meanwhile, so one page ends at 1,000 entries or 4 MiB. Ranges can
# leave out their first ID only from Redis 6.2.
_PAGE = """
local at, limit = ARGV[1], ARGV[2]
local count, bytes, ended = 0, 0, 0
while ended == 0 and count < 1000 and bytes < 4194304 do
  local entries = redis.call('XRANGE', KEYS[1], at, limit, 'COUNT', 51)
  for _, entry in ipairs(entries) do
    if entry[1] ~= at then count = count + 1 end
    for _, text in ipairs(entry[2]) do bytes = bytes + #text end
  end
  if #entries < 51 then ended = 1 else at = entries[51][1] end
end
return {count, at, ended, redis.call('XLEN', KEYS[1])}
"""
_MOST_PAGES = 100
_CHECK_AGAIN_S = 10.0
# Counting takes at most this share of the server's time.
_SHARE = 0.1

Ask = Callable[..., Awaitable[Any]]


class Lag(NamedTuple):
    entries: int
    exact: bool = True
    """If not, there are at least so many."""


class _Walk(msgspec.Struct):
    at: str
    end: str
    count: int = 0


class LagCounter:
    def __init__(self, key: str, timeout_s: float) -> None:
        self.pause_s = 0.0
        """How long the server should be left alone after the last count."""
        self._key, self._timeout_s = key, timeout_s
        self._check_at = 0.0

    async def check(self, ask: Ask, after: str, told: int, *, length: int, read: int | None) -> Lag:
        """The lag that Redis has `told`, unless a count shows it to be too high."""
        self.pause_s = 0.0
        # Redis tells the entries ever added less those `read`, which is right if none was removed.
        suspect = told and read is not None and told + read > length
        if suspect and (told > length or monotonic() >= self._check_at):
            counted = await self.count(ask, after)
            if counted and counted.exact and counted.entries < told:
                self._check_at = 0.0
                return counted
            self._check_at = monotonic() + _CHECK_AGAIN_S
        return Lag(max(min(told, length), 0))

    async def count(self, ask: Ask, after: str) -> Lag | None:
        """Counts the entries on both sides of `after` by turns, until either side is done.

        None if the server does not run the script.
        """
        began = monotonic()
        ahead, behind = _Walk(after, "+"), _Walk("0-0", after)
        for page in range(_MOST_PAGES):
            walk = behind if page % 2 else ahead
            reply = await ask("EVAL", _PAGE, "1", self._key, walk.at, walk.end)
            spent_s = monotonic() - began
            self.pause_s = spent_s / _SHARE
            match reply:
                case [int(count), bytes(at), int(ended), int(length)]:
                    walk.count += count
                    walk.at = at.decode(errors="replace")
                case _:
                    return None
            if ended:
                return Lag(max(ahead.count, length - behind.count if walk is behind else 0))
            if spent_s > self._timeout_s:
                break
        return Lag(ahead.count, exact=False)
