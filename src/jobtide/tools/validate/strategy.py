"""Whether a strategy suits what a trigger counts."""

from __future__ import annotations

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.fields import Checker
from jobtide.scaledjob.planner.evidence import NEEDS_INCLUDES_HELD
from jobtide.triggers.check import settings_under
from jobtide.triggers.strategy import mismatches


def check_strategy(scaled_job: ScaledJob, trigger: TriggerSpec, check: Checker) -> None:
    """The trigger's type must be installed."""
    scaling = scaled_job.scaling
    settings = settings_under(trigger, scaling)
    unknown = trigger.includes_held is None and settings.includes_held() is None
    if scaling.strategy == "exact" and unknown:
        check.error(f"{trigger.field}.metadata.includesHeld", NEEDS_INCLUDES_HELD)
    found = mismatches(settings, trigger, scaling, scaled_job.group, scaled_job.triggers)
    check.warnings.extend(found)
