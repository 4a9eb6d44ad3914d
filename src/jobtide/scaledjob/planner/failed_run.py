"""How a pod last failed. No rule goes by it: it is kept for `explain`."""

from __future__ import annotations

import msgspec


class FailedRun(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """It has no termination message, since that may hold anything."""

    at: float
    pod: str = ""
    container: str = ""
    exit_code: int | None = None
    reason: str = ""


def later(known: FailedRun | None, seen: FailedRun | None) -> FailedRun | None:
    return seen if seen and (not known or seen.at >= known.at) else known
