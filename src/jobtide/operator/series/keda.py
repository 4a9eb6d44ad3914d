"""The series that KEDA has, under its names and with its labels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import msgspec

from jobtide.api.scaledobject.names import COMPOSITE_METRIC
from jobtide.operator.series.family import (
    JobReport,
    MetricFamily,
    ObjectReport,
    R,
    Report,
    Row,
    Subjects,
)


class _Scaler(msgspec.Struct, gc=False):
    """A trigger or a formula, with None for each series that it lacks."""

    value: float | None = None
    active: bool | None = None
    latency_s: float | None = None
    errors: int | None = None


def _scalers(reports: Sequence[Report]) -> list[Row[_Scaler]]:
    return [
        ((r.ref.namespace, r.ref.name, name, str(index), metric, r.ref.kind.lower()), scaler)
        for r in reports
        for name, index, metric, scaler in _scalers_of(r)
    ]


def _scalers_of(report: Report) -> Iterator[tuple[str, int, str, _Scaler]]:
    has_formula = False
    if isinstance(report, ObjectReport) and (scaled_object := report.scaled_object):
        if has_formula := bool(scaled_object.modifiers):
            for result in report.plan.metrics:
                active = result.active if result.known else None
                yield COMPOSITE_METRIC, 0, COMPOSITE_METRIC, _Scaler(result.value, active)
        elif report.triggers or report.plan.active:
            for spec in [each.spec for each in scaled_object.resources]:
                yield spec.name or "cpuMemoryScaler", spec.index, spec.type, _Scaler(active=True)
    for t in report.triggers:
        seen, latency_s = t.observation, None if t.read_at is None else t.latency_s
        # A formula ignores the triggers' own activation values, so it alone is active or not.
        active = seen.active if seen and not has_formula else None
        count = seen.count if seen else None
        yield t.scaler, t.index, t.metric, _Scaler(count, active, latency_s, t.errors)


def _names(reports: Sequence[R]) -> list[Row[R]]:
    return [((r.ref.namespace, r.ref.name), r) for r in reports]


_SCALERS = Subjects(
    ("namespace", "scaledObject", "scaler", "triggerIndex", "metric", "type"), _scalers
)
_LOOPS = Subjects[Report, Report](
    ("namespace", "type", "resource"),
    lambda reports: [((r.ref.namespace, r.ref.kind.lower(), r.ref.name), r) for r in reports],
)
_SCALED_JOBS = Subjects[JobReport, JobReport](("namespace", "scaledJob"), _names)
_SCALED_OBJECTS = Subjects[ObjectReport, ObjectReport](("namespace", "scaledObject"), _names)

OF_EITHER_KIND: tuple[MetricFamily[Report], ...] = (
    _SCALERS.gauge(
        "keda_scaler_metrics_value",
        "The trigger's count, or the formula's result.",
        lambda scaler: scaler.value,
    ),
    _SCALERS.gauge(
        "keda_scaler_active",
        "1 if that is above its activation value. Always 1 for cpu and memory.",
        lambda scaler: scaler.active,
    ),
    _SCALERS.gauge(
        "keda_scaler_metrics_latency_seconds",
        "How long the trigger's last read took.",
        lambda scaler: scaler.latency_s,
    ),
    _SCALERS.counter(
        "keda_scaler_detail_errors",
        "Reads of the trigger that failed.",
        lambda scaler: scaler.errors,
    ),
    _LOOPS.gauge(
        "keda_internal_scale_loop_latency_seconds",
        "How late the last poll was.",
        lambda r: r.totals.poll_lag_s if r.triggers else None,
    ),
)

OF_SCALED_JOBS: tuple[MetricFamily[JobReport], ...] = (
    _SCALED_JOBS.counter(
        "keda_scaled_job_errors",
        "Passes in which the spec, the template or a trigger was at fault.",
        lambda r: r.totals.errors,
    ),
)

OF_SCALED_OBJECTS: tuple[MetricFamily[ObjectReport], ...] = (
    _SCALED_OBJECTS.counter(
        "keda_scaled_object_errors",
        "Passes in which the spec, the target or a trigger was at fault.",
        lambda r: r.totals.errors,
    ),
    _SCALED_OBJECTS.gauge(
        "keda_scaled_object_paused",
        "1 while paused, if only in one direction.",
        lambda r: bool(r.pause),
    ),
)
