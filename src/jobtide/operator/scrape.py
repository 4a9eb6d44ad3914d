"""Answer a scrape from the reports as they are now, so that series go with their object."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import TypeVar

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily
from prometheus_client.registry import Collector

from jobtide import __version__
from jobtide.controller.totals import NO_LATENCIES, CommonTotals, Histogram
from jobtide.operator.process import Operator
from jobtide.operator.series import families, text
from jobtide.operator.series.family import MetricFamily

T = TypeVar("T")

# A few milliseconds of work, after which the loops get a turn. A thread would instead hold the
# interpreter's lock for 5 ms each time that the event loop touches a socket.
_SLICE = 100
_TURN_S = 0.001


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
        scaled_jobs, scaled_objects = (
            list(operator.reports()),
            list(operator.scaled_object_reports()),
        )
        parts = [_text(self._operator(operator.leading and not dry_run, operator.ready))]
        parts.append(self._to_job.scrape(report.totals for report in scaled_jobs))
        parts.append(self._to_scale.scrape(report.totals for report in scaled_objects))
        for family, sources in families(operator):
            parts.append(text.heading(family))
            parts += [text.samples(family, some) async for some in slices(sources)]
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
        self._family = MetricFamily[Histogram](name, "histogram", meaning, lambda h: [({}, h)])
        self._totals: dict[int, CommonTotals] = {}
        self._departed = NO_LATENCIES

    def scrape(self, current: Iterable[CommonTotals]) -> bytes:
        present = {id(totals): totals for totals in current}
        gone = (totals.latencies for key, totals in self._totals.items() if key not in present)
        self._totals, self._departed = present, sum(gone, self._departed)
        total = sum((totals.latencies for totals in present.values()), self._departed)
        return text.heading(self._family) + text.samples(self._family, [total])


class _Collected(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def _text(metrics: Iterable[Metric]) -> bytes:
    return generate_latest(_Collected(metrics))
