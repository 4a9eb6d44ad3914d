"""What every kind's reconciler counts, from the time that it started."""

from __future__ import annotations

import bisect

import msgspec

LATENCY_BOUNDS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class CommonTotals(msgspec.Struct, kw_only=True):
    refused: int = 0
    """Creates of Jobs, or writes of a count, that the API server refused."""
    errors: int = 0
    """Passes in which the object, its template or a trigger was at fault."""
    poll_lag_s: float = 0
    """How late the last poll began."""
    latency_counts: list[int] = msgspec.field(
        default_factory=lambda: [0] * (len(LATENCY_BOUNDS_S) + 1)
    )
    """Passes that added Jobs or replicas, by the time from the wake-up until that was stored."""
    latency_sum_s: float = 0

    def add_latency(self, latency_s: float) -> None:
        self.latency_counts[bisect.bisect_left(LATENCY_BOUNDS_S, latency_s)] += 1
        self.latency_sum_s += latency_s
