"""The parts of `status` that every kind writes alike, and the events that a change deserves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from jobtide.api.status import Condition, Event, stated, timestamp
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.values import Manifest
from jobtide.runtime.redaction import printable
from jobtide.triggers.reader import TriggerStatus

_LONGEST_MESSAGE = 2000
_MOST_NAMED = 5


def when(reason: str, message: str) -> Condition:
    return ("True", reason, message) if message else ("False", "AsExpected", "")


def some(items: Iterable[str]) -> str:
    listed = list(items)
    more = [f"and {len(listed) - _MOST_NAMED} more"] if len(listed) > _MOST_NAMED else []
    return "; ".join(listed[:_MOST_NAMED] + more)


def fit_to_show(conditions: Mapping[str, Condition]) -> dict[str, Condition]:
    """Messages quote manifests and servers, and end up in terminals."""
    return {kind: (*c[:2], printable(c[2], _LONGEST_MESSAGE)) for kind, c in conditions.items()}


def trigger_fields(specs: Sequence[TriggerSpec], triggers: Iterable[TriggerStatus]) -> Manifest:
    return {
        "triggersTypes": ",".join(dict.fromkeys(spec.type for spec in specs)),
        "authenticationsTypes": ",".join(dict.fromkeys(s.auth.name for s in specs if s.auth)),
        "triggersActivity": {
            t.metric: {"isActive": t.observation.active} for t in triggers if t.observation
        },
    }


def last_active_time(
    before: Manifest, active_at: float, *, active: bool, stale_at: float = 0
) -> Manifest:
    """That field, if any. It moves to `active_at` when activity starts or ends, or it is stale."""
    last_active = str(before.get("lastActiveTime") or "")
    was_active = stated(before).get("Active", ("",))[0] == "True"
    if active != was_active or (active and last_active < timestamp(stale_at)):
        last_active = timestamp(active_at)
    return {"lastActiveTime": last_active} if last_active else {}


def events_for(
    before: Manifest,
    after: Manifest,
    events: Mapping[tuple[str, str], tuple[str, str]],
    is_polling: Callable[[dict[str, Condition]], bool],
) -> Iterator[Event]:
    """Judged against what is stored, so that a restart has nothing to announce.

    `events` gives the event's type and reason for a condition's type and reason.
    """
    old, new = stated(before), stated(after)
    for kind, (value, reason, message) in new.items():
        old_value, old_reason, old_message = old.get(kind, ("", "", ""))
        if (kind, reason) not in events:
            continue
        severity, name = events[kind, reason]
        if severity == "Normal" and value == "False":
            fresh = old_value == "True" or (kind == "Ready" and reason != old_reason)
        else:
            retold = severity == "Warning" and kind in ("Ready", "Backoff", "Warning")
            fresh = reason != old_reason or (retold and message != old_message)
        if fresh:
            yield Event("Normal" if severity == "Normal" else "Warning", name, message)
    if is_polling(new) != is_polling(old):
        verb = "Started" if is_polling(new) else "Stopped"
        yield Event("Normal", f"KEDAScalers{verb}", f"{verb} reading the triggers")
