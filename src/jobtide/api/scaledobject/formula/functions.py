"""The functions and the methods of a time that a formula may call."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial, reduce
from typing import Any

from jobtide.api.scaledobject.formula.operators import (
    BINARY,
    LARGEST,
    ORDERINGS,
    SMALLEST,
    Number,
    Value,
    need,
    wrapped,
)

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def _rounded(to_whole: Callable[[float], int], number: Number) -> float:
    return math.copysign(to_whole(float(number)), number) if math.isfinite(number) else number


def _half_away(number: float) -> int:
    fraction, whole = math.modf(abs(number))
    return int(whole) + (fraction >= 0.5)


def _int(number: Number) -> int:
    # What Go gives on amd64. An error would refuse int(a / (b + 1)) in the trial with -1.
    return int(number) if SMALLEST <= number <= LARGEST else SMALLEST


def _numbers(values: Iterable[Value]) -> Iterator[Number]:
    for value in values:
        if isinstance(value, tuple):
            yield from _numbers(value)
        else:
            yield need(value, float)


def _extreme(loses: Callable[[Value, Value], bool], values: tuple[Value, ...]) -> Value:
    if values == (None,):
        return None
    numbers = list(_numbers(values))
    return reduce(lambda best, new: new if loses(best, new) else best, numbers) if numbers else None


def _total(values: Iterable[Value]) -> Any:
    # Python's own sum corrects for rounding, and so gives other digits than Go.
    return reduce(BINARY["+"], values, 0)


def _mean(values: tuple[Value, ...]) -> float:
    numbers = [float(number) for number in _numbers(values)]
    return float(_total(numbers) / len(numbers)) if numbers else 0.0


def _median(values: tuple[Value, ...]) -> float:
    numbers = sorted(map(float, _numbers(values)), key=lambda x: (not math.isnan(x), x))
    middle, odd = divmod(len(numbers), 2)
    return numbers[middle] if odd else _mean(tuple(numbers[middle - 1 : middle + 1]))


def _truths(results: Iterable[Value]) -> Iterator[bool]:
    return (need(result, bool) for result in results)


OF_NUMBER: dict[str, Callable[[Number], Number]] = {
    "abs": lambda number: wrapped(-number) if number < 0 else number,
    "ceil": partial(_rounded, math.ceil),
    "floor": partial(_rounded, math.floor),
    "round": partial(_rounded, _half_away),
    "int": _int,
    "float": float,
}
AGGREGATES: dict[str, Callable[[tuple[Value, ...]], Value]] = {
    "min": partial(_extreme, ORDERINGS[">"]),
    "max": partial(_extreme, ORDERINGS["<"]),
    "mean": _mean,
    "median": _median,
}
"""Each takes any mix of numbers and lists."""

PREDICATES: dict[str, Callable[[tuple[Value, ...], Iterable[Value]], Value]] = {
    "all": lambda _, results: all(_truths(results)),
    "any": lambda _, results: any(_truths(results)),
    "none": lambda _, results: not any(_truths(results)),
    "one": lambda _, results: sum(_truths(results)) == 1,
    "count": lambda _, results: sum(_truths(results)),
    "sum": lambda _, results: _total(results),
    "map": lambda _, results: tuple(results),
    "filter": lambda items, results: tuple(
        item for item, keep in zip(items, _truths(results), strict=True) if keep
    ),
}
"""Each takes a list, and the predicate's result for each item, computed on demand."""

FUNCTIONS = (*OF_NUMBER, *AGGREGATES, *PREDICATES, "len", "now")

METHODS: dict[str, tuple[type, Callable[[datetime], Value]]] = {
    "Year": (int, lambda time: time.year),
    "Month": (int, lambda time: time.month),
    "Day": (int, lambda time: time.day),
    "YearDay": (int, lambda time: time.timetuple().tm_yday),
    "Weekday": (int, lambda time: time.isoweekday() % 7),
    "Weekday().String": (str, lambda time: _DAYS[time.weekday()]),
    "Hour": (int, lambda time: time.hour),
    "Minute": (int, lambda time: time.minute),
    "Second": (int, lambda time: time.second),
    "Unix": (int, lambda time: math.floor(time.timestamp())),
    "UTC": (datetime, lambda time: time),
}
"""The kind of each method's result, and how to compute it."""
