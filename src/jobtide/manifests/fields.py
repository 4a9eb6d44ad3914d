"""Check JSON values against a struct, naming every fault and not only the first."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from jobtide.manifests.problems import Problem

S = TypeVar("S", bound=msgspec.Struct)

# Each entry may earn a message and a search for what was meant, while other ScaledJobs wait.
_MOST_ENTRIES: dict[type, int] = {list: 100, dict: 200}

_type_of = cache(inspect.type_info)
_KINDS = {
    dict: "a mapping",
    list: "a list",
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
}
_EXPECTED: dict[type, tuple[type, ...]] = {
    inspect.StructType: (dict,),
    inspect.DictType: (dict,),
    inspect.VarTupleType: (list,),
    inspect.StrType: (str,),
    inspect.LiteralType: (str,),
    inspect.BoolType: (bool,),
    inspect.IntType: (int,),
    inspect.FloatType: (float, int),
}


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

    def warn(self, field: str, message: str) -> None:
        self.warnings.append(Problem(field, message))

    def convert(self, value: object, struct: type[S], path: str) -> S | None:
        """None if the value is no mapping or lacks a required field."""
        kept = self._keep(value, _type_of(struct), path)
        return None if kept is None else msgspec.convert(kept, struct)

    def _keep(self, value: Any, wanted: inspect.Type, path: str) -> Any:
        while isinstance(wanted, inspect.Metadata):
            wanted = wanted.type
        if isinstance(wanted, inspect.AnyType):
            return value
        options = wanted.types if isinstance(wanted, inspect.UnionType) else (wanted,)
        options = tuple(o.type if isinstance(o, inspect.Metadata) else o for o in options)
        match = next((o for o in options if type(value) in _EXPECTED.get(type(o), ())), None)
        if match is None:
            kinds = [_EXPECTED[type(o)][0] for o in options if type(o) in _EXPECTED]
            return self.error(path, _wrong_kind(value, kinds))
        if fault := _out_of_range(value, match):
            return self.error(path, fault)
        if isinstance(match, inspect.StructType):
            return self._keep_fields(value, match, path)
        if isinstance(match, inspect.VarTupleType):
            items = [self._keep(v, match.item_type, f"{path}[{i}]") for i, v in enumerate(value)]
            return None if None in items else items
        return value

    def _keep_fields(self, value: dict[str, Any], struct: inspect.StructType, path: str) -> Any:
        fields = {field.encode_name: field for field in struct.fields}
        for key in value:
            if key not in fields:
                self.warn(f"{path}.{key}", f"unknown field, ignored{nearest(str(key), fields)}")
        kept = {}
        for key, field in fields.items():
            given = value.get(key)
            # Templates often render an unset choice as an empty string.
            if given is None or given == "":
                if field.required:
                    self.error(f"{path}.{key}", "is required; add it")
            elif (checked := self._keep(given, field.type, f"{path}.{key}")) is not None:
                kept[key] = checked
        complete = all(key in kept for key, field in fields.items() if field.required)
        return kept if complete else None


def _wrong_kind(value: object, kinds: list[type]) -> str:
    wanted = " or ".join(_KINDS[kind] for kind in kinds)
    if isinstance(value, str) and (dict in kinds or list in kinds):
        # A block that was written as one line of text may hold a credential.
        return f"got text; use {wanted}"
    if isinstance(value, str):
        return f"got {shown(value)}; use {wanted}, without quotes"
    is_bare = str in kinds and isinstance(value, int | float)
    return f"got {shown(value)}; use {wanted}{', in quotes' if is_bare else ''}"


def _out_of_range(value: Any, wanted: inspect.Type) -> str:
    if (most := _MOST_ENTRIES.get(type(value))) and len(value) > most:
        return f"has {len(value)} entries; the limit is {most}"
    match wanted:
        case inspect.LiteralType(values=values) if value not in values:
            return f"got {shown(value)}; use one of {', '.join(map(str, values))}"
        case inspect.IntType(ge=int(low)) if value < low:
            return f"got {value}; use {low} or more"
        case inspect.IntType(le=int(high)) if value > high:
            return f"is too large; use {high} or less"
        case inspect.VarTupleType(min_length=int(low)) if len(value) < low:
            return f"is empty; list at least {low}"
    return ""
