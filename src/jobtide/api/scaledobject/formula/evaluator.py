"""Run a checked formula, within a fixed number of steps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from jobtide.api.scaledobject.formula import tree
from jobtide.api.scaledobject.formula.errors import Fault
from jobtide.api.scaledobject.formula.functions import AGGREGATES, METHODS, OF_NUMBER, PREDICATES
from jobtide.api.scaledobject.formula.operators import (
    BINARY,
    ORDERINGS,
    UNARY,
    Unfit,
    Value,
    fits,
    mismatch,
    need,
)
from jobtide.api.scaledobject.formula.tree import Node

MAX_STEPS = 10_000

_Scope = Mapping[str, Value]


def evaluate(root: Node, values: Mapping[str, float | None], now: float) -> float | None:
    result = _Evaluator(values, now).visit(root, {})
    if result is None:
        return None
    if not fits(type(result), float):
        raise Fault(root.at, f"the result {mismatch(type(result), float)}")
    return float(need(result, float))


def _subject(node: Node) -> str:
    match node:
        case tree.Unary() | tree.Binary():
            return node.operator
        case tree.Ordering():
            return node.operators[0]
        case tree.Call() | tree.Method():
            return node.name
    return "the condition"


class _Evaluator:
    def __init__(self, values: Mapping[str, float | None], now: float) -> None:
        self.values = values
        self.now = now
        self.steps = 0

    def visit(self, node: Node, scope: _Scope) -> Value:
        try:
            result = self._value_of(node, scope)
        except Unfit as unfit:
            raise Fault(node.at, f"{_subject(node)} {unfit}") from None
        # Paying for every item of a list, at each use, covers whatever is then done with it.
        self._spend(1, node)
        unpaid = [result]
        while unpaid:
            if isinstance(items := unpaid.pop(), tuple):
                self._spend(len(items), node)
                unpaid += items
        return result

    def _spend(self, steps: int, node: Node) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            fix = "use shorter lists or fewer nested predicates"
            raise Fault(node.at, f"the formula takes more than {MAX_STEPS:,} steps; {fix}")

    def _value_of(self, node: Node, scope: _Scope) -> Value:
        match node:
            case tree.Constant():
                return node.value
            case tree.Name() if node.name in scope:
                return scope[node.name]
            case tree.Name() | tree.Trigger():
                value = self.values.get(node.name)
                return None if value is None else float(value)
            case tree.Binary():
                return self._binary(node, scope)
            case tree.Ordering():
                return self._ordering(node, scope)
            case tree.Choice():
                chosen = need(self.visit(node.condition, scope), bool)
                return self.visit(node.then if chosen else node.otherwise, scope)
            case tree.Call():
                return self._call(node, scope)
            case tree.Items():
                return tuple([self.visit(item, scope) for item in node.items])
            case tree.Unary():
                return UNARY[node.operator](self.visit(node.operand, scope))
            case tree.Let():
                return self.visit(node.body, {**scope, node.name: self.visit(node.value, scope)})
        assert isinstance(node, tree.Method)
        return METHODS[node.name][1](need(self.visit(node.receiver, scope), datetime))

    def _binary(self, node: tree.Binary, scope: _Scope) -> Value:
        left = self.visit(node.left, scope)
        match node.operator, node.right:
            case "??", right:
                return self.visit(right, scope) if left is None else left
            case "&&" | "||", right:
                decided = need(left, bool) == (node.operator == "||")
                return left if decided else bool(need(self.visit(right, scope), bool))
            case "..", right:
                first, last = need(left, int), need(self.visit(right, scope), int)
                self._spend(max(last - first, 0), node)
                return tuple(range(first, last + 1))
            case "in", tree.Binary(operator="..") as bounds:
                # The range is not built, so it may be of any length.
                first = need(self.visit(bounds.left, scope), int)
                last = need(self.visit(bounds.right, scope), int)
                number = need(left, float) if fits(type(left), float) else None
                return number is not None and first <= number <= last and number % 1 == 0
        result: Value = BINARY[node.operator](left, self.visit(node.right, scope))
        return result

    def _ordering(self, node: tree.Ordering, scope: _Scope) -> bool:
        left = self.visit(node.operands[0], scope)
        for position, operator in enumerate(node.operators, 1):
            right = self.visit(node.operands[position], scope)
            if not ORDERINGS[operator](left, right):
                return False
            left = right
        return True

    def _call(self, call: tree.Call, scope: _Scope) -> Value:
        if call.name in PREDICATES:
            items = need(self.visit(call.arguments[0], scope), tuple)
            if len(call.arguments) == 2:
                return PREDICATES[call.name](items, self._results(call, items, scope))
            # expr adds a list that is written out from its end, which can change the last digit.
            written = isinstance(call.arguments[0], tree.Items)
            return PREDICATES[call.name](items, reversed(items) if written else items)
        arguments = tuple([self.visit(argument, scope) for argument in call.arguments])
        if call.name in OF_NUMBER:
            return OF_NUMBER[call.name](need(arguments[0], float))
        if call.name in AGGREGATES:
            return AGGREGATES[call.name](arguments)
        if call.name == "len":
            return len(need(arguments[0], tuple))
        try:
            return datetime.fromtimestamp(self.now, UTC)
        except (OverflowError, OSError, ValueError):
            raise Unfit(f"cannot make a date of {self.now}; check the clock") from None

    def _results(self, call: tree.Call, items: tuple[Value, ...], scope: _Scope) -> Iterator[Value]:
        inner = dict(scope)
        for index, item in enumerate(items):
            inner["#"] = item
            if call.name == "map":
                inner["#index"] = index
            yield self.visit(call.arguments[1], inner)
