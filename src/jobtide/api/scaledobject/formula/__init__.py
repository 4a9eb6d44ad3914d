"""The formulas of `scalingModifiers`, in the part of the expr language that computes numbers."""

from jobtide.api.scaledobject.formula.errors import FormulaError
from jobtide.api.scaledobject.formula.model import Formula, parse_formula

__all__ = ["Formula", "FormulaError", "parse_formula"]
