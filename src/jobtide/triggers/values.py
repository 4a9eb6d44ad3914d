"""Reads a setting's text as its declared type, and says what a type accepts."""

from __future__ import annotations

import functools
import math
import re
import typing
from typing import Any, Literal

import msgspec

from jobtide.api.durations import parse_duration
from jobtide.triggers.settings import Duration, Named, Pairs, unwrap

BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "False", "FALSE"), False
)
WHOLE = r"[+-]?[0-9]{1,18}"
NUMBER = r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?"

_PLAIN = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    Duration: "a duration such as 30s, or milliseconds",
    Pairs: "pairs such as a=1,b=2",
    Named: "text, with a name in place of the *",
}


def parse(text: str, kind: Any) -> Any:
    """Raises ValueError, whose message is not fit to show: it may hold the text."""
    kind, bounds, origin, args = _taken_apart(kind)
    if kind is str:
        return text
    if origin is tuple:
        return tuple(parse(item.strip(), args[0]) for item in text.split(",") if item.strip())
    if kind is Pairs:
        pairs = (item.split("=", 1) for item in text.split(",") if item.strip())
        return tuple((key.strip(), value.strip()) for key, value in pairs)
    if kind is Duration:
        milliseconds = re.fullmatch(WHOLE, text)
        return parse_duration(f"{text}ms" if milliseconds else text)
    if kind is bool and text in BOOLEANS:
        return BOOLEANS[text]
    if origin is Literal:
        for choice in args:
            if choice.lower() == text.lower():
                return choice
    if kind in (int, float) and re.fullmatch(WHOLE if kind is int else NUMBER, text):
        number = kind(text)
        if math.isfinite(number) and _within(number, bounds):
            return number
    raise ValueError


@functools.cache
def _taken_apart(kind: Any) -> tuple[Any, msgspec.Meta | None, Any, tuple[Any, ...]]:
    kind, bounds = unwrap(kind)
    return kind, bounds, typing.get_origin(kind), typing.get_args(kind)


def _within(number: float, bounds: msgspec.Meta | None) -> bool:
    return bounds is None or (
        (bounds.gt is None or number > bounds.gt)
        and (bounds.ge is None or number >= bounds.ge)
        and (bounds.le is None or number <= bounds.le)
    )


def accepts(kind: Any) -> str:
    """What to write, as in "use a number above 0"."""
    kind, bounds, origin, args = _taken_apart(kind)
    if origin is Literal:
        return "one of " + ", ".join(args)
    if origin is tuple:
        each = "" if args[0] is str else f", each {accepts(args[0])}"
        return f"a list with commas{each}"
    limits = (("above", bounds.gt), ("from", bounds.ge), ("up to", bounds.le)) if bounds else ()
    return _PLAIN[kind] + "".join(f" {word} {at:g}" for word, at in limits if at is not None)
