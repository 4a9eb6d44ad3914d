"""The HPA that a ScaledObject should have."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from jobtide import __version__
from jobtide.api.quantities import parse_quantity, quantity
from jobtide.api.scaledobject import names
from jobtide.api.scaledobject.model import ResourceTrigger, ScaledObject
from jobtide.api.scaledobject.schema import MetricType
from jobtide.kube.resources import reference_to
from jobtide.manifests.values import Manifest, entries, mapping_at, text_at
from jobtide.scaledobject.planner.decision import Bounds

_QUANTITIES = ("value", "averageValue", "tolerance")


class ExternalMetric(msgspec.Struct, frozen=True, gc=False):
    name: str
    target: float


def hpa_of(scaled_object: ScaledObject, external: Sequence[ExternalMetric]) -> Manifest:
    """All but its bounds. `external` has an entry for each external trigger."""
    name, target = scaled_object.ref.name, scaled_object.target
    excluded = scaled_object.annotations.get(names.HPA_EXCLUDED_LABELS_ANNOTATION, "").split(",")
    own = {**scaled_object.labels, **({names.NAME_LABEL: name} if scaled_object.like_keda else {})}
    labels = {
        "app.kubernetes.io/name": scaled_object.hpa_name,
        "app.kubernetes.io/part-of": name,
        "app.kubernetes.io/version": __version__.replace("+", "_"),
        "app.kubernetes.io/managed-by": "keda-operator" if scaled_object.like_keda else "jobtide",
        **{key: text for key, text in own.items() if key not in map(str.strip, excluded)},
    }
    owner = reference_to(scaled_object.ref, scaled_object.uid)
    spec: Manifest = {
        "scaleTargetRef": {
            "apiVersion": target.api_version,
            "kind": target.kind,
            "name": target.name,
        },
        "metrics": [*_external(scaled_object, external), *map(_resource, scaled_object.resources)],
    }
    if behavior := _behavior(scaled_object):
        spec["behavior"] = behavior
    annotations = dict(scaled_object.annotations)
    digest = zlib.crc32(msgspec.json.encode([labels, annotations, spec], order="sorted"))
    metadata = {
        "name": scaled_object.hpa_name,
        "labels": labels,
        "annotations": annotations | {names.DIGEST_ANNOTATION: f"{digest:08x}"},
        "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
    }
    return {"metadata": metadata, "spec": spec}


def with_bounds(hpa: Manifest, bounds: Bounds) -> Manifest:
    return hpa | {"spec": hpa["spec"] | {"minReplicas": bounds.low, "maxReplicas": bounds.high}}


def is_up_to_date(wanted: Manifest, stored: Manifest) -> bool:
    same_parts = ("behavior" in wanted["spec"]) == ("behavior" in stored["spec"])
    return same_parts and _has_all_of(stored, wanted)


def external_metrics(spec: Manifest) -> Iterator[ExternalMetric]:
    """Those that a stored HPA asks for."""
    for _, metric in entries(spec, "", "metrics"):
        target = mapping_at(metric, "external.target")
        # Any tenant's HPA comes here, and the API server allows longer quantities than jobtide.
        with contextlib.suppress(ValueError):
            amount = parse_quantity(target.get("averageValue") or target.get("value") or "")
            yield ExternalMetric(text_at(metric, "external.metric.name"), amount)


def metric_at(index: int, metrics: Iterable[ExternalMetric]) -> ExternalMetric | None:
    return next((each for each in metrics if each.name.startswith(f"s{index}-")), None)


def _external(scaled_object: ScaledObject, metrics: Sequence[ExternalMetric]) -> list[Manifest]:
    if not scaled_object.like_keda:
        return []
    types: list[MetricType] = [trigger.metric_type for trigger in scaled_object.external]
    if modifiers := scaled_object.modifiers:
        metrics = [ExternalMetric(names.COMPOSITE_METRIC, modifiers.target)]
        types = [modifiers.metric_type]
    selector = {"matchLabels": {names.NAME_LABEL: scaled_object.ref.name}}
    return [
        {
            "type": "External",
            "external": {
                "metric": {"name": metric.name, "selector": selector},
                "target": _target(kind, quantity(max(metric.target, 0.001))),
            },
        }
        for metric, kind in zip(metrics, types, strict=True)
    ]


def _resource(trigger: ResourceTrigger) -> Manifest:
    target = _target("AverageValue", trigger.average)
    if trigger.utilization:
        target = {"type": "Utilization", "averageUtilization": trigger.utilization}
    source = {"name": trigger.spec.type, "target": target}
    if container := trigger.container:
        return {"type": "ContainerResource", "containerResource": source | {"container": container}}
    return {"type": "Resource", "resource": source}


def _target(kind: MetricType, amount: str) -> Manifest:
    return {"type": kind, "value" if kind == "Value" else "averageValue": amount}


def _behavior(scaled_object: ScaledObject) -> Manifest:
    behavior: Manifest = msgspec.json.decode(msgspec.json.encode(scaled_object.behavior))
    pause = scaled_object.pause
    for key, paused in (("scaleUp", pause.scale_out), ("scaleDown", pause.scale_in)):
        if paused:
            behavior[key] = behavior.get(key, {}) | {"selectPolicy": "Disabled"}
        if "tolerance" in behavior.get(key, ()):
            behavior[key]["tolerance"] = quantity(parse_quantity(behavior[key]["tolerance"]))
    return behavior


def _has_all_of(stored: Any, wanted: Any, key: str = "") -> bool:
    """The server fills in defaults, rewrites quantities, and may drop a tolerance."""
    if isinstance(wanted, dict):
        given = stored if isinstance(stored, dict) else {}
        return all(_has_all_of(given.get(name), part, name) for name, part in wanted.items())
    if isinstance(wanted, list):
        same_size = isinstance(stored, list) and len(stored) == len(wanted)
        return same_size and all(map(_has_all_of, stored, wanted))
    if key in _QUANTITIES and stored != wanted:
        try:
            return key == "tolerance" if stored is None else _same_amount(stored, wanted)
        except ValueError:
            return False
    return bool(stored == wanted)


def _same_amount(one: str, other: str) -> bool:
    return quantity(parse_quantity(one)) == quantity(parse_quantity(other))
