"""What the operators compute. Numbers behave as Go's `int` and `float64` do."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeAlias

Number: TypeAlias = int | float
Value: TypeAlias = "bool | Number | str | datetime | tuple[Value, ...] | None"

LARGEST = 2**63 - 1
SMALLEST = -(2**63)

KINDS: dict[type, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a decimal number",
    str: "text",
    datetime: "a time",
    tuple: "a list",
    type(None): "nil",
}


class Unfit(Exception):
    """A value that an operation cannot take. The caller adds the place."""


def mismatch(got: type, wanted: type) -> str:
    """The end of a sentence about a value of the wrong kind. A `float` is any number."""
    if got is type(None):
        fix = "give a trigger that may fail a default, as in (a ?? 0)"
    elif wanted is bool:
        fix = "compare it, as in a > 0"
    elif wanted is tuple:
        fix = "write one as [a, b]"
    elif wanted is datetime:
        fix = "start from now()"
    elif got is bool:
        fix = "choose a number with it, as in a > b ? 1 : 0"
    elif got is float:
        fix = "convert it, as in int(a)"
    elif got is tuple:
        fix = "combine its items, as in sum([a, b])"
    elif got is datetime:
        fix = "take a part of it, as in now().Hour()"
    else:
        fix = "write numbers and trigger names without quotes"
    return f"needs {'a number' if wanted is float else KINDS[wanted]}, not {KINDS[got]}; {fix}"


def fits(got: type, wanted: type) -> bool:
    return got is wanted or (got, wanted) == (int, float)


def need(value: Value, wanted: type) -> Any:
    if not fits(type(value), wanted):
        raise Unfit(mismatch(type(value), wanted))
    return value


def wrapped(number: Number) -> Number:
    """Whole numbers overflow at 64 bits, so none can grow without bound."""
    return (number - SMALLEST) % 2**64 + SMALLEST if isinstance(number, int) else number


def _numeric(apply: Callable[[Any, Any], Any]) -> Callable[[Value, Value], Any]:
    def on_numbers(left: Value, right: Value) -> Any:
        x, y = need(left, float), need(right, float)
        return apply(x, y) if type(x) is type(y) else apply(float(x), float(y))

    return on_numbers


def _divide(x: Number, y: Number) -> float:
    return float(x) / float(y) if y else x * math.copysign(math.inf, y)


def _power(x: Number, y: Number) -> float:
    try:
        result = math.pow(x, y)
    except (OverflowError, ValueError):
        if x < 0 and y % 1:
            return math.nan
        return math.copysign(math.inf, x) if y % 2 == 1 else math.inf
    if y % 1 != 0 or abs(y) > 1024 or not 1e-300 < abs(result) < 1e300:
        return result
    # Squaring rounds as Go does. The last bit shows: 0.3 ** 3 would be cut to 0.026.
    result, square = 1.0, float(x)
    for bit in reversed(f"{abs(int(y)):b}"):
        if bit == "1":
            result *= square
        square *= square
    return 1 / result if y < 0 else result


def _remainder(left: Value, right: Value) -> int:
    x: int = need(left, int)
    y: int = need(right, int)
    if y == 0:
        raise Unfit("cannot divide by zero; test the divisor first, as in b > 0 ? … : 0")
    return abs(x) % abs(y) * (-1 if x < 0 else 1)


def equal(left: Value, right: Value) -> bool:
    if isinstance(left, tuple) and isinstance(right, tuple):
        return len(left) == len(right) and all(map(equal, left, right))
    if {type(left), type(right)} == {int, float}:
        return float(need(left, float)) == float(need(right, float))
    return type(left) is type(right) and left == right


def _contains(item: Value, items: Value) -> bool:
    return items is not None and any(equal(item, other) for other in need(items, tuple))


def _item(items: Value, index: Value) -> Any:
    size = len(need(items, tuple))
    if not -size <= need(index, int) < size:
        raise Unfit(f"has no item {index} in a list of {size}; the first is item 0")
    return need(items, tuple)[index]


ORDERINGS = {
    "<": _numeric(operator.lt),
    "<=": _numeric(operator.le),
    ">": _numeric(operator.gt),
    ">=": _numeric(operator.ge),
}
BINARY: dict[str, Callable[[Value, Value], Any]] = {
    "+": _numeric(lambda x, y: wrapped(x + y)),
    "-": _numeric(lambda x, y: wrapped(x - y)),
    "*": _numeric(lambda x, y: wrapped(x * y)),
    "/": _numeric(_divide),
    "**": _numeric(_power),
    "%": _remainder,
    "==": equal,
    "!=": lambda left, right: not equal(left, right),
    "in": _contains,
    "[]": _item,
}
UNARY: dict[str, Callable[[Value], Value]] = {
    "!": lambda value: not need(value, bool),
    "-": lambda value: wrapped(-need(value, float)),
    "+": lambda value: value,
}
