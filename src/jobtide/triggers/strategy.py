"""How a trigger and a ScaledJob's strategy bear on each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from jobtide.api.groups import KEDA, OPTIONS_ANNOTATION, Group
from jobtide.api.scaledjob.model import Scaling
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.problems import Problem
from jobtide.scaledjob.planner.keda import subtracts_running
from jobtide.triggers.settings import Settings


def with_defaults(settings: type[Settings], spec: TriggerSpec, scaling: Scaling) -> TriggerSpec:
    """Fills in the trigger's `held_key` to suit the strategy, unless the user wrote it."""
    key = settings.held_key
    if not key or spec.metadata.get(key, "").strip():
        return spec
    counts_held = scaling.strategy == "exact" or subtracts_running(scaling)
    return replace(spec, metadata={**spec.metadata, key: str(counts_held).lower()})


def mismatches(
    settings: Settings,
    spec: TriggerSpec,
    scaling: Scaling,
    group: Group,
    siblings: Sequence[TriggerSpec],
) -> Iterator[Problem]:
    """Warnings that the strategy does not suit the count. No backlog changes them.

    `siblings` are all the triggers of the ScaledJob.
    """
    is_paired = any(_count_one_stream(spec, other) for other in siblings)
    if not is_paired and (scaling.strategy != "exact" or spec.includes_held):
        for problem in settings.warnings_unless_exact():
            yield problem.under(f"{spec.field}.metadata")
    if scaling.max_replicas == 1:
        return
    held = settings.includes_held() if spec.includes_held is None else spec.includes_held
    # KEDA's own CRDs refuse `exact` in spec.
    where = f" in the annotation {OPTIONS_ANNOTATION}" if group.name == KEDA.name else ""
    fix = f"set scalingStrategy.strategy to exact{where}"
    if scaling.strategy == "default" and held is False:
        if is_paired and scaling.calculation == "sum":
            return
        if len(siblings) > 1 and scaling.calculation == "sum":
            fix += ', or, if another trigger counts that work, set includesHeld to "true" on each'
        yield Problem(
            spec.field,
            "this count leaves out work that is in progress, but the default strategy takes running"
            f" Jobs off it, so new work waits for busy workers; {fix}",
        )
    elif scaling.strategy == "accurate" and held:
        yield Problem(
            spec.field,
            "this count includes work that is in progress, but the accurate strategy takes it all"
            f" as waiting, so each poll starts more Jobs for the same work; {fix}",
        )


def _count_one_stream(*pair: TriggerSpec) -> bool:
    """Whether one counts a Redis consumer group's waiting entries, and the other its held ones."""
    groups = {(t.metadata.get("stream"), t.metadata.get("consumerGroup")) for t in pair}
    by_lag = {t.metadata.get("lagCount", "").strip() not in ("", "0") for t in pair}
    return len(groups) == 1 and all(groups.pop()) and len(by_lag) == 2
