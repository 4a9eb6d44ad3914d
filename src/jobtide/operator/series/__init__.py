"""Every metric that has a series for each object or trigger. What is unknown has no series."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jobtide.operator.process import Operator
from jobtide.operator.series import event_sources, keda, pools, registered, scaledjob, scaledobject
from jobtide.operator.series.family import MetricFamily, R


def families(operator: Operator) -> Iterator[tuple[MetricFamily[Any], Sequence[Any]]]:
    """Each family once, with the reports to take its samples from."""
    for family, sources in _all(operator):
        yield family, list(filter(family.only, sources)) if family.only else sources


def _all(operator: Operator) -> Iterator[tuple[MetricFamily[Any], Sequence[Any]]]:
    scaled_jobs, scaled_objects = list(operator.reports()), list(operator.scaled_object_reports())
    sources = operator.event_source_reports()
    others = [*operator.authentications(), *((r.ref.kind, r.ref.namespace) for r in sources)]
    yield from registered.families(scaled_jobs, scaled_objects, others)
    yield from ((family, scaled_jobs) for family in scaledjob.FAMILIES)
    yield from ((family, scaled_jobs) for family in pools.OF_MEMBERS)
    yield from ((family, operator.pool_reports()) for family in pools.OF_POOLS)
    yield from ((family, scaled_objects) for family in scaledobject.FAMILIES)
    jobs = _one_per_name(scaled_jobs, lambda r: bool(r.triggers))
    objects = _one_per_name(scaled_objects, lambda r: bool(r.triggers or r.plan.active))
    both = [*jobs, *objects]
    yield from ((family, both) for family in keda.OF_EITHER_KIND)
    yield from ((family, jobs) for family in keda.OF_SCALED_JOBS)
    yield from ((family, objects) for family in keda.OF_SCALED_OBJECTS)
    yield from event_sources.families(sources)


def _one_per_name(reports: Sequence[R], is_scaling: Callable[[R], bool]) -> list[R]:
    """KEDA's labels cannot tell namesakes apart, so the one that is scaling speaks for both."""
    ranked = sorted(reports, key=is_scaling)
    return list({(r.ref.namespace, r.ref.name): r for r in ranked}.values())
