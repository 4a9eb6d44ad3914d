"""The operator's series as OpenTelemetry's data points.

The SDK's own instruments remember every set of attributes, so they would grow with each object that
has ever existed. These points are made afresh, and a series goes with its object.
"""

from __future__ import annotations

import time
from collections.abc import AsyncIterator

from opentelemetry.sdk.metrics.export import (
    AggregationTemporality,
    Gauge,
    Metric,
    NumberDataPoint,
    Sum,
)

from jobtide import __version__
from jobtide.operator.otlp.instruments import BUILD_INFO, INSTRUMENTS, Instrument, attributes
from jobtide.operator.process import Operator
from jobtide.operator.scrape import slices
from jobtide.operator.series import families
from jobtide.operator.series.family import Labels

_POINTS_PER_BATCH = 2000
_Sums = dict[tuple[str, ...], tuple[int, int]]
"""When each series began, and its last value."""


class Collector:
    """With `delta`, a counter gives its rise since the last collection."""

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
                points: list[NumberDataPoint] = []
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

    def _point(self, instrument: Instrument, labels: Labels, value: float) -> NumberDataPoint:
        if instrument.kind == "gauge":
            return NumberDataPoint(labels, 0, self._now, float(value) * instrument.factor)
        key, total = (instrument.name, *labels, *labels.values()), int(value)
        began, last = self._before.get(key, (self._before_at, 0))
        if instrument.kind == "counter" and total < last:
            # The object was made again under its name.
            began, last = self._before_at, 0
        self._sums[key] = began, total
        if self._is_delta(instrument):
            return NumberDataPoint(labels, self._before_at, self._now, total - last)
        return NumberDataPoint(labels, began, self._now, total)

    def _metric(
        self, instrument: Instrument, meaning: str, points: list[NumberDataPoint]
    ) -> Metric:
        temporality = AggregationTemporality[
            "DELTA" if self._is_delta(instrument) else "CUMULATIVE"
        ]
        data = (
            Gauge(points)
            if instrument.kind == "gauge"
            else Sum(points, temporality, is_monotonic=instrument.kind == "counter")
        )
        return Metric(instrument.name, meaning, instrument.unit, data)

    def _is_delta(self, instrument: Instrument) -> bool:
        return self._delta and instrument.kind == "counter"
