"""Where a cron trigger's `oncePerWindow` cannot be used."""

from __future__ import annotations

from collections.abc import Sequence

from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.fields import Checker


def check_only_windows(triggers: Sequence[TriggerSpec], min_replicas: int, check: Checker) -> None:
    """For a ScaledJob. Its Jobs share one template, so any other would repeat a window's work."""
    if not (once := next((each for each in triggers if each.once_per_window), None)):
        return
    why = f"would start more Jobs than {once.field} allows with oncePerWindow"
    if min_replicas:
        check.error("spec.minReplicaCount", f"{why}; remove it")
    for trigger in triggers:
        if not trigger.once_per_window:
            also = "set oncePerWindow here too, or " if trigger.type == once.type else ""
            check.error(trigger.field, f"{why}; {also}move this trigger to another ScaledJob")


def check_no_window(trigger: TriggerSpec, check: Checker) -> None:
    """For a ScaledObject."""
    if trigger.once_per_window:
        check.error(
            f"{trigger.field}.metadata.oncePerWindow",
            "has no meaning for a ScaledObject, whose replicas keep running; remove it, or use"
            " a ScaledJob",
        )
