"""What a stored HPA says of its readings and its limits."""

from __future__ import annotations

from jobtide.controller.explanation import Finding
from jobtide.manifests.values import Manifest, entries, mapping_at, text_at
from jobtide.scaledobject.explanation.model import Hpa, HpaMetric

_SOURCES = ("external", "resource", "containerResource")
_STABILIZED = ("ScaleDownStabilized", "ScaleUpStabilized")


def described(manifest: Manifest) -> Hpa:
    spec, status = mapping_at(manifest, "spec"), mapping_at(manifest, "status")
    readings = dict(_amounts(status, "currentMetrics", "current"))
    return Hpa(
        name=manifest["metadata"]["name"],
        min_replicas=spec.get("minReplicas"),
        max_replicas=spec.get("maxReplicas"),
        desired_replicas=status.get("desiredReplicas") if status.get("conditions") else None,
        metrics=tuple(
            HpaMetric(name=name, current=readings.get(name), target=target)
            for name, target in _amounts(spec, "metrics", "target")
        ),
        limits=tuple(
            Finding(text_at(condition, "reason"), text_at(condition, "message"))
            for _, condition in entries(status, "status", "conditions")
            if _is_limit(condition)
        ),
    )


def _amounts(part: Manifest, key: str, side: str) -> list[tuple[str, str]]:
    """Each metric's name, with its target or its current value."""
    found = []
    for _, metric in entries(part, "", key):
        for source in filter(None, (mapping_at(metric, kind) for kind in _SOURCES)):
            name = text_at(source, "metric.name") or text_at(source, "name")
            container, amount = text_at(source, "container"), mapping_at(source, side)
            if (share := amount.get("averageUtilization")) is not None:
                shown = f"{share}%"
            elif average := amount.get("averageValue"):
                shown = f"{average} a replica"
            else:
                shown = str(amount.get("value", ""))
            found.append((f"{name} of {container}" if container else name, shown))
    return found


def _is_limit(condition: Manifest) -> bool:
    state = condition.get("type"), condition.get("status")
    is_held = state in (("ScalingLimited", "True"), ("AbleToScale", "False"))
    return is_held or condition.get("reason") in _STABILIZED
