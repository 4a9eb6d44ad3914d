"""The part of GJSON's path syntax that can lead to a number.

Keys with `*`, `?` and `\\` escapes; indexes; `#`; `#(…)` and `#(…)#`; `|`; and the modifiers in
`_MODIFIERS`. A value that is missing is None.
"""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import msgspec

from jobtide.scalers.common.documents import json_tree
from jobtide.triggers.values import NUMBER

_DEEPEST = 8
_TOKEN = re.compile(r'\\.|"(?:[^"\\]|\\.)*"|[=!<>]=|!%|.', re.DOTALL)
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "%": lambda text, pattern: _like(str(text), str(pattern)),
    "!%": lambda text, pattern: not _like(str(text), str(pattern)),
}


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


_MODIFIERS: dict[str, Callable[[Any], Any]] = {
    "@this": lambda value: value,
    "@keys": lambda value: list(value) if isinstance(value, dict) else None,
    "@values": lambda value: list(value.values()) if isinstance(value, dict) else value,
    "@reverse": lambda value: value[::-1] if isinstance(value, list) else value,
    "@flatten": lambda value: [item for inner in _items(value) for item in _items(inner)],
}


class _Key(NamedTuple):
    text: str
    is_pattern: bool = False


class _Filter(NamedTuple):
    path: Path
    comparison: str
    operand: str
    takes_all: bool


_Step = _Key | _Filter | str
"""A `str` is `#` or a modifier."""
Path = tuple[tuple[_Step, ...], ...]
"""The stages between pipes."""


def parse(text: str) -> Path:
    """Raises ValueError, with the fix."""
    return _path(_TOKEN.findall(text))


def find(path: Path, value: Any) -> Any:
    for steps in path:
        value = _follow(steps, value)
    return value


def find_in_text(path: Path, text: bytes) -> Any:
    """Like `find`, but what the path's leading keys pass by is skipped, and never built."""
    steps, *stages = path
    while steps and (member := _plain_member(steps[0])) and text.lstrip().startswith(b"{"):
        text, steps = bytes(member.decode(text).value), steps[1:]
    return find((steps, *stages), json_tree(text))


@functools.lru_cache(1024)
def _plain_member(step: _Step) -> msgspec.json.Decoder[Any] | None:
    """msgspec takes no name that JSON would have to escape."""
    if not isinstance(step, _Key) or step.is_pattern or re.search(r'["\\\0-\x1f]', step.text):
        return None
    value = ("value", msgspec.Raw, msgspec.field(name=step.text, default=msgspec.Raw(b"null")))
    return msgspec.json.Decoder(msgspec.defstruct("Member", [value]))


def child(value: Any, key: str) -> Any:
    if isinstance(value, list):
        return value[int(key)] if key.isdecimal() and int(key) < len(value) else None
    return value.get(key) if isinstance(value, dict) else None


def _path(tokens: list[str]) -> Path:
    return tuple(tuple(map(_step, _split(stage, "."))) for stage in _split(tokens, "|"))


def _outermost(tokens: list[str]) -> Iterator[tuple[int, str]]:
    """The tokens that no parentheses enclose."""
    depth = 0
    for at, token in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if not 0 <= depth <= _DEEPEST:
            break
        if not depth:
            yield at, token
    if depth:
        raise ValueError(f"close each parenthesis, and nest at most {_DEEPEST}")


def _split(tokens: list[str], separator: str) -> list[list[str]]:
    cuts = [-1, *(at for at, token in _outermost(tokens) if token == separator), len(tokens)]
    return [tokens[cuts[n] + 1 : cuts[n + 1]] for n in range(len(cuts) - 1)]


def _step(tokens: list[str]) -> _Step:
    text = "".join(tokens)
    if text == "#" or text in _MODIFIERS:
        return text
    if text.startswith("#("):
        return _filter(tokens)
    if not text or text.startswith(("[", "{", "!", "#[")) or re.match(r"@\w+:", text):
        raise ValueError(
            "use a GJSON path such as a.b, items.# or items.#(kind==1)#|#; multipaths, literals"
            f" and modifiers besides {', '.join(_MODIFIERS)} are not supported"
        )
    key = "".join(token.removeprefix("\\") for token in tokens)
    return _Key(key, "*" in tokens or "?" in tokens)


def _filter(tokens: list[str]) -> _Filter:
    takes_all = tokens[-1] == "#"
    *inside, last = tokens[2 : len(tokens) - takes_all]
    if last != ")":
        raise ValueError("after #(…), write #, a dot or |")
    at = next((at for at, token in _outermost(inside) if token in _COMPARISONS), len(inside))
    left, operand = "".join(inside[:at]).strip(), "".join(inside[at + 1 :]).strip()
    if operand.startswith("~"):
        raise ValueError("the operator ~ is not supported; compare with true or false")
    if operand.startswith('"'):
        try:
            operand = msgspec.json.decode(operand, type=str)
        except (msgspec.DecodeError, ValueError):
            raise ValueError("write the text to compare with as a JSON string") from None
    return _Filter(parse(left) if left else (), "".join(inside[at : at + 1]), operand, takes_all)


def _follow(steps: tuple[_Step, ...], value: Any) -> Any:
    for at, step in enumerate(steps):
        rest = steps[at + 1 :]
        if value is None:
            break
        if isinstance(step, _Key):
            value = _member(value, step)
        elif isinstance(step, str) and step != "#":
            value = _MODIFIERS[step](value)
        elif not isinstance(value, list):
            value = child(value, "#") if step == "#" else None
        elif isinstance(step, str):
            return _each(rest, value) if rest else len(value)
        elif step.takes_all:
            return _each(rest, [item for item in value if _passes(step, item)])
        else:
            value = next((item for item in value if _passes(step, item)), None)
    return value


def _each(steps: tuple[_Step, ...], items: list[Any]) -> list[Any]:
    return [found for item in items if (found := _follow(steps, item)) is not None]


def _member(value: Any, key: _Key) -> Any:
    if key.is_pattern and isinstance(value, dict):
        return next((item for name, item in value.items() if _like(name, key.text)), None)
    return child(value, key.text)


def _passes(rule: _Filter, item: Any) -> bool:
    value = find(rule.path, item)
    if not rule.comparison:
        return value is not None
    compare = _COMPARISONS[rule.comparison]
    if isinstance(value, bool):
        return compare(str(value).lower(), rule.operand)
    if isinstance(value, int | float):
        return bool(re.fullmatch(NUMBER, rule.operand)) and compare(value, float(rule.operand))
    return isinstance(value, str) and compare(value, rule.operand)


def _like(text: str, pattern: str) -> bool:
    return fnmatchcase(text, pattern.replace("[", "[[]"))
