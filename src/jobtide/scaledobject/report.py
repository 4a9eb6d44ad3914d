"""All that one reconciler knows: the one source for status, metrics, `explain` and `top`."""

from __future__ import annotations

import msgspec

from jobtide.api.ref import Ref
from jobtide.api.scaledobject.model import Pause, ScaledObject
from jobtide.api.status import Condition, NotReady
from jobtide.controller.totals import CommonTotals
from jobtide.manifests.problems import Problem
from jobtide.scaledobject.planner.decision import Plan
from jobtide.scaledobject.planner.snapshot import Workload
from jobtide.triggers.reader import TriggerStatus


class Totals(CommonTotals, kw_only=True):
    scale_outs: int = 0
    scale_ins: int = 0


class HpaReport(msgspec.Struct, frozen=True, gc=False):
    name: str
    scaling_active: Condition | None
    """The HPA's own condition of that name."""


class Report(msgspec.Struct, frozen=True, kw_only=True):
    ref: Ref
    generation: int
    at: float
    """When the plan was made."""
    scaled_object: ScaledObject | None
    """None if the spec is invalid. Its triggers can hold secrets."""
    pause: Pause
    not_ready: NotReady | None
    plan: Plan
    workload: Workload | None = None
    """The target as the plan saw it. None if it could not be read."""
    resource: str = ""
    """The plural of the target's kind."""
    original_replicas: int | None = None
    hpa: HpaReport | None = None
    warnings: tuple[Problem, ...] = ()
    triggers: tuple[TriggerStatus, ...] = ()
    """The external ones, while they are being read."""
    metric_names: tuple[str, ...] = ()
    """What the HPA and `status` call each of those."""
    failures: tuple[int, ...] = ()
    """For each of those, under a fallback."""
    totals: Totals
