"""Answer a scrape from the reports as they are now, so that series go with their object."""

from __future__ import annotations

import asyncio
import functools
import itertools
import re
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import TypeVar

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from jobtide import __version__
from jobtide.controller.totals import NO_LATENCIES, CommonTotals, Histogram
from jobtide.operator.process import Operator
from jobtide.operator.series import families
from jobtide.operator.series.family import Labels, MetricFamily
from jobtide.runtime.redaction import CONTROLS

T = TypeVar("T")

# A few milliseconds of work, after which the loops get a turn. A thread would instead hold the
# interpreter's lock for 5 ms each time that the event loop touches a socket.
_SLICE = 100
_TURN_S = 0.001
# The format has an escape for a newline and for no other control character. Text that looks like
# one spelled out has its backslash spelled out too, so that two names never share a series.
_TO_SPELL = re.compile(rf"(?!\n){CONTROLS}|\\(?=u[0-9a-f]{{4}})")


async def slices(items: Sequence[T]) -> AsyncIterator[Sequence[T]]:
    for start in range(0, len(items), _SLICE):
        if start:
            await asyncio.sleep(_TURN_S)
        yield items[start : start + _SLICE]


class Scraper:
    def __init__(self) -> None:
        self._process = ProcessCollector(registry=None)
        self._to_job = _Latency(
            "jobtide_wakeup_to_job_seconds",
            "From a wake-up or a poll until the Jobs that it called for were stored.",
        )
        self._to_scale = _Latency(
            "jobtide_wakeup_to_scale_seconds",
            "From a wake-up or a poll until the higher count that it called for was stored.",
        )

    async def scrape(self, operator: Operator, *, dry_run: bool = False) -> bytes:
        scaled_jobs, scaled_objects = operator.reports(), operator.scaled_object_reports()
        whole = [
            *self._operator(operator.leading and not dry_run, operator.ready),
            self._to_job.histogram(report.totals for report in scaled_jobs),
            self._to_scale.histogram(report.totals for report in scaled_objects),
        ]
        parts = [_text(whole)]
        for family, sources in families(operator):
            texts = [_text([_metric(family, some)]) async for some in slices(sources)]
            # HELP and TYPE may stand only once.
            parts += [*texts[:1], *(text.split(b"\n", 2)[2] for text in texts[1:])]
        return b"".join(parts)

    def _operator(self, leading: bool, ready: bool) -> Iterator[Metric]:
        yield from self._process.collect()
        yield InfoMetricFamily("jobtide_build", "The version.", {"version": __version__})
        yield GaugeMetricFamily("jobtide_leader", "1 on the replica that scales.", leading)
        yield GaugeMetricFamily("jobtide_ready", "1 once /readyz succeeds.", ready)
        yield GaugeMetricFamily("jobtide_asyncio_tasks", "Live tasks.", len(asyncio.all_tasks()))


class _Latency:
    """One for all objects of a kind. It keeps the counts of those that go, or would seem reset."""

    def __init__(self, name: str, meaning: str) -> None:
        self._name, self._meaning = name, meaning
        self._totals: dict[int, CommonTotals] = {}
        self._departed = NO_LATENCIES

    def histogram(self, current: Iterable[CommonTotals]) -> Metric:
        present = {id(totals): totals for totals in current}
        gone = (totals.latencies for key, totals in self._totals.items() if key not in present)
        self._totals, self._departed = present, sum(gone, self._departed)
        total = sum((totals.latencies for totals in present.values()), self._departed)
        metric = Metric(self._name, self._meaning, "histogram")
        _add_histogram(metric, {}, total)
        return metric


def _metric(family: MetricFamily[T], reports: Iterable[T]) -> Metric:
    metric = Metric(family.name, family.help, family.kind)
    name = f"{family.name}_total" if family.kind == "counter" else family.name
    for report in reports:
        for labels, value in family.samples(report):
            if isinstance(value, Histogram):
                _add_histogram(metric, _spelled(labels), value)
            elif value is not None:
                metric.add_sample(name, _spelled(labels), value)
    return metric


def _add_histogram(metric: Metric, labels: Labels, times: Histogram) -> None:
    bucket = f"{metric.name}_bucket"
    for bound, count in zip(_les(times.bounds_s), itertools.accumulate(times.counts), strict=True):
        metric.add_sample(bucket, labels | {"le": bound}, count)
    metric.add_sample(f"{metric.name}_count", labels, times.count)
    metric.add_sample(f"{metric.name}_sum", labels, times.sum_s)


@functools.cache
def _les(bounds_s: tuple[float, ...]) -> tuple[str, ...]:
    return *map(floatToGoString, bounds_s), "+Inf"


def _spelled(labels: Labels) -> Labels:
    if not _TO_SPELL.search("".join(labels.values())):
        return labels
    return {k: _TO_SPELL.sub(lambda c: f"\\u{ord(c[0]):04x}", v) for k, v in labels.items()}


class _Collected(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def _text(metrics: Iterable[Metric]) -> bytes:
    return generate_latest(_Collected(metrics))
