"""The operator's series as OpenTelemetry's data points.

The SDK's own instruments remember every set of attributes, so they would grow with each object that
has ever existed. These points are made afresh, and a series goes with its object.
"""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Iterator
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
from jobtide.operator import series
from jobtide.operator.otlp.instruments import BUILD_INFO, INSTRUMENTS, Instrument, attributes
from jobtide.operator.process import Operator
from jobtide.operator.series.family import Labels
from jobtide.operator.turns import InTurns, in_turns

T = TypeVar("T", int, Histogram)

# The library copies a whole request in one go, while the loop waits. gRPC's usual limit is 4 MiB.
_POINTS_PER_BATCH = 500
_Point = NumberDataPoint | HistogramDataPoint
_Batch = dict[tuple[Instrument, str], list[_Point]]
_Sums = dict[int, tuple[int, Any]]
"""When each series began, and its last value. The key is a hash, since labels take far more."""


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
        batch: _Batch = {}
        size = 0
        async for instrument, meaning, point in in_turns(self._points()):
            if size == _POINTS_PER_BATCH:
                yield self._metrics(batch)
                batch, size = {}, 0
            batch.setdefault((instrument, meaning), []).append(point)
            size += 1
        self._before = {}
        yield self._metrics(batch)

    def _points(self) -> Iterator[tuple[Instrument, str, _Point]]:
        yield BUILD_INFO, "The version.", self._point(BUILD_INFO, {"version": __version__}, 1)
        for families, sources in series.parts(self._operator):
            for family in families:
                if not (instruments := INSTRUMENTS.get(family.name)):
                    continue
                for labels, value in family.samples(*sources):
                    if value is not None:
                        named = attributes(labels)
                        for each in instruments:
                            yield each, family.help, self._point(each, named, value)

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
        key = hash((instrument.name, *labels, *labels.values()))
        began, last = self._before.pop(key, (self._before_at, None))
        if last is not None and instrument.kind != "up-down counter" and not total >= last:
            # The object was made again under its name.
            began, last = self._before_at, None
        self._sums[key] = began, total
        if self._is_delta(instrument):
            return self._before_at, total if last is None else total - last
        return began, total

    def _metrics(self, batch: _Batch) -> list[Metric]:
        return [self._metric(*key, points) for key, points in batch.items()]

    def _metric(self, instrument: Instrument, meaning: str, points: list[Any]) -> Metric:
        temporality = AggregationTemporality[
            "DELTA" if self._is_delta(instrument) else "CUMULATIVE"
        ]
        points = InTurns(points)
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
