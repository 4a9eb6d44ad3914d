"""Move a ScaledJob to the `exact` strategy, keeping what its old strategy said of its queues.

With `includesHeld: "true"`, `exact` takes all Jobs off the count, as `default` does. With
`"false"` it takes off those that have not taken work yet, as `accurate` does.
"""

from __future__ import annotations

from msgspec.structs import replace

from jobtide.api.groups import Strategy
from jobtide.api.options import OPTIONS_FIELD, read_options
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.placeholders import has_placeholder
from jobtide.manifests.values import text_at
from jobtide.scaledjob.usage import settings_under
from jobtide.tools.migrate.change import Change
from jobtide.triggers.check import offline_settings

_FIELD = "spec.scalingStrategy.strategy"
# What each strategy takes for granted: whether the count includes held work.
_ASSUMED = {"default": True, "accurate": False}


def convert_strategy(change: Change, old: Strategy, new: ScaledJob) -> None:
    """`old` is the strategy that ran under KEDA, and `new` the object under its new group."""
    written = change.value(_FIELD)
    chosen = text_at(read_options(new.annotations), "scalingStrategy.strategy")
    if old == "exact" or new.once_per_window:
        return
    # A choice in jobtide's own annotation was made with jobtide in mind.
    if chosen or (written and written not in _ASSUMED):
        change.tell(
            OPTIONS_FIELD if chosen else _FIELD,
            f"stays {chosen or written}, but Jobs never pass maxReplicaCount; exact starts one"
            " Job per unit of work",
        )
    elif why := _reason_to_stay(change, old, new):
        if not written:
            change.put(_FIELD, old, "as under keda.sh")
        change.tell(_FIELD, f"stays {old}, since {why}")
    else:
        if written:
            change.put(_FIELD, "exact", f"was {old}")
        change.tell(
            _FIELD,
            f"{old} becomes exact, which starts Jobs as soon as work arrives, and slows down while"
            f" Jobs keep failing; to wait for each poll as KEDA does, set {old}",
        )
        for trigger in new.triggers:
            _convert_trigger(change, old, trigger, new)


def _reason_to_stay(change: Change, old: Strategy, new: ScaledJob) -> str:
    if change.has_patched_scaling:
        return (
            "Kustomize patches the triggers or the strategy; to move to exact, give each"
            f' trigger of each overlay includesHeld: "{str(_ASSUMED[old]).lower()}"'
        )
    if new.scaling.calculation == "avg" and len(new.triggers) > 1:
        return (
            "an average jumps when one queue runs empty, and exact, which also reads between polls,"
            " could start more Jobs"
        )
    for trigger in new.triggers:
        is_level = not has_placeholder(trigger.type) and offline_settings(trigger).is_level
        if old == "accurate" and is_level:
            return (
                f"it starts the count of {trigger.type} again at each poll, where exact would only"
                " keep that many Jobs running"
            )
    return ""


def _includes_held(trigger: TriggerSpec, old: Strategy, new: ScaledJob) -> bool | None:
    if has_placeholder(trigger.type):
        return None
    return settings_under(trigger, replace(new.scaling, strategy=old)).includes_held()


def _convert_trigger(change: Change, old: Strategy, trigger: TriggerSpec, new: ScaledJob) -> None:
    assumed = _ASSUMED[old]
    field, text = f"{trigger.field}.metadata.includesHeld", str(assumed).lower()
    meaning = "includes" if assumed else "leaves out"
    assumption = f"the {old} strategy assumed that the count {meaning} work in progress"
    if change.value(field) not in (None, ""):
        if trigger.includes_held != assumed:
            fix = f'for as many Jobs as before, set "{text}"'
            change.tell(field, f"exact goes by this, while {assumption}; {fix}", "warning")
        return
    known = _includes_held(trigger, old, new)
    if known is False and not assumed:
        return
    change.put(field, text, assumption)
    done = f'set to "{text}", since {assumption}'
    if known is None:
        change.tell(field, f"{done}. {_question(trigger)}", "warning")
    elif known == assumed:
        change.tell(field, done)
    elif assumed:
        change.tell(
            field,
            f"{done}. As before, new work waits for busy workers if an item leaves the count of"
            f" {trigger.type} when it is taken; to start a Job for it at once, remove this key,"
            " unless another trigger counts the items in progress",
            "warning",
        )
    else:
        change.tell(
            field,
            f"{done}, which holds for {trigger.type} only if workers acknowledge an item as they"
            " take it. If they do not, each poll used to start more Jobs for the same work, and"
            " fewer start now; remove this key to get one Job for each",
            "warning",
        )


def _question(trigger: TriggerSpec) -> str:
    # No URL is shown, since it may hold a key.
    counted = trigger.metadata.get("query") or trigger.metadata.get("valueLocation")
    subject = f"`{' '.join(counted.split())}`" if counted else f"this {trigger.type} trigger"
    return (
        f"Does {subject} count rows or items that are being worked on? If so, use"
        ' "true", or the same work gets more Jobs. If it counts only those that wait, use "false",'
        " or new work waits for busy workers"
    )
