"""Answer a scrape from the reports as they are now, so that series go with their object."""

from __future__ import annotations

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Iterator

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily
from prometheus_client.registry import Collector

from jobtide import __version__
from jobtide.operator import series
from jobtide.operator.compressed import Body, Compressor
from jobtide.operator.process import Operator
from jobtide.operator.series import text
from jobtide.operator.series.family import of_rows
from jobtide.operator.turns import in_turns
from jobtide.scaledjob.report import Totals as JobTotals
from jobtide.scaledobject.report import Totals as ObjectTotals

_PROCESS = ProcessCollector(registry=None)
_TO_JOB = of_rows(
    "jobtide_wakeup_to_job_seconds",
    "histogram",
    "From a wake-up or a poll until the Jobs that it called for were stored.",
)
_TO_SCALE = of_rows(
    "jobtide_wakeup_to_scale_seconds",
    "histogram",
    "From a wake-up or a poll until the higher count that it called for was stored.",
)


async def scrape(operator: Operator, *, dry_run: bool = False) -> Body:
    """The format wants each family's lines together, so they wait, compressed, for the last."""
    compress, pieces = Compressor(), defaultdict[str, list[bytes]](list)
    async for name, lines in in_turns(_lines(operator, dry_run)):
        pieces[name] += compress(lines)
    return await Body.of(list(itertools.chain.from_iterable(pieces.values())))


def _lines(operator: Operator, dry_run: bool) -> Iterator[tuple[str, bytes]]:
    """A few at a time, with the name of their family."""
    yield "", generate_latest(_Replica(operator.leading and not dry_run, operator.ready))
    for family in (_TO_JOB, _TO_SCALE, *series.FAMILIES):
        yield family.name, text.heading(family)
    for family, totals in (_TO_JOB, JobTotals), (_TO_SCALE, ObjectTotals):
        yield from text.samples([family], [((), totals.latencies())])
    for families, sources in series.parts(operator):
        yield from text.samples(families, sources)


class _Replica(Collector):
    def __init__(self, leading: bool, ready: bool) -> None:
        self._leading, self._ready = leading, ready

    def collect(self) -> Iterator[Metric]:
        yield from _PROCESS.collect()
        yield InfoMetricFamily("jobtide_build", "The version.", {"version": __version__})
        yield GaugeMetricFamily("jobtide_leader", "1 on the replica that scales.", self._leading)
        yield GaugeMetricFamily("jobtide_ready", "1 once /readyz succeeds.", self._ready)
        yield GaugeMetricFamily("jobtide_asyncio_tasks", "Live tasks.", len(asyncio.all_tasks()))
