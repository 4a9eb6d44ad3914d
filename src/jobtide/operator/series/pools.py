"""The series of JobPools, and of the ScaledJobs that have joined one."""

from __future__ import annotations

from jobtide.operator.series.family import MetricFamily, Objects, Subjects
from jobtide.scaledjob.pools.report import PoolReport
from jobtide.scaledjob.report import Report

_POOLS = Subjects[PoolReport, PoolReport](("pool",), lambda pools: [((p.name,), p) for p in pools])
_OBJECTS = Objects[Report]("ScaledJob")
_SHARES = _OBJECTS.having(
    lambda r: share if (share := r.plan.pool) and not share.fault else None,
    pool=lambda share: share.pool,
)
_FAULTS = _OBJECTS.having(
    lambda r: share if (share := r.plan.pool) and share.fault else None,
    pool=lambda share: share.pool,
    reason=lambda share: str(share.fault),
)

OF_POOLS: tuple[MetricFamily[PoolReport], ...] = (
    _POOLS.gauge("jobtide_pool_jobs", "Slots in use.", lambda pool: pool.used),
    _POOLS.gauge("jobtide_pool_jobs_max", "maxJobs.", lambda pool: pool.max_jobs),
)

OF_MEMBERS: tuple[MetricFamily[Report], ...] = (
    _SHARES.gauge(
        "jobtide_scaledjob_pool_jobs", "The pool's slots that it holds.", lambda share: share.used
    ),
    _SHARES.gauge(
        "jobtide_scaledjob_pool_share",
        "The slots that are its due, given the weights of the members that want any.",
        lambda share: share.share,
    ),
    _FAULTS.gauge(
        "jobtide_scaledjob_pool_unavailable",
        "1, with the reason, while it cannot use its pool and so creates no Job.",
        lambda _: 1,
    ),
)
