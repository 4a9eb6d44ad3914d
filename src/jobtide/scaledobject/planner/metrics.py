"""The numbers that a ScaledObject scales on: each trigger's count, or the formula's result."""

from __future__ import annotations

import math
from collections.abc import Sequence

import msgspec

from jobtide.api.scaledobject.formula import FormulaError
from jobtide.api.scaledobject.model import Modifiers, ScaledObject
from jobtide.api.scaledobject.schema import Fallback, MetricType
from jobtide.triggers.observation import Observation

# An HPA reckons in thousandths, in 64 bits.
_LARGEST = 9e15


class Metric(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """With neither a `value` nor `fallback_replicas`, it is unknown."""

    label: str
    """The trigger's, or `formula`."""
    type: MetricType
    value: float | None = None
    target: float | None = None
    active: bool = False
    observation: Observation | None = None
    """None for a formula."""
    in_fallback: bool = False
    fallback_replicas: int | None = None
    error: str = ""
    """Why the formula has no result, though its triggers were read."""

    @property
    def known(self) -> bool:
        return self.value is not None or self.fallback_replicas is not None


def measure(
    scaled_object: ScaledObject,
    observations: Sequence[Observation | None],
    failures: Sequence[int],
    replicas: int,
    now: float,
) -> tuple[Metric, ...]:
    fallback = scaled_object.fallback
    observations = observations or [None] * len(scaled_object.external)
    spent = [
        seen is None and fallback is not None and count > fallback.failure_threshold
        for seen, count in zip(observations, failures or [0] * len(observations), strict=True)
    ]
    if modifiers := scaled_object.modifiers:
        return (_of_formula(scaled_object, modifiers, observations, spent, replicas, now),)
    metrics = []
    for trigger, seen, falls in zip(scaled_object.external, observations, spent, strict=True):
        label, kind = trigger.spec.label, trigger.metric_type
        if seen:
            metric = Metric(
                label=label,
                type=kind,
                value=_within(seen.count),
                target=seen.target,
                active=seen.active if scaled_object.like_keda else seen.has_work,
                observation=seen,
            )
        elif falls and fallback:
            metric = _fallen_back(label, kind, fallback, replicas)
            if scaled_object.like_keda:
                metric = msgspec.structs.replace(metric, active=True)
        else:
            metric = Metric(label=label, type=kind)
        metrics.append(metric)
    return tuple(metrics)


def _of_formula(
    scaled_object: ScaledObject,
    modifiers: Modifiers,
    observations: Sequence[Observation | None],
    spent: Sequence[bool],
    replicas: int,
    now: float,
) -> Metric:
    fallback, kind = scaled_object.fallback, modifiers.metric_type
    unknown = Metric(label="formula", type=kind, target=modifiers.target)
    if fallback and any(spent) and fallback.behavior != "scalingModifiers":
        return _fallen_back("formula", kind, fallback, replicas)
    if any(seen is None and not falls for seen, falls in zip(observations, spent, strict=True)):
        return unknown
    values = {
        trigger.spec.name: seen.count if seen else None
        for trigger, seen in zip(scaled_object.external, observations, strict=True)
    }
    try:
        result, error = modifiers.formula.evaluate(values, now), "its result is nil"
    except FormulaError as failure:
        result, error = None, str(failure)
    if result is None and fallback and any(spent):
        return _fallen_back("formula", kind, fallback, replicas)
    if result is not None and not math.isfinite(result):
        error = f"its result is {result}; make sure that it never divides by zero"
        result = 0 if scaled_object.like_keda else None
    if result is None:
        return msgspec.structs.replace(unknown, error=error)
    return msgspec.structs.replace(
        unknown,
        value=_within(result),
        active=result > modifiers.activation,
        in_fallback=any(spent),
    )


def _fallen_back(label: str, kind: MetricType, fallback: Fallback, current: int) -> Metric:
    replicas = {
        "currentReplicas": current,
        "currentReplicasIfHigher": max(current, fallback.replicas),
        "currentReplicasIfLower": min(current, fallback.replicas),
    }.get(fallback.behavior, fallback.replicas)
    return Metric(
        label=label, type=kind, active=replicas > 0, in_fallback=True, fallback_replicas=replicas
    )


def _within(value: float) -> float:
    return min(max(value, 0), _LARGEST)
