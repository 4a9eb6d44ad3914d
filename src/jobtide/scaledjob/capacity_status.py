"""The condition `WaitingForCapacity`."""

from __future__ import annotations

from collections.abc import Sequence

from jobtide.api.status import Condition
from jobtide.scaledjob.planner.capacity import Wait
from jobtide.scaledjob.planner.decision import Limit

_AWAITED = {"Node": "a node", "Admission": "admission"}


def capacity_condition(
    waiting: Sequence[tuple[str, Wait]], limit: Limit | None = None
) -> Condition | None:
    """It names only the oldest Job of each kind of wait, so that it changes seldom."""
    clauses = {}
    for reason, awaited in _AWAITED.items():
        if alike := [
            (why.since, name, why.message) for name, why in waiting if why.reason == reason
        ]:
            _, name, message = min(alike)
            verb = "waits" if len(alike) == 1 else f"and {len(alike) - 1} more wait"
            clauses[reason] = f"Job {name} {verb} for {awaited}: {message}"
    if limit and limit.reason == "PoolFull":
        clauses["Pool"] = limit.message
    return ("True", next(iter(clauses)), "; ".join(clauses.values())) if clauses else None
