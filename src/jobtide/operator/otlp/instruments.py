"""The names and attributes that Prometheus series have in OpenTelemetry."""

from __future__ import annotations

from typing import Literal, NamedTuple

from jobtide.operator.series.family import Labels

SCOPE = "keda-open-telemetry-metrics"


class Instrument(NamedTuple):
    name: str
    kind: Literal["gauge", "counter", "up-down counter", "histogram"] = "gauge"
    unit: str = ""
    factor: int = 1
    """KEDA still sends its older latencies, in milliseconds."""


BUILD_INFO = Instrument("keda.build.info")
INSTRUMENTS: dict[str, tuple[Instrument, ...]] = {
    "keda_resource_registered_total": (
        Instrument("keda.resource.registered.count", "up-down counter"),
        Instrument("keda.resource.totals", "up-down counter"),
    ),
    "keda_trigger_registered_total": (
        Instrument("keda.trigger.registered.count", "up-down counter"),
        Instrument("keda.trigger.totals", "up-down counter"),
    ),
    "keda_scaler_metrics_value": (Instrument("keda.scaler.metrics.value"),),
    "keda_scaler_active": (Instrument("keda.scaler.active"),),
    "keda_scaler_metrics_latency_seconds": (
        Instrument("keda.scaler.metrics.latency.seconds", unit="s"),
        Instrument("keda.scaler.metrics.latency", factor=1000),
    ),
    "keda_scaler_detail_errors": (Instrument("keda.scaler.errors", "counter"),),
    "keda_internal_scale_loop_latency_seconds": (
        Instrument("keda.internal.scale.loop.latency.seconds", unit="s"),
        Instrument("keda.internal.scale.loop.latency", factor=1000),
    ),
    "keda_scaled_job_errors": (Instrument("keda.scaledjob.errors", "counter"),),
    "keda_scaled_object_errors": (Instrument("keda.scaledobject.errors", "counter"),),
    "keda_scaled_object_paused": (Instrument("keda.scaled.object.paused"),),
    "keda_cloudeventsource_events_emitted": (
        Instrument("keda.cloudeventsource.events.emitted.count", "counter"),
    ),
    "keda_cloudeventsource_events_queued": (Instrument("keda.cloudeventsource.events.queued"),),
    "jobtide_jobs_waiting": (Instrument("jobtide.jobs.waiting"),),
    "jobtide_jobs_deleted": (Instrument("jobtide.jobs.deleted", "counter"),),
    "jobtide_scaledjob_canary": (Instrument("jobtide.scaledjob.canary"),),
    "jobtide_scaledjob_canary_failures": (Instrument("jobtide.scaledjob.canary.failures"),),
    "jobtide_scaledjob_window_used": (Instrument("jobtide.scaledjob.window.used"),),
    "jobtide_scaledjob_pool_jobs": (Instrument("jobtide.scaledjob.pool.jobs"),),
    "jobtide_scaledjob_pool_share": (Instrument("jobtide.scaledjob.pool.share"),),
    "jobtide_scaledjob_pool_unavailable": (Instrument("jobtide.scaledjob.pool.unavailable"),),
    "jobtide_pool_jobs": (Instrument("jobtide.pool.jobs"),),
    "jobtide_pool_jobs_max": (Instrument("jobtide.pool.jobs.max"),),
    "jobtide_job_start_seconds": (Instrument("jobtide.job.start", "histogram", "s"),),
    "jobtide_job_duration_seconds": (Instrument("jobtide.job.duration", "histogram", "s"),),
}
"""By the name of the Prometheus family."""

_RENAMED = {"resource": "name", "cloudeventsource": "cloudEventSource"}
# A trigger's series has no `type` here. The names of two other attributes tell the kinds apart.
_RENAMED_FOR_TRIGGERS = {
    "scaledjob": {"scaledObject": "scaledJob"},
    "scaledobject": {"triggerIndex": "scalerIndex"},
}


def attributes(labels: Labels) -> Labels:
    if "scaler" not in labels:
        return {_RENAMED.get(key, key): value for key, value in labels.items()}
    renamed = _RENAMED_FOR_TRIGGERS[labels["type"]]
    return {renamed.get(key, key): value for key, value in labels.items() if key != "type"}
