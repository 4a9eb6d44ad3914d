"""Move a ScaledJob to the `exact` strategy, keeping what its old strategy said of its queues."""

from __future__ import annotations

from msgspec.structs import replace

from jobtide.migrate.change import Change
from jobtide.spec.fields import Checker
from jobtide.spec.groups import Strategy
from jobtide.spec.model import ScaledJob, TriggerSpec
from jobtide.spec.options import OPTIONS_FIELD, read_options
from jobtide.spec.schema import OptionFields
from jobtide.triggers.check import includes_held, spec_under

_FIELD = "spec.scalingStrategy.strategy"
# What each strategy takes for granted: whether the count includes held work.
_ASSUMED = {"default": True, "accurate": False}


def convert_strategy(change: Change, old: Strategy, new: ScaledJob) -> None:
    """`old` is the strategy that ran under KEDA, and `new` the object under its new group."""
    written = (change.manifest["spec"].get("scalingStrategy") or {}).get("strategy")
    options = Checker().convert(read_options(new.annotations), OptionFields, "")
    chosen = options.scaling_strategy.strategy if options and options.scaling_strategy else None
    if old == "exact":
        return
    # A choice in jobtide's own annotation was made with jobtide in mind.
    if chosen or (written and written not in _ASSUMED):
        change.tell(
            OPTIONS_FIELD if chosen else _FIELD,
            f"stays {chosen or written}, but Jobs never pass maxReplicaCount; exact starts one"
            " Job per unit of work",
        )
        return
    if written:
        change.put(_FIELD, "exact", f"was {old}")
    change.tell(
        _FIELD,
        f"{old} becomes exact, which starts one Job per unit of work as soon as it arrives, and"
        f" slows down while Jobs keep failing; to keep KEDA's numbers, set {old}",
    )
    for trigger in new.triggers:
        if trigger.includes_held is None:
            _convert_trigger(change, old, spec_under(trigger, replace(new.scaling, strategy=old)))


def _convert_trigger(change: Change, old: str, trigger: TriggerSpec) -> None:
    assumed, known = _ASSUMED[old], includes_held(trigger)
    field, text = f"{trigger.field}.metadata.includesHeld", str(assumed).lower()
    meaning = "includes" if assumed else "leaves out"
    assumption = f"the {old} strategy assumed that the count {meaning} work in progress"
    if known is None:
        change.put(field, text, assumption)
        change.tell(field, f'set to "{text}", since {assumption}; check that it does', "warning")
    elif known != assumed:
        effect = "more Jobs start while others are busy" if assumed else "fewer Jobs start"
        change.tell(
            trigger.field,
            f"{assumption}, which is not so for {trigger.type}, so {effect}; if it is so for your"
            f' workers, set includesHeld to "{text}"',
        )
