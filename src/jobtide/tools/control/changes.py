"""What `pause`, `resume` and `retry` do to one object. No I/O.

`pause` leaves a note of its reason beside the pause. Where pauses for two reasons meet, the note
marks one as `kept`, so that a maintenance which picks objects without naming them does not end it.
"""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from jobtide.api.common import is_paused
from jobtide.api.groups import PAUSED_ANNOTATION, RETRY_ANNOTATION
from jobtide.api.scaledobject import names
from jobtide.api.scaledobject.model import Pause
from jobtide.api.scaledobject.parse import check_pause
from jobtide.manifests.fields import Checker, shown
from jobtide.tools.control.annotating import Change
from jobtide.tools.control.selection import Found

NOTE_ANNOTATION = "jobtide.sh/pause-note"

_FOR_A_SELECTION, _FOR_A_NAME = "maintenance", "paused by name"
_HANDED_OVER = "it has handed over to its jobtide.sh namesake"
_WHOLE = (PAUSED_ANNOTATION, names.PAUSED_REPLICAS_ANNOTATION, NOTE_ANNOTATION)
_ONE_WAY = (names.PAUSED_SCALE_IN_ANNOTATION, names.PAUSED_SCALE_OUT_ANNOTATION)


class _Note(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    reason: str = ""
    since: str = ""
    """Empty for a pause that was made by hand."""
    kept: bool = False
    namesake_since: str | None = None
    """The `since` of the successor's pause, beside which this one was made. It is no handover."""


def pause_of(found: Found) -> Pause:
    if found.ref.kind == "ScaledJob":
        return Pause(whole=is_paused(found.annotations))
    return check_pause(found.annotations, Checker())


def has_handed_over(found: Found) -> bool:
    """Whether it is paused in order that its successor does its work."""
    if not ((successor := found.successor) and pause_of(found).leaves_count):
        return False
    beside = _note(found).namesake_since
    return beside is None or beside != _since(successor)


def in_charge(namesakes: list[Found]) -> Found:
    """Of the one or two objects that a name stands for."""
    return namesakes[0] if has_handed_over(namesakes[-1]) else namesakes[-1]


def pause(found: Found, *, reason: str, replicas: int | None, now: str) -> Change:
    was, note, successor = pause_of(found), _note(found), found.successor
    is_deliberate = found.by_name and bool(reason)
    reason = reason or (_FOR_A_NAME if found.by_name else _FOR_A_SELECTION)
    if has_handed_over(found) and not found.by_group:
        return Change("already paused", _HANDED_OVER)
    meets_another = was.whole and note.reason != reason
    if meets_another and not found.by_name:
        is_ignored = found.ref.kind == "ScaledObject" and replicas not in (None, was.replicas)
        remark = _whose(note) + "; only a pause by name changes its count" * is_ignored
        return Change("already paused", remark, _noted(replace(note, kept=True)))

    beside = _since(successor) if successor and not found.by_group else None
    is_kept = note.kept or meets_another or is_deliberate
    note = _Note(reason, note.since if was.whole else now, is_kept, beside)
    annotations = {PAUSED_ANNOTATION: "true", **_noted(note)}
    remark, count = "", was.replicas
    if found.ref.kind == "ScaledObject":
        if replicas is not None:
            annotations[names.PAUSED_REPLICAS_ANNOTATION], count = str(replicas), replicas
        remark = "its replicas stay as they are" if count is None else f"its count is {count}"
    if successor and count is None and not pause_of(successor).whole:
        remark = "its jobtide.sh namesake takes over"
    is_news = not was.whole or count != was.replicas
    return Change("paused" if is_news else "already paused", remark, annotations)


def resume(found: Found, *, reason: str, force: bool, one_way: bool) -> Change:
    was, note = pause_of(found), _note(found)
    if has_handed_over(found) and not found.by_group:
        return Change("left paused", _HANDED_OVER)
    is_meant = note.reason == (reason or _FOR_A_SELECTION)
    if was.whole and not (is_meant or force) and (reason or (note.kept and not found.by_name)):
        way = "resume it by name" if note.reason in ("", _FOR_A_NAME) else "give that --reason"
        return Change("left paused", f"{_whose(note)}; {way}, or add --force")
    old = found.namesake
    if was.whole and old and old.successor and not found.by_group and _is_paused_beside(old):
        return Change("left paused", "it would take over from its keda.sh namesake; resume both")

    remarks = []
    if note.reason not in ("", reason, _FOR_A_SELECTION, _FOR_A_NAME):
        remarks.append(f"its reason was {shown(note.reason)}")
    if was.replicas is not None:
        remarks.append(f"its count no longer stays at {was.replicas}")
    if has_handed_over(found):
        remarks.append("its jobtide.sh namesake waits again")
    ways = ["scale-in"] * was.scale_in + ["scale-out"] * was.scale_out
    if ways and not one_way:
        remarks.append(f"there is still no {' or '.join(ways)}, which --one-way changes")
    lifted = [*(_WHOLE if was.whole else ()), *(_ONE_WAY if ways and one_way else ())]
    outcome = "resumed" if lifted else "left paused" if ways else "not paused"
    return Change(outcome, "; ".join(remarks), dict.fromkeys([*lifted, NOTE_ANNOTATION]))


def retry(found: Found, *, now: str) -> Change:
    if has_handed_over(found):
        return Change("skipped", _HANDED_OVER)
    remark = "it stays paused until `jobtide resume`" if pause_of(found).whole else ""
    return Change("retried", remark, {RETRY_ANNOTATION: now})


def _is_paused_beside(found: Found) -> bool:
    return pause_of(found).leaves_count and not has_handed_over(found)


def _note(found: Found) -> _Note:
    try:
        note = msgspec.json.decode(found.annotations.get(NOTE_ANNOTATION, ""), type=_Note)
    except msgspec.DecodeError:
        return _Note()
    return note if pause_of(found).whole else _Note()


def _noted(note: _Note) -> dict[str, str]:
    return {NOTE_ANNOTATION: msgspec.json.encode(note).decode()}


def _since(found: Found) -> str | None:
    """Tells one pause from the next. It is empty for one made by hand, and None for no pause."""
    return _note(found).since if pause_of(found).whole else None


def _whose(note: _Note) -> str:
    if not note.reason:
        return "it was paused by hand or in its manifest"
    return f"its reason is {shown(note.reason)}" + (note.since and f", since {note.since[:19]}Z")
