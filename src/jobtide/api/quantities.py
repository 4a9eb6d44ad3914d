"""Numbers as Kubernetes writes them, such as 500m and 2Gi."""

from __future__ import annotations

import math
import re

_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))([eE][+-]?\d+|[numkMGTPE]|[KMGTPE]i|)", re.A)
_EXPONENTS = {letter: f"e{3 * power}" for power, letter in enumerate("num kMGTPE", -3)}
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_LONGEST = 100
# An HPA reckons in thousandths, in 64 bits.
_LARGEST = 9e15


def parse_quantity(given: str | float) -> float:
    """A finite number. Raises ValueError."""
    text = str(given)
    if len(text) > _LONGEST or not (match := _QUANTITY.fullmatch(text)):
        raise ValueError("not a quantity")
    digits, suffix = match.groups()
    if suffix in _BINARY:
        return float(digits) * _BINARY[suffix]
    if not math.isfinite(number := float(digits + _EXPONENTS.get(suffix, suffix))):
        raise ValueError("too large")
    return number


def quantity(value: float) -> str:
    """As near as an HPA can reckon with it."""
    whole, rest = divmod(thousandths := round(min(max(value, -_LARGEST), _LARGEST) * 1000), 1000)
    return f"{thousandths}m" if rest else str(whole)
