"""A ScaledObject in the JSON of the `/v1` routes. Fields may be added, never changed."""

from __future__ import annotations

from jobtide.controller.explanation import Failure, Finding, Item, Shape, Trigger


class Resource(Shape, frozen=True, kw_only=True):
    """A `cpu` or `memory` trigger, which only the HPA reads."""

    type: str
    container: str
    target: str
    """A share of the request, as in `60%`, or a quantity."""


class Formula(Shape, frozen=True, kw_only=True):
    text: str
    metric_type: str
    target: float
    activation_target: float
    result: float | None = None


class Fallback(Shape, frozen=True, kw_only=True):
    failure_threshold: int
    replicas: int
    behavior: str
    failures: int
    """The most that a trigger has had in a row. jobtide stops counting past the threshold."""


class Pause(Shape, frozen=True, kw_only=True):
    whole: bool
    replicas: int | None
    scale_in: bool
    scale_out: bool


class HpaMetric(Shape, frozen=True, kw_only=True):
    name: str
    current: str | None
    target: str


class Hpa(Shape, frozen=True, kw_only=True):
    """The operator knows only its name and its bounds. The rest is read from the cluster."""

    name: str
    min_replicas: int | None = None
    max_replicas: int | None = None
    desired_replicas: int | None = None
    metrics: tuple[HpaMetric, ...] = ()
    limits: tuple[Finding, ...] = ()
    """Its own reasons for not following those."""


class Decision(Shape, frozen=True, kw_only=True):
    goal: int | None
    """None where the count is the HPA's to choose."""
    arithmetic: str
    age_seconds: float


class Counts(Shape, frozen=True, kw_only=True):
    """Writes of the count, since this operator took up the ScaledObject."""

    scale_outs: int
    scale_ins: int
    refused: int


class Summary(Item, frozen=True, kw_only=True):
    kind: str = "ScaledObject"
    target: str | None = None
    """As in `Deployment/web`."""
    replicas: int | None = None
    wanted: int | None = None
    """What the triggers ask for, before any limit."""
    busy: int | None = None


class Explanation(Summary, frozen=True, kw_only=True):
    generation: int
    min_replica_count: int | None = None
    idle_replica_count: int | None = None
    polling_interval_seconds: float | None = None
    cooldown_period_seconds: float | None = None
    busy_timeout_seconds: float | None = None
    triggers: tuple[Trigger, ...] = ()
    resources: tuple[Resource, ...] = ()
    formula: Formula | None = None
    fallback: Fallback | None = None
    pause: Pause | None = None
    hpa: Hpa | None = None
    decision: Decision | None = None
    cooldown_left_seconds: float | None = None
    """Set while only the cooldown puts off the step to zero or to the idle count."""
    ready_pods: int | None = None
    busy_pods: tuple[str, ...] = ()
    overdue_pods: tuple[str, ...] = ()
    draining_pods: tuple[str, ...] = ()
    counts: Counts | None = None
    failures: tuple[Failure, ...] | None = None
    """Of the pods that exist, the latest first. They are read from the cluster."""
    findings: tuple[Finding, ...] = ()
    """The most pressing first."""
