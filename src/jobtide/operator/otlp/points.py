"""The operator's series as OpenTelemetry's data points.

The SDK's own instruments remember every set of attributes, so they would grow with each object that
has ever existed. These points are made afresh, and a series goes with its object.
"""

from __future__ import annotations

import time
from collections.abc import AsyncIterator
from typing import Any, TypeVar

from opentelemetry.sdk.metrics.export import (
    AggregationTemporality,
    Gauge,
    HistogramDataPoint,
    Metric,
    NumberDataPoint,
    Sum,
)
from opentelemetry.sdk.metrics.export import Histogram as HistogramData

from jobtide import __version__
from jobtide.controller.totals import Histogram
from jobtide.operator.otlp.instruments import BUILD_INFO, INSTRUMENTS, Instrument, attributes
from jobtide.operator.process import Operator
from jobtide.operator.scrape import slices
from jobtide.operator.series import families
from jobtide.operator.series.family import Labels

T = TypeVar("T", int, Histogram)

_POINTS_PER_BATCH = 2000
_Point = NumberDataPoint | HistogramDataPoint
_Sums = dict[tuple[str, ...], tuple[int, Any]]
"""When each series began, and its last value."""


class Collector:
    """With `delta`, a counter or a histogram gives its rise since the last collection."""

    def __init__(self, operator: Operator, *, delta: bool) -> None:
        self._operator, self._delta = operator, delta
        self._before: _Sums = {}
        self._sums: _Sums = {}
        self._before_at = self._now = time.time_ns()

    async def batches(self) -> AsyncIterator[list[Metric]]:
        """One collection. In parts, since all the points of a large fleet take much memory."""
        self._before, self._sums = self._sums, {}
        self._before_at, self._now = self._now, time.time_ns()
        build = self._point(BUILD_INFO, {"version": __version__}, 1)
        batch, size = [self._metric(BUILD_INFO, "The version.", [build])], 1
        for family, sources in families(self._operator):
            for instrument in INSTRUMENTS.get(family.name, ()):
                points: list[_Point] = []
                async for some in slices(sources):
                    points += (
                        self._point(instrument, attributes(labels), value)
                        for source in some
                        for labels, value in family.samples(source)
                        if value is not None
                    )
                    if points and size + len(points) >= _POINTS_PER_BATCH:
                        yield [*batch, self._metric(instrument, family.help, points)]
                        batch, size, points = [], 0, []
                if points:
                    batch.append(self._metric(instrument, family.help, points))
                    size += len(points)
        if batch:
            yield batch

    def _point(self, instrument: Instrument, labels: Labels, value: float | Histogram) -> _Point:
        now = self._now
        if isinstance(value, Histogram):
            began, times = self._since(instrument, labels, value)
            # The encoder leaves out a least and a greatest time that are None.
            unknown: Any = None
            counts, bounds = times.counts, times.bounds_s
            return HistogramDataPoint(
                labels, began, now, times.count, times.sum_s, counts, bounds, unknown, unknown
            )
        if instrument.kind == "gauge":
            return NumberDataPoint(labels, 0, now, float(value) * instrument.factor)
        began, total = self._since(instrument, labels, int(value))
        return NumberDataPoint(labels, began, now, total)

    def _since(self, instrument: Instrument, labels: Labels, total: T) -> tuple[int, T]:
        """When a point begins, and what has been counted since then."""
        key = (instrument.name, *labels, *labels.values())
        began, last = self._before.get(key, (self._before_at, None))
        if last is not None and instrument.kind != "up-down counter" and _fell(last, total):
            # The object was made again under its name.
            began, last = self._before_at, None
        self._sums[key] = began, total
        if self._is_delta(instrument):
            return self._before_at, total if last is None else total - last
        return began, total

    def _metric(self, instrument: Instrument, meaning: str, points: list[Any]) -> Metric:
        temporality = AggregationTemporality[
            "DELTA" if self._is_delta(instrument) else "CUMULATIVE"
        ]
        data: Gauge | Sum | HistogramData
        if instrument.kind == "gauge":
            data = Gauge(points)
        elif instrument.kind == "histogram":
            data = HistogramData(points, temporality)
        else:
            data = Sum(points, temporality, is_monotonic=instrument.kind == "counter")
        return Metric(instrument.name, meaning, instrument.unit, data)

    def _is_delta(self, instrument: Instrument) -> bool:
        return self._delta and instrument.kind in ("counter", "histogram")


def _fell(last: T, total: T) -> bool:
    if isinstance(total, Histogram):
        rise = total - last
        return min(rise.counts) < 0 or rise.sum_s < 0
    return total < last
