"""Durations as Go writes them, such as `1m30s`."""

from __future__ import annotations

import re

_UNIT_S = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNIT_S)})")
_LONGEST_TEXT = 64
_LONGEST_S = 2**63 / 1e9


def parse_duration(text: str) -> float:
    """Seconds. Raises ValueError for anything else, a negative duration included."""
    body = text.strip().removeprefix("+")
    if body == "0":
        return 0.0
    parts = _PART.findall(body) if len(body) <= _LONGEST_TEXT else []
    if not parts or "".join(number + unit for number, unit in parts) != body:
        raise ValueError('use a duration such as "30s", "1m30s" or "500ms"')
    seconds = sum(float(number) * _UNIT_S[unit] for number, unit in parts)
    if seconds > _LONGEST_S:
        raise ValueError("use a duration below 292 years")
    return seconds
