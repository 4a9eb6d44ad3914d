"""What is wrong with a formula, and where."""

from __future__ import annotations

from jobtide.runtime.redaction import printable


class FormulaError(ValueError):
    """One printable line: the place in the formula, the fault and the fix."""


class Fault(Exception):
    """A problem at an offset, raised by code that does not hold the formula's text."""

    def __init__(self, at: int, problem: str) -> None:
        self.at = at
        self.problem = problem

    def located(self, text: str) -> FormulaError:
        line = text.count("\n", 0, self.at) + 1
        column = self.at - text.rfind("\n", 0, self.at)
        return FormulaError(f"line {line}, column {column}: {printable(self.problem, 400)}")


def quoted(word: str) -> str:
    return f'"{printable(word, 60)}"'
