"""jobtide's own series for each ScaledObject."""

from __future__ import annotations

from jobtide.operator.series.family import MetricFamily, Objects, itself
from jobtide.scaledobject.report import Report
from jobtide.scaledobject.status import hpa_activity, readiness

_OBJECTS = Objects[Report]("ScaledObject")
_EACH = _OBJECTS.each
_LIMITS = _OBJECTS.having(lambda r: r.plan.limit, reason=lambda limit: limit.reason)


def _writes(report: Report) -> dict[str, int]:
    return {"out": report.totals.scale_outs, "in": report.totals.scale_ins}


def _hpa_is_active(report: Report) -> bool | None:
    if not (report.hpa and report.hpa.scaling_active):
        return None
    # Whether the ScaledObject is ready changes only the message.
    return hpa_activity(*report.hpa.scaling_active, ready=False)[0] == "True"


FAMILIES: tuple[MetricFamily[Report], ...] = (
    _EACH.gauge(
        "jobtide_replicas",
        "The target's spec.replicas.",
        lambda r: r.workload.replicas if r.workload else None,
    ),
    _EACH.gauge(
        "jobtide_replicas_wanted",
        "How many replicas the triggers ask for, before any limit. It leaves out cpu and memory.",
        lambda r: r.plan.wanted,
    ),
    _EACH.gauge(
        "jobtide_replicas_min",
        "minReplicaCount.",
        lambda r: r.scaled_object.min_replicas if r.scaled_object else None,
    ),
    _EACH.gauge(
        "jobtide_replicas_max",
        "maxReplicaCount.",
        lambda r: r.scaled_object.max_replicas if r.scaled_object else None,
    ),
    _EACH.gauge(
        "jobtide_pods_busy",
        "Pods that hold work, and that a scale-in spares.",
        lambda r: None if r.plan.is_blank else len(r.plan.busy),
    ),
    _EACH.gauge(
        "jobtide_pods_overdue",
        "Pods that have been busy for longer than busyTimeout, and are no longer spared.",
        lambda r: None if r.plan.is_blank else len(r.plan.overdue),
    ),
    _EACH.gauge(
        "jobtide_pods_draining",
        "Pods that a scale-in is about to remove.",
        lambda r: None if r.plan.is_blank else len(r.plan.draining),
    ),
    _OBJECTS.by("direction", _writes).counter(
        "jobtide_scale_writes",
        "Counts that jobtide wrote to the target, by direction. An HPA's are not among them.",
        itself,
    ),
    _EACH.counter(
        "jobtide_scale_writes_refused",
        "Writes of a count that the API server refused.",
        lambda r: r.totals.refused,
    ),
    _EACH.gauge(
        "jobtide_scaledobject_ready",
        "1 if the Ready condition is True, else 0.",
        lambda r: readiness(r)[0] == "True",
    ),
    _EACH.gauge(
        "jobtide_scaledobject_paused",
        "1 while paused, if only in one direction.",
        lambda r: bool(r.pause),
    ),
    _EACH.gauge(
        "jobtide_scaledobject_fallback",
        "1 while the fallback stands in for a trigger that keeps failing.",
        lambda r: r.plan.in_fallback,
    ),
    _EACH.gauge(
        "jobtide_scaledobject_other_writer",
        "1 while jobtide writes no count, because another writer keeps undoing it.",
        lambda r: r.plan.standing_back,
    ),
    _EACH.gauge(
        "jobtide_scaledobject_hpa_active",
        "1 if the HPAActive condition is True, else 0. There is no series without an HPA.",
        _hpa_is_active,
    ),
    _LIMITS.gauge(
        "jobtide_scaledobject_limited",
        "1, with the reason, while the count is not what the triggers ask for.",
        lambda _: 1,
    ),
    *_OBJECTS.of_triggers("jobtide_scaledobject_trigger"),
)
