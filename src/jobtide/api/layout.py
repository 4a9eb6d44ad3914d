"""Find fields that are unknown, misplaced, missing or of the wrong type, without a cluster."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from typing import Any

from jobtide.api.groups import PAUSED_ANNOTATION
from jobtide.api.shapes import QUANTITY, Kind, Shape, kubernetes_version, shape_of
from jobtide.manifests.fields import nearest
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest

_Path = tuple[str | int, ...]

_EXPECTED: dict[Kind, tuple[tuple[type, ...], str]] = {
    "object": ((dict,), "a mapping"),
    "map": ((dict,), "a mapping"),
    "list": ((list,), "a list"),
    "str": ((str,), "text"),
    "int": ((int,), "a whole number"),
    "bool": ((bool,), "true or false"),
    "port": ((int, str), "a port's number or name"),
    "quantity": ((str, int, float), "a quantity such as 500m, 2 or 512Mi"),
}
_GOT = {dict: "a mapping", list: "a list", str: "text", bool: "a boolean"}
_BARE = {"int": r"-?\d+", "bool": "(?i)true|false"}
# Further away, a field of the same name is more likely a coincidence than a slip of indentation.
_NEARBY_LEVELS = 4
_EACH = -1
_PAUSES = ("pause", "paused", "suspended")


class Layout:
    """The faults in one object of a kind that jobtide serves. No message quotes a value."""

    def __init__(self, manifest: Manifest) -> None:
        self.errors: list[Problem] = []
        self.unknown: dict[_Path, Problem] = {}
        self._kind = manifest["kind"]
        self._check(manifest, shape_of(self._kind), ())

    def _check(self, value: Any, shape: Shape, path: _Path) -> None:
        if value is None or shape.kind == "any":
            return
        if fault := _wrong_type(value, shape.kind):
            self.errors.append(Problem(_written(path), fault))
        elif shape.item:
            for step, item in value.items() if shape.kind == "map" else enumerate(value):
                self._check(item, shape.item, (*path, step))
        elif shape.kind == "object":
            for key, item in value.items():
                if key in shape.fields:
                    self._check(item, shape.fields[key], (*path, key))
                else:
                    advice = self._advice(key, item, shape, path)
                    self.unknown[*path, key] = Problem(_written((*path, key)), advice)
            for key in shape.required:
                if value.get(key) is None:
                    fix = "is required; add it, or check its indentation"
                    self.errors.append(Problem(_written((*path, key)), fix))

    def _advice(self, key: str, value: object, shape: Shape, path: _Path) -> str:
        if (self._kind, path) == ("ScaledJob", ("spec",)) and _folded(key) in _PAUSES:
            return f'unknown field; to pause, add the annotation {PAUSED_ANNOTATION}: "true"'
        for known in shape.fields:
            if _folded(known) == _folded(key):
                return f"unknown field; names are case-sensitive, so write {known}"
        if isinstance(value, dict) and value and value.keys() <= shape.fields.keys():
            return "is one level too many; remove this line, and move what it holds out a level"
        routes = (_route(path, *home) for home in _homes(self._kind).get(_folded(key), ()))
        levels, advice = min(routes, default=(0, ""))
        near = nearest(key, shape.fields)
        if advice and levels <= _NEARBY_LEVELS:
            return advice
        if path[:-1] == ("spec", "triggers") and not isinstance(value, dict | list):
            return "unknown field; a trigger's settings belong under its metadata"
        if near or not shape.model:
            return f"unknown field{near or '; remove it'}"
        return f"not a field of {shape.model} in Kubernetes {kubernetes_version()}; remove it"


def _wrong_type(value: object, kind: Kind) -> str:
    types, wanted = _EXPECTED[kind]
    if type(value) in types:
        is_bad = kind == "quantity" and not re.fullmatch(QUANTITY, str(value))
        return f"Kubernetes cannot read this; use {wanted}" if is_bad else ""
    got = _GOT.get(type(value), "a number")
    if kind == "str" and not isinstance(value, dict | list):
        return f"reads as {got}, but must be text; put it in quotes"
    if kind == "list":
        return f"got {got}; use a list, with a dash before each entry"
    quoted = isinstance(value, str) and kind in _BARE and re.fullmatch(_BARE[kind], value)
    return f"got {got}; use {wanted}{', without quotes' if quoted else ''}"


def _folded(key: str) -> str:
    return re.sub("[-_]", "", key.lower())


def _written(path: _Path) -> str:
    steps = (f".{s}" if isinstance(s, str) else "[*]" if s == _EACH else f"[{s}]" for s in path)
    return "".join(steps).removeprefix(".")


@functools.cache
def _homes(kind: str) -> dict[str, list[tuple[_Path, str]]]:
    """For each folded name, the parents that have such a field, and its spelling there."""
    homes = defaultdict(list)
    pending: list[tuple[_Path, Shape]] = [((), shape_of(kind))]
    while pending:
        path, shape = pending.pop()
        if shape.item:
            pending.append(((*path, _EACH), shape.item))
        for key, child in shape.fields.items():
            homes[_folded(key)].append((path, key))
            # Neither can be set in a template.
            if key not in ("ephemeralContainers", "managedFields"):
                pending.append(((*path, key), child))
    return homes


def _route(path: _Path, home: _Path, key: str) -> tuple[int, str]:
    """How many levels lie between two parents, and the advice to move."""
    general = tuple(_EACH if isinstance(step, int) else step for step in path)
    shared = max(n for n in range(len(path) + 1) if general[:n] == home[:n])
    levels = sum(isinstance(step, str) for step in (*path[shared:], *home[shared:]))
    place = f"under {_written((*path[:shared], *home[shared:]))}" if home else "at the top level"
    return levels, f"misplaced; {key} belongs {place}"
