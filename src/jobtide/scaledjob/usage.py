"""How a trigger and a ScaledJob's strategy bear on each other."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec

from jobtide.api.groups import KEDA, OPTIONS_ANNOTATION, Group, Strategy
from jobtide.api.scaledjob.model import ScaledJob, Scaling
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.problems import Problem
from jobtide.scaledjob.planner.keda import subtracts_running
from jobtide.triggers.binding import bind_offline
from jobtide.triggers.catalog import find
from jobtide.triggers.settings import Settings
from jobtide.triggers.usage import Usage, with_defaults


def usage_of(scaled_job: ScaledJob) -> Usage:
    scaling = scaled_job.scaling
    return Usage(
        # A window may open and close between two polls.
        continuous=scaling.strategy == "exact" or scaled_job.once_per_window,
        needs_includes_held=scaling.strategy == "exact",
        needs_every_count=scaling.calculation in ("min", "avg"),
        counts_held=_counts_held(scaling),
        spares=scaling.min_replicas,
        counts_takes=scaled_job.rollout == "canary",
        review=_Review(
            scaling.strategy,
            sums=scaling.calculation == "sum",
            one_job=scaling.max_replicas == 1,
            group=scaled_job.group,
            siblings=scaled_job.triggers,
        ),
    )


def spec_under(spec: TriggerSpec, scaling: Scaling) -> TriggerSpec:
    """The trigger as it runs under this strategy. Raises SpecError for an unknown type."""
    return with_defaults(find(spec, local=True).settings_type, spec, _counts_held(scaling))


def settings_under(spec: TriggerSpec, scaling: Scaling) -> Settings:
    """Its settings, as far as the metadata gives them."""
    return bind_offline(find(spec, local=True).settings_type, spec_under(spec, scaling)).settings


def _counts_held(scaling: Scaling) -> bool:
    return scaling.strategy == "exact" or subtracts_running(scaling)


class _Review(msgspec.Struct, frozen=True):
    """Warns when the strategy does not suit a trigger's count. No backlog changes that."""

    strategy: Strategy
    sums: bool
    one_job: bool
    group: Group
    siblings: tuple[TriggerSpec, ...]

    def __call__(self, settings: Settings, spec: TriggerSpec) -> Iterator[Problem]:
        is_paired = any(_count_one_stream(spec, other) for other in self.siblings)
        if not is_paired and (self.strategy != "exact" or spec.includes_held):
            for problem in settings.warnings_unless_exact():
                yield problem.under(f"{spec.field}.metadata")
        if self.one_job or spec.once_per_window:
            return
        held = settings.includes_held() if spec.includes_held is None else spec.includes_held
        # KEDA's own CRDs refuse `exact` in spec.
        where = f" in the annotation {OPTIONS_ANNOTATION}" if self.group == KEDA else ""
        fix = f"set scalingStrategy.strategy to exact{where}"
        if self.strategy == "default" and held is False:
            if is_paired and self.sums:
                return
            if len(self.siblings) > 1 and self.sums:
                fix += (
                    ', or, if another trigger counts that work, set includesHeld to "true" on each'
                )
            yield Problem(
                spec.field,
                "this count leaves out work that is in progress, but the default strategy takes"
                f" running Jobs off it, so new work waits for busy workers; {fix}",
            )
        elif self.strategy == "accurate" and held:
            yield Problem(
                spec.field,
                "this count includes work that is in progress, but the accurate strategy takes it"
                f" all as waiting, so each poll starts more Jobs for the same work; {fix}",
            )


def _count_one_stream(*pair: TriggerSpec) -> bool:
    """Whether one counts a Redis consumer group's waiting entries, and the other its held ones."""
    groups = {(t.metadata.get("stream"), t.metadata.get("consumerGroup")) for t in pair}
    by_lag = {t.metadata.get("lagCount", "").strip() not in ("", "0") for t in pair}
    return len(groups) == 1 and all(groups.pop()) and len(by_lag) == 2
