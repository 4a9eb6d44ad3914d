"""Jobs beyond the work, which find out whether a doubted worker is going to take any.

A worker is doubted when it is silent, or when a hint says that it may have taken unseen. A probe is
no particular Job: it is a claim more than the work calls for. When a Job that was made after the
doubt is seen to take work, the probe is answered, and one doubted worker gives up its claim.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import msgspec

from jobtide.scaledjob.planner.arithmetic import EPSILON
from jobtide.scaledjob.planner.claims import Claim, spend, unspent
from jobtide.scaledjob.planner.departures import Amounts, less, total

MOST_UNANSWERED = 3
# A Job's creation time is cut to the second.
_ROUNDING_S = 1


class Probes(msgspec.Struct, kw_only=True, gc=False):
    """Changed only by the pass that made it."""

    hints: Amounts = ()
    allowance: int = 1
    """How many may be unanswered before any has had its time."""
    not_before: float = -math.inf
    most: float = 0
    """The most that were allowed since work began to wait."""

    def allowed(self, silent_since: float, wait_s: float, now: float) -> tuple[int, float]:
        """How many may be unanswered now, and when one more may be."""
        if now < self.not_before:
            return 0, self.not_before
        count, next_at = self.allowance, max(silent_since, self.not_before)
        while count < MOST_UNANSWERED:
            wait_s *= 2
            next_at += wait_s
            if now < next_at:
                return count, next_at
            count += 1
        return count, math.inf

    def have_had_time(self, silent_since: float, wait_s: float, now: float) -> bool:
        return now >= max(silent_since, self.not_before) + 2 * wait_s

    def use_hints(self, amount: float) -> float:
        """Returns how much of `amount` there were hints for."""
        used = min(amount, total(self.hints))
        self.hints = less(self.hints, amount)
        return used

    def answer_silence(self, silent: Sequence[Claim], others: Sequence[Claim], most: float) -> bool:
        """One of the `others` took work. It counts if any of them was made after a doubt."""
        doubted_at = min([silent[0].silent_at, *[at for at, _ in self.hints[:1]]])
        amount = min(most, sum([c.share for c in others if _made_at(c) >= doubted_at]))
        self.use_hints(amount)
        return amount - spend(silent, amount) > EPSILON

    def answer_hints(self, running: Sequence[Claim], until: float, most: float) -> bool:
        """The takes have reached a Job made at `until`, which bears out the hints before it."""
        amount = min(most, unspent(running), total([h for h in self.hints if h[0] <= until]))
        self.use_hints(amount)
        spend(running, amount)
        return amount > EPSILON

    def widen(self, not_before: float) -> None:
        self.allowance = min(self.allowance + 1, MOST_UNANSWERED)
        self.not_before = max(self.not_before, not_before)


def last_made_at(claims: Sequence[Claim]) -> float:
    return max(map(_made_at, claims), default=-math.inf)


def _made_at(claim: Claim) -> float:
    return claim.job.created_at + _ROUNDING_S
