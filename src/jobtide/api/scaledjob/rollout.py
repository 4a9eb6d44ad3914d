"""Which rollout a ScaledJob asks for, and which of its settings says so."""

from __future__ import annotations

from jobtide.api.groups import KEDA, Group, RolloutStrategy
from jobtide.api.scaledjob.model import RolloutSource
from jobtide.api.scaledjob.schema import OptionFields, RolloutFields, RolloutName, VersionFields
from jobtide.manifests.fields import Checker


def choose_rollout(
    spec: VersionFields,
    options: OptionFields,
    group: Group,
    flag: RolloutStrategy | None,
    check: Checker,
) -> tuple[RolloutStrategy, RolloutSource]:
    """`flag` is the operator's `--default-rollout`."""
    written, annotated = spec.rollout or RolloutFields(), options.rollout or RolloutFields()
    old, new = _meaning(spec.rollout_strategy), _meaning(written.strategy)
    if old and new and old != new:
        check.warn(
            "spec.rolloutStrategy",
            f"overrides rollout.strategy, so the rollout is {old} and not {new}; remove one",
        )
    if chosen := _meaning(annotated.strategy):
        return chosen, "annotation"
    if chosen := old or new:
        return chosen, "spec"
    if group is KEDA:
        if flag:
            return flag, "flag"
        # Whoever told KEDA how to delete outdated Jobs counts on their being deleted.
        if written.propagation_policy:
            return "immediate", "policy"
        if annotated.propagation_policy:
            return "immediate", "annotation"
    elif written.propagation_policy:
        check.warn("spec.rollout.propagationPolicy", "has no effect; set strategy: immediate")
    return "gradual", "default"


def _meaning(name: RolloutName | None) -> RolloutStrategy | None:
    return "immediate" if name == "default" else name
