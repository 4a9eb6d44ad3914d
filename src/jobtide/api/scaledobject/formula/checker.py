"""Find unknown names and values of the wrong kind, in every branch, without running a formula."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from datetime import datetime
from types import NoneType
from typing import NamedTuple

from jobtide.api.scaledobject.formula import tree
from jobtide.api.scaledobject.formula.errors import Fault, quoted
from jobtide.api.scaledobject.formula.functions import (
    AGGREGATES,
    FUNCTIONS,
    METHODS,
    OF_NUMBER,
    PREDICATES,
)
from jobtide.api.scaledobject.formula.names import unknown_name
from jobtide.api.scaledobject.formula.operators import KINDS, fits, mismatch
from jobtide.api.scaledobject.formula.tree import Node

MAX_DEPTH = 100


class _Type(NamedTuple):
    kind: type
    """`object` where only running the formula can tell."""
    item: type = object
    """The kind of a list's items."""


_ANY, _NIL = _Type(object), _Type(NoneType)
_BOOL, _INT, _FLOAT = _Type(bool), _Type(int), _Type(float)
_Scope = Mapping[str, _Type]


def check(text: str, root: Node, names: Collection[str]) -> frozenset[str]:
    """The triggers that the formula uses."""
    checker = _Checker(text, names)
    result = checker.visit(root, {})
    if result != _NIL:
        _need(result, float, root.at, "the result")
    return frozenset(checker.used)


def _need(got: _Type, wanted: type, at: int, subject: str) -> _Type:
    if got != _ANY and not fits(got.kind, wanted):
        raise Fault(at, f"{subject} {mismatch(got.kind, wanted)}")
    return got


def _either(first: _Type, second: _Type) -> _Type:
    if _NIL in (first, second):
        return second if first == _NIL else first
    if first.kind is not second.kind:
        return _ANY
    return first if first == second else _Type(tuple)


def _need_comparable(left: _Type, right: _Type, node: tree.Binary) -> None:
    kinds = {left.kind, right.kind}
    if len(kinds) > 1 and kinds != {int, float} and not kinds & {object, NoneType}:
        problem = f"cannot compare {KINDS[left.kind]} with {KINDS[right.kind]}"
        raise Fault(node.at, f"{node.operator} {problem}; make both sides the same kind")


def _need_arguments(call: tree.Call | tree.Method, fitting: bool, example: str) -> None:
    if not fitting:
        problem = f"{call.name} has the wrong number of arguments"
        raise Fault(call.at, f"{problem}; write it as in {call.name}({example})")


class _Checker:
    def __init__(self, text: str, names: Collection[str]) -> None:
        self.text = text
        self.names = names
        self.used: set[str] = set()
        self.depth = 0

    def visit(self, node: Node, scope: _Scope) -> _Type:
        if self.depth > MAX_DEPTH:
            fix = "flatten it, as with sum([a, b, c]) for a + b + c"
            raise Fault(node.at, f"the formula is more than {MAX_DEPTH} operations deep; {fix}")
        self.depth += 1
        result = self._type_of(node, scope)
        self.depth -= 1
        return result

    def _type_of(self, node: Node, scope: _Scope) -> _Type:
        match node:
            case tree.Constant():
                return _Type(type(node.value))
            case tree.Name() if node.name in scope:
                return scope[node.name]
            case tree.Name() | tree.Trigger():
                return self._trigger(node, scope)
            case tree.Items():
                kinds = {self.visit(item, scope).kind for item in node.items}
                return _Type(tuple, kinds.pop() if len(kinds) == 1 else object)
            case tree.Unary(operator="!"):
                _need(self.visit(node.operand, scope), bool, node.at, "not")
                return _BOOL
            case tree.Unary():
                return _need(self.visit(node.operand, scope), float, node.at, node.operator)
            case tree.Binary():
                return self._binary(node, scope)
            case tree.Ordering():
                for operand in node.operands:
                    _need(self.visit(operand, scope), float, node.at, node.operators[0])
                return _BOOL
            case tree.Choice():
                _need(self.visit(node.condition, scope), bool, node.condition.at, "the condition")
                return _either(self.visit(node.then, scope), self.visit(node.otherwise, scope))
            case tree.Let():
                if any(node.name in taken for taken in (scope, self.names, FUNCTIONS)):
                    raise Fault(node.at, f"the name {quoted(node.name)} is taken; choose another")
                return self.visit(node.body, {**scope, node.name: self.visit(node.value, scope)})
            case tree.Call():
                return self._call(node, scope)
        assert isinstance(node, tree.Method)
        _need(self.visit(node.receiver, scope), datetime, node.at, quoted(f"{node.name}()"))
        if node.name not in METHODS:
            fix = "use one of " + ", ".join(f"{name}()" for name in METHODS)
            if node.name in ("In", "Local"):
                fix = "times are in UTC, so use a cron trigger for another time zone"
            raise Fault(node.at, f"the method {quoted(node.name)} is not supported; {fix}")
        _need_arguments(node, not node.arguments, "")
        return _Type(METHODS[node.name][0])

    def _trigger(self, node: tree.Name | tree.Trigger, scope: _Scope) -> _Type:
        name, bare = node.name, isinstance(node, tree.Name)
        if bare and name.startswith("#"):
            fix = "# is the item in a predicate, #index its position in map, and // a comment"
            raise Fault(node.at, f"{quoted(name)} means nothing here; {fix}")
        if name in self.names:
            self.used.add(name)
            return _FLOAT
        if not bare:
            raise unknown_name(node.at, name, self.names)
        if name in FUNCTIONS:
            raise Fault(node.at, f"{name} is a function; call it, as in {name}(…)")
        hyphenated = re.split(r"[^\w$-]", self.text[node.at :], maxsplit=1)[0].rstrip("-")
        variables = (variable for variable in scope if not variable.startswith("#"))
        raise unknown_name(node.at, hyphenated, {*self.names, *variables})

    def _binary(self, node: tree.Binary, scope: _Scope) -> _Type:
        left, right = self.visit(node.left, scope), self.visit(node.right, scope)

        def operands(first: type, second: type) -> None:
            _need(left, first, node.at, node.operator)
            _need(right, second, node.at, node.operator)

        match node.operator:
            case "??":
                return _either(left, right)
            case "==" | "!=":
                _need_comparable(left, right, node)
                return _BOOL
            case "in":
                _need_comparable(left, _Type(_need(right, tuple, node.at, "in").item), node)
                return _BOOL
            case "&&" | "||":
                operands(bool, bool)
                return _BOOL
            case "[]":
                operands(tuple, int)
                return _Type(left.item)
            case "%" | "..":
                operands(int, int)
                return _INT if node.operator == "%" else _Type(tuple, int)
        operands(float, float)
        if node.operator in ("/", "**"):
            return _FLOAT
        return _ANY if _ANY in (left, right) else left if left == right else _FLOAT

    def _call(self, call: tree.Call, scope: _Scope) -> _Type:
        name = call.name
        if name not in FUNCTIONS:
            fix = "use one of " + ", ".join(sorted(FUNCTIONS))
            raise Fault(call.at, f"the function {quoted(name)} is not supported; {fix}")
        if name in PREDICATES:
            return self._predicate(call, scope)
        arguments = [self.visit(argument, scope) for argument in call.arguments]
        if name in OF_NUMBER:
            _need_arguments(call, len(arguments) == 1, "a")
            number = _need(arguments[0], float, call.at, name)
            return {"abs": number, "int": _INT}.get(name, _FLOAT)
        if name in AGGREGATES:
            _need_arguments(call, bool(arguments), "a, b")
            for argument in arguments:
                if argument.kind is not tuple:
                    _need(argument, float, call.at, name)
            return arguments[0] if set(arguments) <= {_INT, _FLOAT} else _ANY
        if name == "len":
            _need_arguments(call, len(arguments) == 1, "[a, b]")
            _need(arguments[0], tuple, call.at, name)
            return _INT
        _need_arguments(call, not arguments, "")
        return _Type(datetime)

    def _predicate(self, call: tree.Call, scope: _Scope) -> _Type:
        name, given = call.name, len(call.arguments)
        example = {"sum": "[a, b]", "map": "[a, b], # * 2"}.get(name, "[a, b], # > 1")
        _need_arguments(call, given == 2 or (given == 1 and name in ("count", "sum")), example)
        items = _need(self.visit(call.arguments[0], scope), tuple, call.at, name)
        result = item = _Type(items.item)
        if given == 2:
            inner = {**scope, "#": item} | ({"#index": _INT} if name == "map" else {})
            result = self.visit(call.arguments[1], inner)
        if name == "map":
            return _Type(tuple, result.kind)
        if name == "sum":
            return _need(result, float, call.at, name)
        _need(result, bool, call.at, name)
        return {"filter": _Type(tuple, item.kind), "count": _INT}.get(name, _BOOL)
