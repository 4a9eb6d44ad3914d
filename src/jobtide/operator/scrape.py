"""Answer a scrape from the reports as they are now, so that series go with their object."""

from __future__ import annotations

import asyncio
import itertools
import re
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import TypeVar

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, InfoMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from jobtide import __version__
from jobtide.controller.totals import LATENCY_BOUNDS_S, CommonTotals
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
        self._departed = CommonTotals()

    def histogram(self, current: Iterable[CommonTotals]) -> Metric:
        present = {id(totals): totals for totals in current}
        gone = [totals for key, totals in self._totals.items() if key not in present]
        self._totals, self._departed = present, _added([self._departed, *gone])
        total = _added([self._departed, *present.values()])
        bounds = [*map(floatToGoString, LATENCY_BOUNDS_S), "+Inf"]
        buckets = list(zip(bounds, itertools.accumulate(total.latency_counts), strict=True))
        return HistogramMetricFamily(self._name, self._meaning, buckets, total.latency_sum_s)


def _added(many: Sequence[CommonTotals]) -> CommonTotals:
    counts = zip(*(totals.latency_counts for totals in many), strict=True)
    sum_s = sum(totals.latency_sum_s for totals in many)
    return CommonTotals(latency_counts=list(map(sum, counts)), latency_sum_s=sum_s)


def _metric(family: MetricFamily[T], reports: Iterable[T]) -> Metric:
    metric = Metric(family.name, family.help, family.kind)
    name = f"{family.name}_total" if family.kind == "counter" else family.name
    for report in reports:
        for labels, value in family.samples(report):
            if value is not None:
                metric.add_sample(name, _spelled(labels), value)
    return metric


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
