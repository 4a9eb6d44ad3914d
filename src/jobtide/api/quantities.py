"""Numbers as Kubernetes writes them, such as 500m and 2Gi."""

from __future__ import annotations

import re

_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)([numkMGTPE]|[KMGTPE]i)?", re.A)
_SUFFIXES = {
    **{letter: 1000.0**power for power, letter in enumerate("num kMGTPE", -3)},
    **{f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTPE", 1)},
}


def parse_quantity(given: str | float) -> float:
    """Raises ValueError."""
    if not (match := _QUANTITY.fullmatch(str(given)[:100])):
        raise ValueError("not a quantity")
    return float(match[1]) * _SUFFIXES[match[2] or " "]


def quantity(value: float) -> str:
    """To the thousandth, which is as fine as an HPA reckons."""
    whole, rest = divmod(thousandths := round(value * 1000), 1000)
    return f"{thousandths}m" if rest else str(whole)
