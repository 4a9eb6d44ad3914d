"""Every metric that has a series for each object or trigger. What is unknown has no series."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from jobtide.operator.process import Operator
from jobtide.operator.series import event_sources, keda, pools, registered, scaledjob, scaledobject
from jobtide.operator.series.family import MetricFamily, Part, R
from jobtide.operator.turns import slices

_OF_SCALED_JOBS = (*scaledjob.FAMILIES, *pools.OF_MEMBERS)
FAMILIES: tuple[MetricFamily[Any], ...] = (
    *registered.FAMILIES,
    *_OF_SCALED_JOBS,
    *pools.OF_POOLS,
    *scaledobject.FAMILIES,
    *keda.OF_EITHER_KIND,
    *keda.OF_SCALED_JOBS,
    *keda.OF_SCALED_OBJECTS,
    *event_sources.FAMILIES,
)


def parts(operator: Operator) -> Iterator[Part]:
    """All series, a few objects at a time, so that few reports exist at once."""
    counts = registered.Counts()
    yield from _of_kind(
        counts.counting(operator.reports()),
        _OF_SCALED_JOBS,
        (*keda.OF_EITHER_KIND, *keda.OF_SCALED_JOBS),
        lambda r: bool(r.triggers),
    )
    yield from _of_kind(
        counts.counting(operator.scaled_object_reports()),
        scaledobject.FAMILIES,
        (*keda.OF_EITHER_KIND, *keda.OF_SCALED_OBJECTS),
        lambda r: bool(r.triggers or r.plan.active),
    )
    sources = operator.event_source_reports()
    counts.objects.update(operator.authentications())
    counts.objects.update((source.ref.kind, source.ref.namespace) for source in sources)
    yield from ((pools.OF_POOLS, some) for some in slices(operator.pool_reports()))
    for family, rows in (*counts.rows(), *event_sources.rows(sources)):
        yield from (([family], some) for some in slices(rows))


def _of_kind(
    reports: Iterable[R],
    own: Sequence[MetricFamily[R]],
    kedas: Sequence[MetricFamily[R]],
    is_scaling: Callable[[R], bool],
) -> Iterator[Part]:
    """KEDA's labels cannot tell namesakes apart, so the one that is scaling speaks for both."""
    named: set[str] = set()
    resting: list[R] = []

    def is_first(report: R) -> bool:
        before = len(named)
        named.add(str(report.ref))
        return len(named) > before

    for some in slices(reports, lambda report: len(report.triggers) or 1):
        yield own, some
        yield kedas, [report for report in some if is_scaling(report) and is_first(report)]
        resting += [report for report in some if not is_scaling(report)]
    for some in slices(reversed(resting)):
        yield kedas, list(filter(is_first, some))
