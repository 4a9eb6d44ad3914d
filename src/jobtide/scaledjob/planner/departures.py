"""Workers that have ended, and whose work a lagging count may still show. Measured in Jobs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from jobtide.scaledjob.planner.arithmetic import EPSILON

STATUS_LAG_S = 5
"""A worker acts on its queue before its pod's status says so. Longer, and what looping workers do
is credited to pods that had no part in it."""

# Bounds the memory while no trigger can be read.
_MOST_KEPT = 10_000

Amounts = tuple[tuple[float, float], ...]
"""Times, each with an amount, oldest first."""


class Departures(msgspec.Struct, frozen=True, gc=False):
    ends: Amounts = ()
    falls: Amounts = ()
    """Recent falls of the count that no end explains yet."""
    unshown: float = 0
    """The ends that the count has just had its time to fall for, and has not."""

    @property
    def total(self) -> float:
        return total(self.ends)

    def after(
        self,
        ends: Sequence[tuple[float, float]],
        *,
        fall: float,
        now: float,
        known_until: float,
    ) -> Departures:
        """An end is dropped once the count has fallen for it, or has had the time to."""
        if not (ends or fall or self.ends or self.falls or self.unshown):
            return self
        falls = tuple([each for each in self.falls if now - each[0] < STATUS_LAG_S])
        falls += ((now, fall),) if fall else ()
        every = (*self.ends, *ends)
        shown = min(total(every), total(falls))
        left = tuple([end for end in less(every, shown) if end[0] > known_until])
        unshown = total(every) - shown - total(left)
        return Departures(left[-_MOST_KEPT:], less(falls, shown), unshown)

    def at_most(self, room: float) -> Departures:
        """Those that the count has no room for have left it already."""
        return replace(self, ends=less(self.ends, self.total - room)) if self.ends else self


def total(amounts: Iterable[tuple[float, float]]) -> float:
    return sum([amount for _, amount in amounts])


def less(amounts: Amounts, excess: float) -> Amounts:
    """With the excess taken from the oldest."""
    if excess < EPSILON:
        return amounts
    for index, (at, amount) in enumerate(amounts):
        excess -= amount
        if excess < -EPSILON:
            return ((at, -excess), *amounts[index + 1 :])
    return ()
