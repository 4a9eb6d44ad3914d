"""Who gets a pool's free slots.

Each contender is due a *share*: its part of the slots by weight, but no more than it can use.
Whole slots of a share are filled first, for whoever is furthest below it. The slots that remain
stand for the fractions of shares, and go to whoever has been served least. So fractions, and pools
with fewer slots than members, come out right over time.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence

import msgspec

# Each tenant chooses its own weight. A higher floor would bend ratios that people mean.
_LEAST_OF_MEAN_WEIGHT = 0.1


class Contender(msgspec.Struct, frozen=True, gc=False):
    """A member that holds or wants slots. Among equals, the first in a list goes first."""

    weight: int
    used: int
    wanted: int
    """Beyond those that it holds."""
    served_s: float = 0
    """How long it has had its share. Twice the share for a second counts as two."""


def shares_of(slots: int, contenders: Sequence[Contender]) -> list[float]:
    """What one cannot use is shared among the others."""
    least = _LEAST_OF_MEAN_WEIGHT * sum(c.weight for c in contenders) / max(len(contenders), 1)
    weights = [max(c.weight, least) for c in contenders]
    needs = [c.used + c.wanted for c in contenders]
    shares, left, weight_left = [0.0] * len(contenders), float(max(slots, 0)), sum(weights)
    for index in sorted(range(len(contenders)), key=lambda index: needs[index] / weights[index]):
        share = min(needs[index], left * weights[index] / weight_left)
        left, weight_left = left - share, weight_left - weights[index]
        # So that a whole share is not taken for a fraction.
        shares[index] = round(share, 6)
    return shares


def allocate(slots: int, contenders: Sequence[Contender]) -> list[int]:
    """How many more slots each may take now. None is taken from anyone."""
    free = slots - sum(c.used for c in contenders)
    if free <= 0:
        return [0] * len(contenders)
    shares = shares_of(slots, contenders)
    due = [max(math.floor(share) - c.used, 0) for c, share in zip(contenders, shares, strict=True)]
    if sum(due) > free:
        return _furthest_below_first(free, contenders, shares, due)
    short = [index for index, c in enumerate(contenders) if c.used + due[index] < shares[index]]
    for index in sorted(short, key=lambda index: contenders[index].served_s)[: free - sum(due)]:
        due[index] += 1
    return due


def served_after(
    elapsed_s: float, contenders: Sequence[Contender], shares: Sequence[float], clock_s: float
) -> tuple[list[float], float]:
    """Each contender's `served_s` after a while in which nothing changed, and the pool's clock.

    The clock follows the least served of those who are off their share. Nobody is ever behind it,
    so a member earns no credit while it has no work, and a new one starts level.
    """
    served, uneven = [], []
    for each, share in zip(contenders, shares, strict=True):
        served.append(each.served_s + (elapsed_s * each.used / share if share else 0))
        if each.used != share:
            uneven.append(served[-1])
    return served, max(clock_s, min(uneven, default=max(served, default=0)))


def _furthest_below_first(
    free: int, contenders: Sequence[Contender], shares: Sequence[float], due: Sequence[int]
) -> list[int]:
    granted = [0] * len(contenders)

    def place(index: int) -> tuple[float, float, int]:
        each = contenders[index]
        return (each.used + granted[index]) / shares[index], each.served_s, index

    queue = sorted(place(index) for index, count in enumerate(due) if count)
    for _ in range(free):
        index = heapq.heappop(queue)[-1]
        granted[index] += 1
        if granted[index] < due[index]:
            heapq.heappush(queue, place(index))
    return granted
