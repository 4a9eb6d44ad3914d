"""Job names that any two operators with the same view would both choose.

A retry, a stale cache or a second operator then collides on the name instead of making a twin.
"""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterable, Iterator

from jobtide.scaledjob.planner.window_count import WindowCount

# Leaves room in 63 characters for the hash, the number and an Indexed Job's suffix.
_STEM_LENGTH = 42
# A Job named by hand must not push the numbers past that room.
_MOST_DIGITS = 9


def stem_of(name: str) -> str:
    """An Indexed Job's name becomes its pods' host name, which can have no dot."""
    return name[:_STEM_LENGTH].replace(".", "-").rstrip("-")


def prefix_of(name: str, uid: str) -> str:
    """How the names of one ScaledJob's objects begin."""
    return f"{stem_of(name)}-{hashlib.sha256(uid.encode()).hexdigest()[:6]}-"


def names_in_window(name: str, uid: str, window: WindowCount) -> Iterator[str]:
    """For the Jobs that a cron window has yet to count. Its id takes room from the stem."""
    prefix = prefix_of(name[: _STEM_LENGTH - len(window.id) - 1], uid)
    return (prefix + suffix for suffix in window.unused_suffixes())


class JobNames:
    """The lowest numbers not yet seen, above the highest at the last listing."""

    __slots__ = ("_next", "_prefix", "_seen")

    def __init__(self, name: str, uid: str) -> None:
        self._prefix = prefix_of(name, uid)
        self._next = 1
        self._seen: dict[int, None] = {}
        """Those above `_next`. An empty set would be three times the size."""

    def listed(self, names: Iterable[str]) -> None:
        """Take in a complete list of the Jobs."""
        numbers = [self._number(name) for name in names]
        highest = max((n for n in numbers if n < 10**_MOST_DIGITS), default=0)
        self._next = max(self._next, highest + 1)
        self._seen = {n: None for n in (*self._seen, *numbers) if n >= self._next}
        self._advance()

    def seen(self, name: str) -> None:
        if (number := self._number(name)) >= self._next:
            self._seen[number] = None
            self._advance()

    def unused(self) -> Iterator[str]:
        """Fixed as of this call: names that are seen later still come out, and collide."""
        prefix, seen = self._prefix, frozenset(self._seen)
        return (f"{prefix}{n}" for n in itertools.count(self._next) if n not in seen)

    def _advance(self) -> None:
        while self._next in self._seen:
            del self._seen[self._next]
            self._next += 1
        self._seen = self._seen or {}

    def _number(self, name: str) -> int:
        tail = name.removeprefix(self._prefix)
        ours = tail != name and tail.isascii() and tail.isdigit() and tail[0] != "0"
        return int(tail) if ours else 0
