"""What the screen of `explain` says of a ScaledObject: why its count is what it is."""

from __future__ import annotations

from collections.abc import Iterator

from jobtide.cli.columns import duration, figure, some_names
from jobtide.cli.output import counted
from jobtide.scaledobject.explanation.model import Explanation, Fallback, Formula, Hpa

_FALLS_BACK_TO = {
    "currentReplicas": "asks for the current count",
    "currentReplicasIfHigher": "asks for the current count or {}, whichever is higher",
    "currentReplicasIfLower": "asks for the current count or {}, whichever is lower",
    "scalingModifiers": "is nil in the formula, and a nil result asks for {}",
}


def settings(item: Explanation) -> list[str | None]:
    return [f"{item.group} ScaledObject", item.target and f"scales {item.target}"]


def facts(item: Explanation) -> Iterator[tuple[str, str]]:
    for each in item.resources:
        where = f" in container {each.container}" if each.container else ""
        share = " of the request" if each.target.endswith("%") else " a replica"
        yield "Resource", f"The HPA keeps {each.type}{where} at {each.target}{share}"
    if item.formula:
        yield "Formula", _formula(item.formula)
    if item.decision:
        goal, when = item.decision.goal, f"{duration(item.decision.age_seconds)} ago"
        wants = "Sets no count" if goal is None else f"Wants {_replicas(goal)}"
        yield "Decision", f"{wants} ({when}): {item.decision.arithmetic}"
    elif item.backlog is not None:
        yield "Backlog", figure(item.backlog)
    yield "Replicas", _count(item)
    if item.cooldown_left_seconds is not None:
        rest, left = item.idle_replica_count or 0, duration(item.cooldown_left_seconds)
        yield "Cooldown", f"Ends in {left} unless work comes; the count may then go to {rest}"
    if item.hpa:
        yield "HPA", _hpa(item.hpa)
    if item.fallback:
        yield "Fallback", _fallback(item.fallback)
    if item.busy:
        yield "Busy", some_names(item.busy_pods, item.busy) or counted(item.busy, "pod")
    for label, pods in (("Overdue", item.overdue_pods), ("Draining", item.draining_pods)):
        if pods:
            yield label, some_names(pods)
    if counts := item.counts:
        refused = f", {counts.refused} refused by Kubernetes" if counts.refused else ""
        writes = f"{counts.scale_outs} out, {counts.scale_ins} in{refused}"
        yield "Scaled", f"{writes} since this operator took over"


def _replicas(count: int) -> str:
    return counted(count, "replica")


def _count(item: Explanation) -> str:
    ready = (
        f", with {item.ready_pods} ready" if item.replicas and item.ready_pods is not None else ""
    )
    bounds = (
        ("minimum", item.min_replica_count),
        ("maximum", item.max_replica_count),
        ("idle count", item.idle_replica_count),
    )
    limits = ", ".join(f"{name} {value}" for name, value in bounds if value is not None)
    return "; ".join(filter(None, (figure(item.replicas) + ready, limits)))


def _formula(formula: Formula) -> str:
    each = " a replica" if formula.metric_type == "AverageValue" else ""
    return (
        f"{' '.join(formula.text.split())} gives {figure(formula.result)}; the target is"
        f" {figure(formula.target)}{each}, and it is active above"
        f" {figure(formula.activation_target)}"
    )


def _hpa(hpa: Hpa) -> str:
    head = hpa.name
    if hpa.max_replicas is not None:
        head += f" may choose {figure(hpa.min_replicas)} to {hpa.max_replicas}"
    if hpa.desired_replicas:
        head += f", and chose {hpa.desired_replicas}"
    readings = (f"{m.name} is {m.current or 'unknown'} against {m.target}" for m in hpa.metrics)
    return "; ".join([head, *readings, *(limit.message for limit in hpa.limits)])


def _fallback(fallback: Fallback) -> str:
    does = _FALLS_BACK_TO.get(fallback.behavior, "asks for {}").format(_replicas(fallback.replicas))
    times = counted(fallback.failure_threshold, "time")
    so_far = 0 < fallback.failures <= fallback.failure_threshold
    progress = f"; {counted(fallback.failures, 'failure')} so far" if so_far else ""
    return f"A trigger that fails more than {times} in a row {does}{progress}"
