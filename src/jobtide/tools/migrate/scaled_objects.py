"""Move a ScaledObject to `jobtide.sh`, where jobtide and not an HPA sets the count."""

from __future__ import annotations

from collections.abc import Iterator

from jobtide.api.groups import KEDA_V1, PAUSED_ANNOTATION
from jobtide.api.scaledobject import names
from jobtide.api.scaledobject.model import ScaledObject
from jobtide.api.scaledobject.parse import check_scaled_object
from jobtide.manifests.placeholders import has_placeholder
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import entries, text_at
from jobtide.scaledobject.planner.demand import HPA_PERIOD_S
from jobtide.tools.migrate.change import Change
from jobtide.tools.migrate.common import accept_triggers, convert_common, parse, require_shape
from jobtide.tools.migrate.v1 import convert_v1_scaled_object
from jobtide.triggers.check import offline_settings

_HPA = "spec.advanced.horizontalPodAutoscalerConfig"
_FORMULA = "spec.advanced.scalingModifiers.formula"
_WHOLE_PAUSES = (names.PAUSED_REPLICAS_ANNOTATION, PAUSED_ANNOTATION)


def convert_scaled_object(change: Change) -> None:
    """Raises SpecError if jobtide could not serve it."""
    require_shape(change, change.manifest)
    is_v1 = change.document.group == KEDA_V1
    if is_v1:
        convert_v1_scaled_object(change)
    convert_common(change)
    written = (trigger for _, trigger in entries(change.manifest, "", "spec.triggers"))
    has_open_names = change.has_patched_scaling or any(
        has_placeholder(trigger.get("name")) for trigger in written
    )
    new = parse(change, change.manifest, check_scaled_object, (_FORMULA,) * has_open_names)
    accept_triggers(change, [trigger.spec for trigger in new.external], new.warnings)
    # A name that a user chose is often the workload's too, so its mentions say nothing.
    if not text_at(change.manifest, f"{_HPA}.name"):
        change.lost_hpa = f"keda-hpa-{new.target.name if is_v1 else new.ref.name}"
    pause = f'give that the annotation {PAUSED_ANNOTATION}: "true", then ' * (not is_v1)
    change.tell("apiVersion", f"the new object waits while the old one scales; {pause}delete it")
    for problem in _differences(change, new):
        change.tell(problem.field, problem.message)
    for problem in _hazards(new):
        change.tell(problem.field, problem.message, "warning")


def _differences(change: Change, new: ScaledObject) -> Iterator[Problem]:
    if new.external:
        who = (
            "jobtide raises the minimum of an HPA that has only cpu and memory"
            if new.resources
            else "jobtide sets the count itself, with no HPA"
        )
        yield Problem(
            "kind",
            f"{who}. It scales out in one step and on any change of a count; for the HPA's limits"
            f" and its tolerance of 0.1, write them under {_HPA}.behavior",
        )
    if new.rest_replicas is not None:
        yield Problem(
            "spec.cooldownPeriod",
            "a new object keeps its replicas this long, where KEDA removed idle ones at once",
        )
        if new.behavior.scale_down:
            message = "now also paces the last step, to zero or the idle count"
            yield Problem(f"{_HPA}.behavior.scaleDown", message)
    if new.idle_replicas:
        yield Problem("spec.idleReplicaCount", "now holds, where KEDA's HPA undid it")
    if new.modifiers:
        yield Problem(_FORMULA, "a division by zero now keeps the count, and does not count as 0")
    if new.fallback:
        yield Problem(
            "spec.fallback",
            "now also begins when a trigger cannot connect from the start, and counts a failure"
            f" each pollingInterval, or each {HPA_PERIOD_S} s if that is sooner",
        )
    yield from _trigger_differences(change, new)


def _trigger_differences(change: Change, new: ScaledObject) -> Iterator[Problem]:
    for trigger in (each for each in new.external if each.spec in change.triggers):
        spec = trigger.spec
        if trigger.cached:
            yield Problem(f"{spec.field}.useCachedMetrics", "has no effect, since no HPA asks")
        held = spec.includes_held
        held = offline_settings(spec).includes_held() if held is None else held
        if held is False and trigger.metric_type == "AverageValue" and not new.modifiers:
            yield Problem(
                spec.field,
                "this count leaves out work in progress, so pods that are known to be busy are"
                ' now added to it; for as many replicas as before, set includesHeld: "true"',
            )


def _hazards(new: ScaledObject) -> Iterator[Problem]:
    asked_often = any(not trigger.cached for trigger in new.external)
    if asked_often and new.polling_interval_s > HPA_PERIOD_S:
        yield Problem(
            "spec.pollingInterval",
            f"the HPA read the triggers every {HPA_PERIOD_S} s, and now this sets the pace; to"
            " notice work as soon as before, remove it",
        )
    if new.restore:
        yield Problem(
            "spec.advanced.restoreToOriginalReplicaCount",
            "deleting the old object resets the count, which may end busy pods; set this to false"
            " on it first. The new object restores the count that it finds at its start",
        )
    if new.pause.whole:
        key = next(key for key in _WHOLE_PAUSES if key in new.annotations)
        message = "the new object is paused too; remove this from it when it should take over"
        yield Problem(f"metadata.annotations.{key}", message)
