"""The syntax tree of a formula."""

from __future__ import annotations

import msgspec


class Node(msgspec.Struct, frozen=True):
    at: int
    """The offset in the text that an error points to."""


class Constant(Node, frozen=True):
    value: bool | int | float | str | None


class Name(Node, frozen=True):
    """A trigger, a `let` variable, or a predicate's `#` or `#index`."""

    name: str


class Trigger(Node, frozen=True):
    """`$env["name"]`, which can be nothing but a trigger."""

    name: str


class Items(Node, frozen=True):
    items: tuple[Node, ...]


class Unary(Node, frozen=True):
    operator: str
    operand: Node


class Binary(Node, frozen=True):
    """Also `left[right]`, whose operator is `[]`."""

    operator: str
    left: Node
    right: Node


class Ordering(Node, frozen=True):
    """`a < b`, or a chain such as `a < b <= c`."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]


class Choice(Node, frozen=True):
    condition: Node
    then: Node
    otherwise: Node


class Let(Node, frozen=True):
    name: str
    value: Node
    body: Node


class Call(Node, frozen=True):
    name: str
    arguments: tuple[Node, ...]


class Method(Node, frozen=True):
    name: str
    receiver: Node
    arguments: tuple[Node, ...]
