"""What a manifest says of its trigger, read without reaching the server."""

from __future__ import annotations

from msgspec.structs import replace

from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.problems import Problem, SpecError
from jobtide.tools.simulate.queue import Evidence, Gauge
from jobtide.triggers.binding import bind_offline
from jobtide.triggers.catalog import find
from jobtide.triggers.settings import Settings


def gauge_of(spec: TriggerSpec, evidence: Evidence | None = None) -> Gauge:
    """`evidence` overrides what the trigger would give. Raises SpecError."""
    trigger = find(spec, local=True)
    if trigger.settings_type.is_level:
        why = f"{spec.type} counts no messages; choose another trigger with --trigger"
        raise SpecError([Problem(f"{spec.field}.type", why)])
    bound = bind_offline(trigger.settings_type, spec)
    if bound.errors:
        raise SpecError(bound.errors)
    settings = bound.settings
    held = settings.includes_held() if spec.includes_held is None else spec.includes_held
    if evidence is None:
        if held is None:
            why = (
                "only you know whether this count includes work that a worker has taken; set"
                ' includesHeld to "true" or "false", or pass --evidence'
            )
            raise SpecError([Problem(f"{spec.field}.metadata", why)])
        evidence = "total" if spec.includes_held else _evidence(settings, held)
    target, activation = settings.thresholds()
    gauge = Gauge(
        evidence=evidence,
        includes_held=evidence == "total" or (evidence not in ("length", "tracked") and bool(held)),
        target=target,
        activation=activation,
        lag_s=spec.stale_s or 0,
        held_until_done=settings.held_until_done,
    )
    # On the class, it is a number unless it depends on the server.
    gap_s: object = trigger.min_interval_s
    return replace(gauge, read_gap_s=gap_s) if isinstance(gap_s, float) else gauge


def _evidence(settings: Settings, held: bool) -> Evidence:
    if (kind := settings.evidence_kind()) != "count":
        return kind
    return "total" if held else "length"
