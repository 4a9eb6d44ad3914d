"""A formula as a checked value."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping

import msgspec

from jobtide.api.scaledobject.formula.checker import check
from jobtide.api.scaledobject.formula.errors import Fault
from jobtide.api.scaledobject.formula.evaluator import evaluate
from jobtide.api.scaledobject.formula.names import bare_name
from jobtide.api.scaledobject.formula.tree import Node

MAX_LENGTH = 4096


class Formula(msgspec.Struct, frozen=True):
    """Made by `parse_formula`."""

    text: str
    names: frozenset[str]
    """The triggers that it uses."""
    _root: Node

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"

    def evaluate(self, values: Mapping[str, float | None], now: float) -> float | None:
        """The result cut to thousandths, or None for nil. It may be infinite or NaN.

        A trigger that is None or missing in `values` is nil. `now` is seconds since the epoch.
        """
        try:
            result = evaluate(self._root, values, now)
        except Fault as fault:
            raise fault.located(self.text) from None
        if result is None or not math.isfinite(result * 1000):
            return result
        return math.trunc(result * 1000) / 1000


def parse_formula(text: str, names: Collection[str]) -> Formula:
    """Check a formula that may use the triggers in `names`, or raise `FormulaError`."""
    # Only an operator that meets a formula pays for the parser.
    from jobtide.api.scaledobject.formula.syntax import parse

    if len(text) > MAX_LENGTH:
        problem = f"the formula is longer than {MAX_LENGTH:,} characters; shorten it"
        raise Fault(MAX_LENGTH, problem).located(text)
    try:
        root = parse(text)
        used = check(text, root, names)
    except Fault as fault:
        raise (bare_name(text, fault.at, names) or fault).located(text) from None
    try:
        evaluate(root, dict.fromkeys(used, -1.0), now=0)
    except Fault as fault:
        problem = f"in a trial with every trigger at -1, {fault.problem}"
        raise Fault(fault.at, problem).located(text) from None
    return Formula(text, used, root)
