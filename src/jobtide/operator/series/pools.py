"""The series of JobPools, and of the ScaledJobs that have joined one."""

from __future__ import annotations

from collections.abc import Callable

from jobtide.operator.series.family import MetricFamily, Samples, labels_of
from jobtide.scaledjob.planner.share import Share
from jobtide.scaledjob.pools.report import PoolReport
from jobtide.scaledjob.report import Report


def _of_member(name: str, meaning: str, value: Callable[[Share], float]) -> MetricFamily[Report]:
    def samples(report: Report) -> Samples:
        if (share := report.plan.pool) and not share.fault:
            yield labels_of(report.ref, pool=share.pool), value(share)

    return MetricFamily(name, "gauge", meaning, samples, only=lambda r: r.plan.pool)


def _unavailable(report: Report) -> Samples:
    if (share := report.plan.pool) and share.fault:
        yield labels_of(report.ref, pool=share.pool, reason=share.fault), 1


OF_POOLS: tuple[MetricFamily[PoolReport], ...] = (
    MetricFamily(
        "jobtide_pool_jobs", "gauge", "Slots in use.", lambda p: [({"pool": p.name}, p.used)]
    ),
    MetricFamily(
        "jobtide_pool_jobs_max", "gauge", "maxJobs.", lambda p: [({"pool": p.name}, p.max_jobs)]
    ),
)

OF_MEMBERS: tuple[MetricFamily[Report], ...] = (
    _of_member("jobtide_scaledjob_pool_jobs", "The pool's slots that it holds.", lambda s: s.used),
    _of_member(
        "jobtide_scaledjob_pool_share",
        "The slots that are its due, given the weights of the members that want any.",
        lambda s: s.share,
    ),
    MetricFamily(
        "jobtide_scaledjob_pool_unavailable",
        "gauge",
        "1, with the reason, while it cannot use its pool and so creates no Job.",
        _unavailable,
        only=lambda r: r.plan.pool,
    ),
)
