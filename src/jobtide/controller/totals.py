"""What every kind's reconciler counts, from the time that it started."""

from __future__ import annotations

import bisect
import operator
import struct

import msgspec

_COUNT_BITS = 64


class Histogram(msgspec.Struct, frozen=True, gc=False):
    """Frozen, so that all objects share the empty one until they observe something."""

    bounds_s: tuple[float, ...]
    packed: int = 0
    """The counts side by side, the first in the lowest bits. A tuple is about thrice the size."""
    sum_s: float = 0

    @classmethod
    def empty(cls, *bounds_s: float) -> Histogram:
        return cls(bounds_s)

    @property
    def counts(self) -> tuple[int, ...]:
        """For each bound, the times above the one before and up to it. Then the rest."""
        size = len(self.bounds_s) + 1
        return struct.unpack(f"<{size}Q", self.packed.to_bytes(size * _COUNT_BITS // 8, "little"))

    @property
    def count(self) -> int:
        return sum(self.counts)

    def including(self, seconds: float) -> Histogram:
        """Clocks that disagree can make a time negative, and a sum must never fall."""
        one = 1 << _COUNT_BITS * bisect.bisect_left(self.bounds_s, seconds)
        return Histogram(self.bounds_s, self.packed + one, self.sum_s + max(seconds, 0))

    def __bool__(self) -> bool:
        return bool(self.packed)

    def __ge__(self, other: Histogram) -> bool:
        """Whether it can have grown from the other, which can then be subtracted."""
        return self.sum_s >= other.sum_s and all(map(operator.ge, self.counts, other.counts))

    def __sub__(self, other: Histogram) -> Histogram:
        return Histogram(self.bounds_s, self.packed - other.packed, self.sum_s - other.sum_s)


_NO_LATENCIES = Histogram.empty(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_latencies: dict[type[CommonTotals], Histogram] = {}


class CommonTotals(msgspec.Struct, kw_only=True, gc=False):
    refused: int = 0
    """Creates of Jobs, or writes of a count, that the API server refused."""
    errors: int = 0
    """Passes in which the object, its template or a trigger was at fault."""
    poll_lag_s: float = 0
    """How late the last poll began."""

    @classmethod
    def latencies(cls) -> Histogram:
        """Passes that added Jobs or replicas, by the time from the wake-up until that was stored.

        The process has one for each kind, which so does not fall when an object goes.
        """
        return _latencies.get(cls, _NO_LATENCIES)

    @classmethod
    def add_latency(cls, latency_s: float) -> None:
        _latencies[cls] = cls.latencies().including(latency_s)
