"""Makes one number of the values that a monitoring service gives."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from operator import itemgetter

from jobtide.triggers import TriggerError


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)


_AGGREGATES: dict[str, Callable[[Sequence[float]], float]] = {
    "average": _mean,
    "avg": _mean,
    "count": len,
    "latest": itemgetter(-1),
    "max": max,
    "min": min,
    "sum": sum,
}


def aggregate(values: Sequence[float], how: str) -> float:
    """`values` has the oldest first. `how` may be in any case."""
    if not values:
        raise TriggerError("the query gave no data")
    return _AGGREGATES[how.lower()](values)


def number(value: object, key: str) -> float:
    """A field of a result, which may be a number as text. `key` is the setting that chose it."""
    if type(value) in (int, float, str):
        with contextlib.suppress(ValueError, OverflowError):
            if math.isfinite(found := float(value)):  # type: ignore[arg-type]
                return found
    raise TriggerError("the result has no number in that field", key=key)
