"""The clauses that a plan's reason is made of."""

from __future__ import annotations

from collections.abc import Sequence

from jobtide.api.scaledjob.model import Calculation
from jobtide.scaledjob.planner.arithmetic import whole

_COMBINED = {
    "max": "the largest needs",
    "min": "the smallest needs",
    "avg": "on average they need",
    "sum": "together they need",
}


def number(value: float) -> str:
    return f"{round(value, 2):.12g}"


def some(amount: float, one: str, many: str) -> str:
    """A clause that starts with an amount, such as `1 Job is pending`. Empty for none."""
    shown = number(amount)
    return "" if shown == "0" else f"{shown} {one if shown == '1' else many}"


def slots_in_use(count: int) -> str:
    return some(count, "slot is in use", "slots are in use")


def spares(count: int) -> str:
    asked = some(count, "spare Job", "spare Jobs")
    return asked and f"minReplicaCount asks for {asked}"


def needs(
    counts: Sequence[tuple[float, float]], calculation: Calculation, jobs: float, what: str
) -> str:
    """What counts, each with its target, come to in Jobs. `what` is `waiting` or `counted`."""
    if not counts:
        return "no trigger is active"
    needed = some(whole(jobs), "Job", "Jobs") or "no Job"
    # A target is not rounded, or a small one would read as a division by zero.
    if len(counts) == 1:
        [(count, target)] = counts
        items = some(count, "item is", "items are") or "no item is"
        said = f"the count is {count:.12g}" if what == "counted" else f"{items} {what}"
        return f"{said}, which at {target:.12g} per Job needs {needed}"
    each = " and ".join(
        f"{number(count)} {what} (at {target:.12g} per Job)" for count, target in counts
    )
    return f"the triggers have {each}, and {_COMBINED[calculation]} {needed}"


def joined(*clauses: str) -> str:
    return "; ".join(filter(None, clauses))


def below_minimum(minimum: int, in_use: int) -> str:
    return joined(f"minReplicaCount is {minimum}", slots_in_use(in_use))
