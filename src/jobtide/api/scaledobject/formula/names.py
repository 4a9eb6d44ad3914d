"""Messages about trigger names that a formula gets wrong."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection

from jobtide.api.scaledobject.formula.errors import Fault, quoted

_RESERVED = frozenset(
    ("and", "or", "not", "in", "let", "if", "else", "true", "false", "nil"),
)


def spelled(name: str) -> str:
    """A trigger's name as a formula must write it."""
    plain = name.isidentifier() and name not in _RESERVED
    return name if plain else f"$env[{quoted(name)}]"


def unknown_name(at: int, written: str, known: Collection[str]) -> Fault:
    by_lower = {name.lower(): name for name in sorted(known)}
    if near := difflib.get_close_matches(written.lower()[:100], by_lower, n=1):
        fix = f"did you mean {spelled(by_lower[near[0]])}?"
    elif known:
        fix = "use one of " + ", ".join(map(spelled, sorted(known)))
    else:
        fix = "give a trigger that name"
    return Fault(at, f"unknown name {quoted(written)}; {fix}")


def bare_name(text: str, at: int, names: Collection[str]) -> Fault | None:
    """The better explanation of a fault that lies within a name such as `my-queue`."""
    for name in sorted(names, key=lambda name: (-len(name), name)):
        if spelled(name) == name or name not in text:
            continue
        for match in re.finditer(rf"""(?<![\w"'`]){re.escape(name)}(?![\w"'`])""", text):
            if match.start() <= at < match.end():
                problem = f"the name {quoted(name)} cannot stand bare; write {spelled(name)}"
                return Fault(match.start(), problem)
    return None
