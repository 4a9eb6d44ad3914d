"""All that one reconciler knows: the one source for status, metrics, `explain` and `top`."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from jobtide.api.ref import Ref
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.status import NotReady
from jobtide.controller.totals import CommonTotals, Histogram
from jobtide.manifests.problems import Problem
from jobtide.scaledjob.planner.decision import Limit, Plan
from jobtide.scaledjob.planner.jobs import Job
from jobtide.triggers.reader import TriggerStatus

_HOUR_S, _DAY_S = 3600, 86400
# Each bound is one more series for every ScaledJob that runs Jobs.
_NO_WAITS = Histogram.empty(2, 5, 15, 60, 180, 600, 1800, 2 * _HOUR_S, 6 * _HOUR_S, _DAY_S)
_NO_DURATIONS = Histogram.empty(
    5, 15, 60, 300, 900, _HOUR_S, 3 * _HOUR_S, 8 * _HOUR_S, _DAY_S, 3 * _DAY_S, 7 * _DAY_S
)


class Totals(CommonTotals, kw_only=True):
    created: int = 0
    succeeded: int = 0
    failed: int = 0
    waits: Histogram = _NO_WAITS
    """Jobs by the time from their creation until a worker ran."""
    successes: Histogram = _NO_DURATIONS
    failures: Histogram = _NO_DURATIONS
    """Jobs by the time from then until they ended."""

    def add_created(self, count: int, latency_s: float) -> None:
        self.created += count
        self.add_latency(latency_s)


class Report(msgspec.Struct, frozen=True, kw_only=True):
    ref: Ref
    generation: int
    at: float
    """When the plan was made."""
    scaled_job: ScaledJob | None
    """None if the spec is invalid. Its triggers and template can hold secrets."""
    paused: bool
    not_ready: NotReady | None
    warnings: tuple[Problem, ...]
    triggers: tuple[TriggerStatus, ...]
    plan: Plan
    jobs: tuple[Job, ...]
    departed_failures: tuple[Job, ...] = ()
    """The last few Jobs that had a failure and have been deleted."""
    outdated: int | None = None
    """The slots whose Jobs run an old template. None if the current one cannot be read."""
    create_failure: Limit | None = None
    """Why the plan's Jobs have not all been stored."""
    totals: Totals
    deleted: Mapping[str, int] = {}
    """The Jobs that were deleted here, by `Deletion.reason`."""

    @property
    def limit(self) -> Limit | None:
        return self.create_failure or self.plan.limit
