"""Find fields that are unknown, misplaced, missing or of the wrong type, without a cluster."""

from __future__ import annotations

import functools
import re
from collections import defaultdict

from jobtide.api.groups import PAUSED_ANNOTATION
from jobtide.manifests.fields import Checker, Steps, field_path, nearest
from jobtide.manifests.problems import Problem
from jobtide.manifests.shapes import Shape
from jobtide.manifests.values import Manifest
from jobtide.tools.validate.shapes import kubernetes_version, manifest_shape

# Further away, a field of the same name is more likely a coincidence than a slip of indentation.
_NEARBY_LEVELS = 4
_EACH = -1
_PAUSES = ("pause", "paused", "suspended")


class StructureCheck(Checker):
    """Of a whole object of a kind that jobtide serves. It says where an unknown field belongs."""

    def __init__(self, manifest: Manifest) -> None:
        super().__init__()
        self.unknown: dict[Steps, Problem] = {}
        self._kind = manifest["kind"]
        self.check(manifest, manifest_shape(self._kind), ())

    def unknown_field(self, key: str, value: object, parent: Shape, path: Steps) -> None:
        advice = self._advice(key, value, parent, path)
        self.unknown[*path, key] = Problem(field_path((*path, key)), advice)

    def _advice(self, key: str, value: object, shape: Shape, path: Steps) -> str:
        if self._kind.startswith("Scaled") and path == ("spec",) and _folded(key) in _PAUSES:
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


def _folded(key: str) -> str:
    return re.sub("[-_]", "", key.lower())


@functools.cache
def _homes(kind: str) -> dict[str, list[tuple[Steps, str]]]:
    """For each folded name, the parents that have such a field, and its spelling there."""
    homes = defaultdict(list)
    pending: list[tuple[Steps, Shape]] = [((), manifest_shape(kind))]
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


def _route(path: Steps, home: Steps, key: str) -> tuple[int, str]:
    """How many levels lie between two parents, and the advice to move."""
    general = tuple(_EACH if isinstance(step, int) else step for step in path)
    shared = max(n for n in range(len(path) + 1) if general[:n] == home[:n])
    levels = sum(isinstance(step, str) for step in (*path[shared:], *home[shared:]))
    parent = field_path((*path[:shared], *home[shared:])).replace(f"[{_EACH}]", "[*]")
    place = f"under {parent}" if home else "at the top level"
    return levels, f"misplaced; {key} belongs {place}"
