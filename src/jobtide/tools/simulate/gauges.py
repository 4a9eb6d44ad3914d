"""What a manifest says of its trigger, read without reaching the server."""

from __future__ import annotations

from msgspec.structs import replace

from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.problems import Problem, SpecError
from jobtide.tools.simulate.queue import Evidence, Gauge
from jobtide.triggers.binding import bind_offline
from jobtide.triggers.catalog import find
from jobtide.triggers.check import includes_held
from jobtide.triggers.settings import all_fields

# Each family has its own name for the setting. The first that has a value counts.
_TARGETS = """
target lag_count list_length stream_length queue_length message_count lag_threshold threshold
target_value target_query_value query_value target_queue_size target_pipelines_queue_length
target_workflow_queue_length target_object_count blob_count file_count value
"""
_TRACKED = ("redis", "redis-cluster", "redis-sentinel")
_COUNTERS = ("nats-jetstream", "redis-streams", "redis-cluster-streams", "redis-sentinel-streams")
_HELD_UNTIL_DONE = ("azure-pipelines", "github-runner", "selenium-grid")
_SPLITS = ("aws-sqs-queue", "beanstalkd", *_HELD_UNTIL_DONE)
_LEVELS = ("cron", "kubernetes-workload")


def gauge_of(spec: TriggerSpec, evidence: Evidence | None = None) -> Gauge:
    """`evidence` overrides what the trigger would give. Raises SpecError."""
    if spec.type in _LEVELS:
        why = f"{spec.type} counts no messages; choose another trigger with --trigger"
        raise SpecError([Problem(f"{spec.field}.type", why)])
    trigger = find(spec, local=True)
    settings_type = trigger.settings_type
    bound = bind_offline(settings_type, spec)
    if bound.errors:
        raise SpecError(bound.errors)
    settings = bound.settings
    held = includes_held(spec) if spec.includes_held is None else spec.includes_held
    if evidence is None:
        if held is None:
            why = (
                "only you know whether this count includes work that a worker has taken; set"
                ' includesHeld to "true" or "false", or pass --evidence'
            )
            raise SpecError([Problem(f"{spec.field}.metadata", why)])
        evidence = _evidence(spec, settings, held)
    activations = [f.attribute for f in all_fields(settings_type) if "activation" in f.attribute]
    gauge = Gauge(
        evidence=evidence,
        includes_held=evidence == "total" or (evidence not in ("length", "tracked") and bool(held)),
        target=_first_number(settings, _TARGETS.split()) or 1,
        activation=_first_number(settings, activations),
        lag_s=spec.stale_s or 0,
        held_until_done=spec.type in _HELD_UNTIL_DONE,
    )
    # On the class, it is a number unless it depends on the server.
    gap_s: object = trigger.min_interval_s
    return replace(gauge, read_gap_s=gap_s) if isinstance(gap_s, float) else gauge


def _evidence(spec: TriggerSpec, settings: object, held: bool) -> Evidence:
    if spec.includes_held:
        return "total"
    if spec.type in _TRACKED:
        return "tracked"
    if spec.type in _COUNTERS and getattr(settings, "consumer_group", True):
        return "counter"
    if spec.type in _SPLITS or (
        spec.type == "rabbitmq" and getattr(settings, "uses", "") == "http"
    ):
        return "split"
    return "total" if held else "length"


def _first_number(settings: object, names: list[str]) -> float:
    values = (getattr(settings, name, None) for name in names)
    return next((value for value in values if value and isinstance(value, int | float)), 0)
