"""The series that KEDA has, under its names and with its labels."""

from __future__ import annotations

from collections.abc import Callable

from jobtide.api.ref import Ref
from jobtide.api.scaledobject.names import COMPOSITE_METRIC
from jobtide.operator.series.family import (
    JobReport,
    Labels,
    MetricFamily,
    ObjectReport,
    Report,
    Samples,
)
from jobtide.triggers.reader import TriggerStatus


def _scaler(ref: Ref, scaler: str, index: int, metric: str) -> Labels:
    return {
        "namespace": ref.namespace,
        "scaledObject": ref.name,
        "scaler": scaler,
        "triggerIndex": str(index),
        "metric": metric,
        "type": ref.kind.lower(),
    }


def _each_scaler(report: Report, value: Callable[[TriggerStatus], float | None]) -> Samples:
    return [(_scaler(report.ref, t.scaler, t.index, t.metric), value(t)) for t in report.triggers]


def _values(report: Report) -> Samples:
    yield from _each_scaler(report, lambda t: t.observation.count if t.observation else None)
    if isinstance(report, ObjectReport) and report.scaled_object and report.scaled_object.modifiers:
        yield from ((_composite(report.ref), metric.value) for metric in report.plan.metrics)


def _activity(report: Report) -> Samples:
    # A formula ignores the triggers' own activation values, so it alone is active or not.
    if isinstance(report, ObjectReport) and (scaled_object := report.scaled_object):
        ref, plan = report.ref, report.plan
        if scaled_object.modifiers:
            yield from ((_composite(ref), m.active if m.known else None) for m in plan.metrics)
            return
        if report.triggers or plan.active:
            for spec in (each.spec for each in scaled_object.resources):
                yield _scaler(ref, spec.name or "cpuMemoryScaler", spec.index, spec.type), 1
    yield from _each_scaler(report, lambda t: t.observation.active if t.observation else None)


def _composite(ref: Ref) -> Labels:
    return _scaler(ref, COMPOSITE_METRIC, 0, COMPOSITE_METRIC)


def _poll_lag(report: Report) -> Samples:
    ref = report.ref
    labels = {"namespace": ref.namespace, "type": ref.kind.lower(), "resource": ref.name}
    return [(labels, report.totals.poll_lag_s if report.triggers else None)]


OF_EITHER_KIND: tuple[MetricFamily[Report], ...] = (
    MetricFamily(
        "keda_scaler_metrics_value",
        "gauge",
        "The trigger's count, or the formula's result.",
        _values,
    ),
    MetricFamily(
        "keda_scaler_active",
        "gauge",
        "1 if that is above its activation value. Always 1 for cpu and memory.",
        _activity,
    ),
    MetricFamily(
        "keda_scaler_metrics_latency_seconds",
        "gauge",
        "How long the trigger's last read took.",
        lambda r: _each_scaler(r, lambda t: None if t.read_at is None else t.latency_s),
    ),
    MetricFamily(
        "keda_scaler_detail_errors",
        "counter",
        "Reads of the trigger that failed.",
        lambda r: _each_scaler(r, lambda t: t.errors),
    ),
    MetricFamily(
        "keda_internal_scale_loop_latency_seconds",
        "gauge",
        "How late the last poll was.",
        _poll_lag,
    ),
)

OF_SCALED_JOBS: tuple[MetricFamily[JobReport], ...] = (
    MetricFamily(
        "keda_scaled_job_errors",
        "counter",
        "Passes in which the spec, the template or a trigger was at fault.",
        lambda r: [({"namespace": r.ref.namespace, "scaledJob": r.ref.name}, r.totals.errors)],
    ),
)

OF_SCALED_OBJECTS: tuple[MetricFamily[ObjectReport], ...] = (
    MetricFamily(
        "keda_scaled_object_errors",
        "counter",
        "Passes in which the spec, the target or a trigger was at fault.",
        lambda r: [({"namespace": r.ref.namespace, "scaledObject": r.ref.name}, r.totals.errors)],
    ),
    MetricFamily(
        "keda_scaled_object_paused",
        "gauge",
        "1 while paused, if only in one direction.",
        lambda r: [({"namespace": r.ref.namespace, "scaledObject": r.ref.name}, bool(r.pause))],
    ),
)
