"""Count each trigger's failures in a row, as a fallback's threshold means them.

A failing trigger is retried sooner than it is polled. Those tries do not count, or a threshold
that was chosen to ride out a minute's outage would be spent in seconds.
"""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from jobtide.api.scaledobject.model import ScaledObject
from jobtide.scaledobject.planner.demand import HPA_PERIOD_S


class Failures(msgspec.Struct, frozen=True, gc=False):
    counts: tuple[int, ...] = ()
    """One for each external trigger. None rises further than one past the threshold."""
    next_at: tuple[float | None, ...] = ()
    """When each is next counted, if it is failing by then."""

    @property
    def due_at(self) -> float | None:
        return min((at for at in self.next_at if at is not None), default=None)

    def after(
        self,
        scaled_object: ScaledObject,
        failing: Sequence[bool | None],
        now: float,
        asked: Sequence[int] = (),
    ) -> Failures:
        """`failing` is None for a trigger with no answer yet. An HPA has `asked` for some."""
        if scaled_object.pause.whole or not (fallback := scaled_object.fallback):
            return NO_FAILURES
        period_s, most = scaled_object.polling_interval_s, fallback.failure_threshold + 1
        if not scaled_object.like_keda:
            period_s = min(period_s, HPA_PERIOD_S)
        counts, times = [], []
        for place, fails in enumerate(failing):
            count = self.counts[place] if place < len(self.counts) else 0
            at = self.next_at[place] if place < len(self.next_at) else None
            if fails and at is None:
                count, at = count + 1, now + period_s
            elif fails and at is not None:
                # The clock may have been set back.
                at = min(at, now + period_s)
                polls = int((now - at) // period_s) + 1
                count, at = count + polls + (place in asked), at + polls * period_s
            counts.append(0 if fails is False else min(count, most))
            times.append(at if fails and count < most else None)
        return Failures(tuple(counts), tuple(times))


NO_FAILURES = Failures()
