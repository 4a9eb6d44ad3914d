"""What every kind's reconciler counts, from the time that it started."""

from __future__ import annotations

import bisect
import operator

import msgspec


class Histogram(msgspec.Struct, frozen=True, gc=False):
    """Frozen, so that all objects share the empty one until they observe something."""

    bounds_s: tuple[float, ...]
    counts: tuple[int, ...]
    """For each bound, the times above the one before and up to it. Then those above the last."""
    sum_s: float = 0

    @classmethod
    def empty(cls, *bounds_s: float) -> Histogram:
        return cls(bounds_s, (0,) * (len(bounds_s) + 1))

    @property
    def count(self) -> int:
        return sum(self.counts)

    def including(self, seconds: float) -> Histogram:
        """Clocks that disagree can make a time negative, and a sum must never fall."""
        counts = list(self.counts)
        counts[bisect.bisect_left(self.bounds_s, seconds)] += 1
        return Histogram(self.bounds_s, tuple(counts), self.sum_s + max(seconds, 0))

    def __add__(self, other: Histogram) -> Histogram:
        counts = tuple(map(operator.add, self.counts, other.counts))
        return Histogram(self.bounds_s, counts, self.sum_s + other.sum_s)

    def __sub__(self, other: Histogram) -> Histogram:
        counts = tuple(map(operator.sub, self.counts, other.counts))
        return Histogram(self.bounds_s, counts, self.sum_s - other.sum_s)


NO_LATENCIES = Histogram.empty(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class CommonTotals(msgspec.Struct, kw_only=True):
    refused: int = 0
    """Creates of Jobs, or writes of a count, that the API server refused."""
    errors: int = 0
    """Passes in which the object, its template or a trigger was at fault."""
    poll_lag_s: float = 0
    """How late the last poll began."""
    latencies: Histogram = NO_LATENCIES
    """Passes that added Jobs or replicas, by the time from the wake-up until that was stored."""

    def add_latency(self, latency_s: float) -> None:
        self.latencies = self.latencies.including(latency_s)
