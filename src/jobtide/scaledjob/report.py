"""All that one reconciler knows: the one source for status, metrics, `explain` and `top`."""

from __future__ import annotations

import msgspec

from jobtide.api.ref import Ref
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.status import NotReady
from jobtide.controller.totals import CommonTotals
from jobtide.manifests.problems import Problem
from jobtide.scaledjob.planner.decision import Limit, Plan
from jobtide.scaledjob.planner.jobs import Job
from jobtide.triggers.reader import TriggerStatus


class Totals(CommonTotals, kw_only=True):
    created: int = 0
    succeeded: int = 0
    failed: int = 0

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
    outdated: int | None = None
    """The slots whose Jobs run an old template. None if the current one cannot be read."""
    create_failure: Limit | None = None
    """Why the plan's Jobs have not all been stored."""
    totals: Totals

    @property
    def limit(self) -> Limit | None:
        return self.create_failure or self.plan.limit
