"""Numbers as Kubernetes writes them, such as 500m and 2Gi."""

from __future__ import annotations

import re

_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))([eE][+-]?\d+|[numkMGTPE]|[KMGTPE]i|)", re.A)
_EXPONENTS = {letter: f"e{3 * power}" for power, letter in enumerate("num kMGTPE", -3)}
_BINARY = {f"{letter}i": 2.0 ** (10 * power) for power, letter in enumerate("KMGTPE", 1)}
_LONGEST = 100
# An HPA reckons in thousandths, in 64 bits.
_LARGEST = 9e15


def parse_quantity(given: str | float) -> float:
    """Infinite if it is too large to hold. Raises ValueError."""
    text = str(given)
    if len(text) > _LONGEST or not (match := _QUANTITY.fullmatch(text)):
        raise ValueError("not a quantity")
    digits, suffix = match.groups()
    if suffix in _BINARY:
        return float(digits) * _BINARY[suffix]
    return float(digits + _EXPONENTS.get(suffix, suffix))


def quantity(value: float) -> str:
    """As near as an HPA can reckon with it."""
    whole, rest = divmod(thousandths := round(min(max(value, -_LARGEST), _LARGEST) * 1000), 1000)
    return f"{thousandths}m" if rest else str(whole)
