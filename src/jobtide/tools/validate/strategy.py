"""Whether an object's way of scaling suits what a trigger counts."""

from __future__ import annotations

from collections.abc import Sequence

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.scaledobject.model import ScaledObject
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.fields import Checker
from jobtide.scaledjob.usage import settings_under, usage_of
from jobtide.triggers.check import offline_settings
from jobtide.triggers.observation import NEEDS_INCLUDES_HELD


def check_strategy(scaled_job: ScaledJob, trigger: TriggerSpec, check: Checker) -> None:
    """The trigger's type must be installed."""
    usage, settings = usage_of(scaled_job), settings_under(trigger, scaled_job.scaling)
    unknown = trigger.includes_held is None and settings.includes_held() is None
    if usage.needs_includes_held and unknown:
        check.error(f"{trigger.field}.metadata.includesHeld", NEEDS_INCLUDES_HELD)
    check.warnings.extend(usage.review(settings, trigger) if usage.review else ())


def check_activation(
    scaled_object: ScaledObject, triggers: Sequence[TriggerSpec], check: Checker
) -> None:
    """Warns if no count could ever rise while there is no pod. The types must be installed."""
    by_count_alone = scaled_object.like_keda or scaled_object.modifiers
    if not by_count_alone or scaled_object.rest_replicas != 0:
        return
    found = [
        problem.under(f"{trigger.field}.metadata")
        for trigger in triggers
        for problem in offline_settings(trigger).warnings_unless_exact()
    ]
    if len(found) == len(scaled_object.external):
        check.warnings.extend(found)
