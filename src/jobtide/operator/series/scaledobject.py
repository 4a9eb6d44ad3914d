"""jobtide's own series for each ScaledObject."""

from __future__ import annotations

from jobtide.operator.series.family import MetricFamily, by, of_triggers, one
from jobtide.scaledobject.report import Report
from jobtide.scaledobject.status import conditions


def _hpa_is_active(report: Report) -> bool | None:
    stated = conditions(report).get("HPAActive") if report.hpa else None
    return stated[0] == "True" if stated else None


FAMILIES: tuple[MetricFamily[Report], ...] = (
    MetricFamily(
        "jobtide_replicas",
        "gauge",
        "The target's spec.replicas.",
        one(lambda r: r.workload.replicas if r.workload else None),
    ),
    MetricFamily(
        "jobtide_replicas_wanted",
        "gauge",
        "How many replicas the triggers ask for, before any limit. It leaves out cpu and memory.",
        one(lambda r: r.plan.wanted),
    ),
    MetricFamily(
        "jobtide_replicas_min",
        "gauge",
        "minReplicaCount.",
        one(lambda r: r.scaled_object.min_replicas if r.scaled_object else None),
    ),
    MetricFamily(
        "jobtide_replicas_max",
        "gauge",
        "maxReplicaCount.",
        one(lambda r: r.scaled_object.max_replicas if r.scaled_object else None),
    ),
    MetricFamily(
        "jobtide_pods_busy",
        "gauge",
        "Pods that hold work, and that a scale-in spares.",
        one(lambda r: None if r.plan.is_blank else len(r.plan.busy)),
    ),
    MetricFamily(
        "jobtide_pods_overdue",
        "gauge",
        "Pods that have been busy for longer than busyTimeout, and are no longer spared.",
        one(lambda r: None if r.plan.is_blank else len(r.plan.overdue)),
    ),
    MetricFamily(
        "jobtide_pods_draining",
        "gauge",
        "Pods that a scale-in is about to remove.",
        one(lambda r: None if r.plan.is_blank else len(r.plan.draining)),
    ),
    MetricFamily(
        "jobtide_scale_writes",
        "counter",
        "Counts that jobtide wrote to the target, by direction. An HPA's are not among them.",
        by("direction", lambda r: {"out": r.totals.scale_outs, "in": r.totals.scale_ins}),
    ),
    MetricFamily(
        "jobtide_scale_writes_refused",
        "counter",
        "Writes of a count that the API server refused.",
        one(lambda r: r.totals.refused),
    ),
    MetricFamily(
        "jobtide_scaledobject_ready",
        "gauge",
        "1 if the Ready condition is True, else 0.",
        one(lambda r: conditions(r)["Ready"][0] == "True"),
    ),
    MetricFamily(
        "jobtide_scaledobject_paused",
        "gauge",
        "1 while paused, if only in one direction.",
        one(lambda r: bool(r.pause)),
    ),
    MetricFamily(
        "jobtide_scaledobject_fallback",
        "gauge",
        "1 while the fallback stands in for a trigger that keeps failing.",
        one(lambda r: r.plan.in_fallback),
    ),
    MetricFamily(
        "jobtide_scaledobject_other_writer",
        "gauge",
        "1 while jobtide writes no count, because another writer keeps undoing it.",
        one(lambda r: r.plan.standing_back),
    ),
    MetricFamily(
        "jobtide_scaledobject_hpa_active",
        "gauge",
        "1 if the HPAActive condition is True, else 0. There is no series without an HPA.",
        one(_hpa_is_active),
    ),
    MetricFamily(
        "jobtide_scaledobject_limited",
        "gauge",
        "1, with the reason, while the count is not what the triggers ask for.",
        by("reason", lambda r: {r.plan.limit.reason: 1} if r.plan.limit else {}),
    ),
    *of_triggers("jobtide_scaledobject_trigger"),
)
