"""The part of an explanation that repeats the spec.

Fields are copied one by one: the spec can hold secrets.
"""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import asdict, replace

from jobtide.api.ref import Ref
from jobtide.api.scaledobject import model as spec
from jobtide.scaledobject.explanation.model import Explanation, Fallback, Formula, Pause, Resource


def from_spec(
    ref: Ref,
    generation: int,
    scaled_object: spec.ScaledObject | None,
    pause: spec.Pause,
    failures: Iterable[int],
    source: str,
) -> Explanation:
    """It has no state yet. `scaled_object` is None if the spec is invalid."""
    bare = Explanation(
        group=ref.group,
        namespace=ref.namespace,
        name=ref.name,
        source=source,
        state="",
        why="",
        backlog=None,
        max_replica_count=None,
        generation=generation,
        pause=Pause(**asdict(pause)) if pause else None,
    )
    if not scaled_object:
        return bare
    modifiers, fallback = scaled_object.modifiers, scaled_object.fallback
    return replace(
        bare,
        target=f"{scaled_object.target.kind}/{scaled_object.target.name}",
        min_replica_count=scaled_object.min_replicas,
        max_replica_count=scaled_object.max_replicas,
        idle_replica_count=scaled_object.idle_replicas,
        polling_interval_seconds=scaled_object.polling_interval_s,
        cooldown_period_seconds=scaled_object.cooldown_s,
        busy_timeout_seconds=scaled_object.busy_timeout_s,
        resources=tuple(map(_resource, scaled_object.resources)),
        formula=_formula(modifiers) if modifiers else None,
        fallback=Fallback(**asdict(fallback), failures=max(failures, default=0))
        if fallback
        else None,
    )


def _resource(trigger: spec.ResourceTrigger) -> Resource:
    target = f"{trigger.utilization}%" if trigger.utilization else trigger.average
    return Resource(type=trigger.spec.type, container=trigger.container, target=target)


def _formula(modifiers: spec.Modifiers) -> Formula:
    return Formula(
        text=modifiers.formula.text,
        metric_type=modifiers.metric_type,
        target=modifiers.target,
        activation_target=modifiers.activation,
    )
