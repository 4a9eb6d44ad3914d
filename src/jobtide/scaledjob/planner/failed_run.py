"""How a pod last failed, and the words for it."""

from __future__ import annotations

import msgspec


class FailedRun(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """It has no termination message, since that may hold anything."""

    at: float
    pod: str = ""
    container: str = ""
    exit_code: int | None = None
    reason: str = ""


def how_it_ended(exit_code: int, reason: str) -> str:
    """Such as `exit code 137 (OOMKilled)`. A reason that only repeats the code is left out."""
    why = f" ({reason})" if reason not in ("", "Error", "Completed") else ""
    return f"exit code {exit_code}{why}"


def later(known: FailedRun | None, seen: FailedRun | None) -> FailedRun | None:
    return seen if seen and (not known or seen.at >= known.at) else known
