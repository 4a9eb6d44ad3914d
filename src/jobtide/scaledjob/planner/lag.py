"""How much fresher a count is than its trigger can promise.

SQS, for one, may lag by a minute and mostly lags by a second. Allowing for the whole minute would
make a steady stream wait that long. No take shows before its pod runs, which bounds the real lag.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import msgspec

from jobtide.triggers.observation import Observation

# Lower, and one lucky reading undoes what the slow ones showed.
_KEPT = 0.9
# The measure includes a boot, which is a margin already. These are for workers that boot at once.
_MARGIN, _MARGIN_S = 1.25, 2


class Lag(msgspec.Struct, frozen=True, gc=False):
    slowest_s: float | None = None
    """The longest that a recent take needed to show, from its pod's start."""
    promised_s: float = math.inf
    """The least that any reading allowed for. The rest of a reading's staleness is a known age."""

    def shown(self, after_s: float, queues: Sequence[Observation], *, in_doubt: bool) -> Lag:
        """`in_doubt`: the pod may have had its take unseen, so a long time proves nothing."""
        if in_doubt and self.slowest_s is not None:
            after_s = min(after_s, self.slowest_s)
        slowest_s = max(after_s, (self.slowest_s or 0) * _KEPT)
        return Lag(slowest_s, min(self.promised_s, *[queue.stale_s for queue in queues]))

    def slack_s(self, queues: Sequence[Observation]) -> float:
        if self.slowest_s is None or any(queue.stale_is_set for queue in queues):
            return 0
        promised_s = min(self.promised_s, *[queue.stale_s for queue in queues])
        return max(promised_s - _MARGIN * self.slowest_s - _MARGIN_S, 0)
