"""All that one reconciler knows: the one source for status, metrics, `explain` and `top`."""

from __future__ import annotations

import bisect

import msgspec

from jobtide.api.ref import Ref
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.status import NotReady
from jobtide.manifests.problems import Problem
from jobtide.scaledjob.planner.decision import Limit, Plan
from jobtide.scaledjob.planner.jobs import Job
from jobtide.triggers.reader import TriggerStatus

LATENCY_BOUNDS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Totals(msgspec.Struct, kw_only=True):
    """Counted since the reconciler started."""

    created: int = 0
    refused: int = 0
    succeeded: int = 0
    failed: int = 0
    errors: int = 0
    """Passes in which the spec, the template or a trigger was at fault."""
    poll_lag_s: float = 0
    """How late the last poll began."""
    latency_counts: list[int] = msgspec.field(
        default_factory=lambda: [0] * (len(LATENCY_BOUNDS_S) + 1)
    )
    """Passes that created Jobs, by the time from the wake-up until they were stored."""
    latency_sum_s: float = 0

    def add_created(self, count: int, latency_s: float) -> None:
        self.created += count
        self.latency_counts[bisect.bisect_left(LATENCY_BOUNDS_S, latency_s)] += 1
        self.latency_sum_s += latency_s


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
    outdated: int | None = None
    """The slots whose Jobs run an old template. None if the current one cannot be read."""
    create_failure: Limit | None = None
    """Why the plan's Jobs have not all been stored."""
    totals: Totals

    @property
    def limit(self) -> Limit | None:
        return self.create_failure or self.plan.limit
