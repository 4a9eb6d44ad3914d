"""The conditions and events that every kind has."""

from __future__ import annotations

import time
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

import msgspec

from jobtide.manifests.values import Manifest, entries

Condition = tuple[str, str, str]
"""Status, reason and message."""


class NotReady(msgspec.Struct, frozen=True):
    """Why an object is not ready, its triggers aside."""

    reason: str
    message: str
    certain: bool = True


class Event(msgspec.Struct, frozen=True):
    type: Literal["Normal", "Warning"]
    reason: str
    message: str


def listed(
    conditions: Mapping[str, Condition], before: Manifest, generation: int, now: float
) -> list[Manifest]:
    """As `status.conditions`. Each keeps its time from the status `before`, unless it flipped."""
    old, found = _by_type(before), []
    for kind, (value, reason, message) in conditions.items():
        was = old.get(kind, {})
        since = was.get("lastTransitionTime") if was.get("status") == value else None
        found.append(
            {
                "type": kind,
                "status": value,
                "reason": reason,
                "message": message,
                "observedGeneration": generation,
                "lastTransitionTime": since or timestamp(now),
            }
        )
    return found


def stated(status: Manifest) -> dict[str, Condition]:
    """The conditions in a stored status, without what KEDA's CRD would prune."""
    return {
        kind: (c.get("status", ""), c.get("reason", ""), c.get("message", ""))
        for kind, c in _by_type(status).items()
    }


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(max(seconds, 0)))


def seconds_of(stamp: object) -> float | None:
    """The reverse of `timestamp`. None for anything that is no time."""
    try:
        return msgspec.convert(stamp, datetime).timestamp()
    except (msgspec.ValidationError, ValueError, OverflowError):
        return None


def _by_type(status: Manifest) -> dict[str, Manifest]:
    return {str(c.get("type")): c for _, c in entries(status, "status", "conditions")}
