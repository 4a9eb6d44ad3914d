"""Patterns for blob names, in the syntax of the Go library gobwas/glob, which KEDA uses."""

from __future__ import annotations

import re

_LONGEST = 4096
_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\\\]])*\]|\*+|.", re.DOTALL)
_CLASS_ITEM = re.compile(r"(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_FAULTS = {
    "\\": "ends in a backslash; write \\\\ for the character itself",
    "[": "has a [ with no ]; write \\[ for the character itself",
}


def to_re2(glob: str) -> str:
    """A regular expression for whole names. Wildcards match a slash too.

    Raises ValueError, which says what is wrong without the pattern.
    """
    if len(glob) > _LONGEST:
        raise ValueError(f"use at most {_LONGEST} characters")
    parts, depth = ["(?s)"], 0
    for token in (found[0] for found in _TOKEN.finditer(glob)):
        if token in _FAULTS:
            raise ValueError(_FAULTS[token])
        if token == "{" or (depth and token in ",}"):
            depth += (token == "{") - (token == "}")
            parts.append({"{": "(?:", ",": "|", "}": ")"}[token])
        elif token[0] == "[":
            parts.append(_class(token[1:-1]))
        else:
            parts.append({"*": ".*", "?": "."}.get(token[0]) or _literal(token))
    if depth:
        raise ValueError("has a { with no }; write \\{ for the character itself")
    return "".join(parts)


def _class(text: str) -> str:
    ranges = [(low, high or low) for low, high in _CLASS_ITEM.findall(text.removeprefix("!"))]
    if not ranges:
        raise ValueError("has nothing between [ and ]")
    if any(low[-1] > high[-1] for low, high in ranges):
        raise ValueError("has a range that runs backwards; write \\- for a hyphen")
    items = "".join(f"{_literal(low)}-{_literal(high)}" for low, high in ranges)
    return f"[{'^' * text.startswith('!')}{items}]"


def _literal(token: str) -> str:
    """`token` is a character, with or without a backslash before it."""
    return f"\\x{{{ord(token[-1]):x}}}"
