"""Every metric that has a series for each ScaledJob or trigger. What is unknown has no series."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from jobtide.scaledjob.report import Report
from jobtide.scaledjob.status import conditions
from jobtide.triggers.observation import Observation
from jobtide.triggers.reader import TriggerStatus

Labels = dict[str, str]
Kind = Literal["gauge", "counter"]
Samples = Iterable[tuple[Labels, float | None]]


class MetricFamily(NamedTuple):
    name: str
    """A counter's name gains `_total`."""
    kind: Kind
    help: str
    samples: Callable[[Report], Samples]


def _labels(report: Report, **more: str) -> Labels:
    ref = report.ref
    return {"namespace": ref.namespace, "scaledjob": ref.name, "group": ref.group, **more}


def _one(value: Callable[[Report], float | None]) -> Callable[[Report], Samples]:
    return lambda report: [(_labels(report), value(report))]


def _by(label: str, values: Callable[[Report], dict[str, int]]) -> Callable[[Report], Samples]:
    return lambda report: [(_labels(report, **{label: k}), v) for k, v in values(report).items()]


def _each_trigger(value: Callable[[TriggerStatus], float | None]) -> Callable[[Report], Samples]:
    return lambda r: [(_labels(r, trigger=t.name), value(t)) for t in r.triggers]


def _each_scaler(value: Callable[[TriggerStatus], float | None]) -> Callable[[Report], Samples]:
    def samples(report: Report) -> Iterator[tuple[Labels, float | None]]:
        for trigger in report.triggers:
            labels = {
                "namespace": report.ref.namespace,
                "scaledObject": report.ref.name,
                "scaler": trigger.scaler,
                "triggerIndex": str(trigger.index),
                "metric": trigger.metric,
                "type": "scaledjob",
            }
            yield labels, value(trigger)

    return samples


def _slots(report: Report) -> dict[str, int]:
    slots = report.plan.slots
    return {"starting": slots.starting, "running": slots.running, "terminating": slots.terminating}


def _each_observed(value: Callable[[Observation], float | None]) -> Callable[[Report], Samples]:
    return _each_trigger(lambda t: value(t.observation) if t.observation else None)


def _poll_lag(report: Report) -> Samples:
    labels = {"namespace": report.ref.namespace, "type": "scaledjob", "resource": report.ref.name}
    return [(labels, report.totals.poll_lag_s if report.triggers else None)]


OWN = (
    MetricFamily("jobtide_jobs", "gauge", "Slots in use, by state.", _by("state", _slots)),
    MetricFamily(
        "jobtide_jobs_max",
        "gauge",
        "maxReplicaCount.",
        _one(lambda r: r.scaled_job.scaling.max_replicas if r.scaled_job else None),
    ),
    MetricFamily(
        "jobtide_jobs_wanted",
        "gauge",
        "How many more Jobs the strategy last asked for, before any limit.",
        _one(lambda r: None if r.plan.backlog is None else r.plan.wanted),
    ),
    MetricFamily(
        "jobtide_jobs_stuck",
        "gauge",
        "Jobs that cannot start, keep crashing, cannot end or take no work.",
        _one(
            lambda r: (
                len(r.plan.stuck)
                if r.triggers and (r.plan.stuck or not r.plan.lookup_error)
                else None
            )
        ),
    ),
    MetricFamily(
        "jobtide_jobs_created",
        "counter",
        "Jobs that the API server stored.",
        _one(lambda r: r.totals.created),
    ),
    MetricFamily(
        "jobtide_jobs_refused",
        "counter",
        "Creates that the API server refused.",
        _one(lambda r: r.totals.refused),
    ),
    MetricFamily(
        "jobtide_jobs_finished",
        "counter",
        "Jobs seen to finish, by outcome.",
        _by("outcome", lambda r: {"succeeded": r.totals.succeeded, "failed": r.totals.failed}),
    ),
    MetricFamily(
        "jobtide_scaledjob_ready",
        "gauge",
        "1 if the Ready condition is True, else 0.",
        _one(lambda r: conditions(r)["Ready"][0] == "True"),
    ),
    MetricFamily("jobtide_scaledjob_paused", "gauge", "1 while paused.", _one(lambda r: r.paused)),
    MetricFamily(
        "jobtide_scaledjob_backoff",
        "gauge",
        "1 while Jobs are started slowly, because they keep failing or doing nothing.",
        _one(lambda r: bool(r.plan.backoff)),
    ),
    MetricFamily(
        "jobtide_scaledjob_limited",
        "gauge",
        "1, with the reason, while fewer Jobs are created than are wanted.",
        _by("reason", lambda r: {r.limit.reason: 1} if r.limit else {}),
    ),
    MetricFamily(
        "jobtide_trigger_up",
        "gauge",
        "1 if the last read gave a count, 0 if it failed.",
        _each_trigger(lambda t: 1 if t.observation else 0 if t.error else None),
    ),
    MetricFamily(
        "jobtide_trigger_backlog",
        "gauge",
        "Work that is waiting, where that is known, else the trigger's whole count.",
        _each_observed(lambda o: o.count if o.waiting is None else o.waiting),
    ),
    MetricFamily(
        "jobtide_trigger_waiting",
        "gauge",
        "Work that no worker has taken.",
        _each_observed(lambda o: o.waiting),
    ),
    MetricFamily(
        "jobtide_trigger_held",
        "gauge",
        "Work that a worker has taken and not finished.",
        _each_observed(lambda o: o.held),
    ),
)

KEDAS = (
    MetricFamily(
        "keda_scaler_metrics_value",
        "gauge",
        "The trigger's count.",
        _each_scaler(lambda t: t.observation.count if t.observation else None),
    ),
    MetricFamily(
        "keda_scaler_active",
        "gauge",
        "1 if the trigger's count is above its activation value.",
        _each_scaler(lambda t: t.observation.active if t.observation else None),
    ),
    MetricFamily(
        "keda_scaler_metrics_latency_seconds",
        "gauge",
        "How long the trigger's last read took.",
        _each_scaler(lambda t: None if t.read_at is None else t.latency_s),
    ),
    MetricFamily(
        "keda_scaler_detail_errors",
        "counter",
        "Reads of the trigger that failed.",
        _each_scaler(lambda t: t.errors),
    ),
    MetricFamily(
        "keda_scaled_job_errors",
        "counter",
        "Passes in which the spec, the template or a trigger was at fault.",
        lambda r: [({"namespace": r.ref.namespace, "scaledJob": r.ref.name}, r.totals.errors)],
    ),
    MetricFamily(
        "keda_internal_scale_loop_latency_seconds",
        "gauge",
        "How late the last poll was.",
        _poll_lag,
    ),
)
