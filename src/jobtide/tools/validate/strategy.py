"""Whether a strategy suits what a trigger counts."""

from __future__ import annotations

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.fields import Checker
from jobtide.scaledjob.usage import settings_under, usage_of
from jobtide.triggers.observation import NEEDS_INCLUDES_HELD


def check_strategy(scaled_job: ScaledJob, trigger: TriggerSpec, check: Checker) -> None:
    """The trigger's type must be installed."""
    usage, settings = usage_of(scaled_job), settings_under(trigger, scaled_job.scaling)
    unknown = trigger.includes_held is None and settings.includes_held() is None
    if usage.needs_includes_held and unknown:
        check.error(f"{trigger.field}.metadata.includesHeld", NEEDS_INCLUDES_HELD)
    check.warnings.extend(usage.review(settings, trigger) if usage.review else ())
