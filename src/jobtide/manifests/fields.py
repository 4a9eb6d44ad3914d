"""Check JSON values against a shape, naming every fault and not only the first."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

from jobtide.manifests.problems import Problem, SpecError
from jobtide.manifests.shapes import ANY, Shape, shape_of

S = TypeVar("S", bound=msgspec.Struct)
T = TypeVar("T")
Steps = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""

REQUIRED = "is required; add it, or check its indentation"

_KINDS = {
    dict: "a mapping",
    list: "a list",
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
}
_GOT = _KINDS | {bool: "a boolean", int: "a number", float: "a decimal number", type(None): "null"}
_UNQUOTED = {int: r"-?\d+", bool: "(?i)true|false"}


def field_path(steps: Steps) -> str:
    """As messages write it, such as `spec.triggers[0].type`."""
    return "".join(f".{s}" if isinstance(s, str) else f"[{s}]" for s in steps).removeprefix(".")


def nearest(word: str, known: Iterable[str]) -> str:
    """A hint to end a message with, or nothing."""
    by_lower = {name.lower(): name for name in known}
    match = difflib.get_close_matches(word.lower()[:100], by_lower, n=1)
    return f"; did you mean {by_lower[match[0]]}?" if match else ""


def shown(value: object) -> str:
    """A value for a message: short, on one line, and with no nested content."""
    if isinstance(value, dict | list):
        return _KINDS[type(value)]
    return re.sub(r"(?<=.{60}).+", "…", msgspec.json.encode(value).decode()[:200])


class Checker:
    """Collects problems while converting. A faulty field reads as unset, so checking goes on."""

    def __init__(self) -> None:
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []

    def error(self, field: str, message: str) -> None:
        self.errors.append(Problem(field, message))

    def accepted(self, checked: T | None) -> T:
        """What a check made, if it found no error. Raises SpecError."""
        if checked is None or self.errors:
            raise SpecError(self.errors)
        return checked

    def warn(self, field: str, message: str) -> None:
        self.warnings.append(Problem(field, message))

    def convert(self, value: object, struct: type[S], path: str) -> S | None:
        """None if the value is no mapping or lacks a required field."""
        kept = self.check(value, shape_of(struct), (path,))
        return None if kept is None else msgspec.convert(kept, struct)

    def check(self, value: Any, shape: Shape, path: Steps) -> Any:
        """The value without its faulty and unknown fields, or None if it is of no use."""
        if shape is ANY or (value is None and shape.nullable):
            return value
        if fault := _wrong_type(value, shape) or _wrong_value(value, shape):
            return self.error(field_path(path), fault)
        if shape.fields:
            return self._check_fields(value, shape, path)
        if shape.item is None or shape.item is ANY:
            return value
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        kept = {step: self.check(item, shape.item, (*path, step)) for step, item in entries}
        if None in kept.values():
            return None
        return kept if isinstance(value, dict) else list(kept.values())

    def unknown_field(self, key: str, value: object, parent: Shape, path: Steps) -> None:
        """`path` leads to the mapping that has the key."""
        hint = nearest(key, parent.fields)
        self.warn(field_path((*path, key)), f"unknown field, ignored{hint}")

    def _check_fields(self, value: dict[str, Any], shape: Shape, path: Steps) -> Any:
        fields, kept = shape.fields, {}
        unset = (None, "") if shape.empty_is_unset else (None,)
        for key, given in value.items():
            if key not in fields:
                self.unknown_field(key, given, shape, path)
            elif given not in unset:
                checked = self.check(given, fields[key], (*path, key))
                if checked is not None:
                    kept[key] = checked
        lacking = [key for key in shape.required if key not in kept]
        for key in lacking:
            if value.get(key) in unset:
                self.error(field_path((*path, key)), REQUIRED)
        return None if lacking else kept


def _wrong_type(value: object, shape: Shape) -> str:
    """The value is not quoted, since one that is in the wrong place may be a credential."""
    kind, types = type(value), shape.types
    if kind in types or (kind is int and float in types):
        return ""
    got = _GOT.get(kind, "something else")
    if types == (str,) and isinstance(value, int | float) and not shape.choices:
        return f"reads as {got}, but must be text; put it in quotes"
    if types == (list,):
        return f"got {got}; use a list, with a dash before each entry"
    bare = _UNQUOTED.get(types[0])
    is_quoted = bare and isinstance(value, str) and re.fullmatch(bare, value)
    wanted = shape.description or " or ".join(_KINDS[each] for each in types)
    return f"got {got}; use {wanted}{', without quotes' if is_quoted else ''}"


def _wrong_value(value: Any, shape: Shape) -> str:
    if shape.choices and value not in shape.choices:
        return f"got {shown(value)}; use {shape.description}"
    if shape.pattern and not re.fullmatch(shape.pattern, str(value)):
        return f"Kubernetes cannot read this; use {shape.description}"
    low, high, is_number = shape.minimum, shape.maximum, isinstance(value, int)
    if low is not None and (value if is_number else len(value)) < low:
        return f"got {value}; use {low} or more" if is_number else f"is empty; list at least {low}"
    if high is not None and is_number and value > high:
        return f"is too large; use {high} or less"
    if high is not None and not is_number and len(value) > high:
        return f"has {len(value)} entries; the limit is {high}"
    return ""
