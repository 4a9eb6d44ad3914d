"""The table of `top`, and the backlog's recent past."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Sequence

from rich.text import Text

from jobtide.api.ref import Ref
from jobtide.cli.columns import UNKNOWN, figure, state_style, table, text
from jobtide.scaledjob.explanation.diagnosis import EXPECTED, HEALTHY
from jobtide.scaledjob.explanation.model import Summary

_BARS = "▁▂▃▄▅▆▇█"
_SHORTEST_TREND, _LONGEST_TREND = 8, 30
# What a row leaves for WHY, before its trend may grow.
_WHY_WIDTH = 36
_NARROWEST_WHY = 12
_NUMBERS = ("BACKLOG", "STARTING", "RUNNING", "TERMINATING", "MAX")


def sparkline(values: Sequence[float | None]) -> str:
    """From zero to the highest. Only zero gets the lowest bar, and what is unknown gets a dot."""
    peak = max([1e-9, *(value for value in values if value is not None)])
    steps = len(_BARS) - 1
    return "".join("·" if v is None else _BARS[math.ceil(max(v, 0) / peak * steps)] for v in values)


class Board:
    def __init__(self, order: str, *, with_namespaces: bool) -> None:
        self._order, self._with_namespaces = order, with_namespaces
        self._past: dict[Ref, deque[float | None]] = {}

    def remember(self, items: Iterable[Summary]) -> None:
        before, self._past = self._past, {}
        for item in items:
            self._past[item.ref] = past = before.get(item.ref) or deque(maxlen=_LONGEST_TREND)
            past.append(item.backlog)

    def ordered(self, items: Iterable[Summary]) -> list[Summary]:
        def key(item: Summary) -> tuple[float, str, str, str]:
            size = {"backlog": item.backlog or 0, "jobs": _jobs(item)}.get(self._order, 0)
            return -size, item.namespace, item.name, item.group

        return sorted(items, key=key)

    def whole(self, items: Sequence[Summary]) -> Text:
        return Text("\n").join(self._table(self.ordered(items), 0))

    def fitted(self, items: Sequence[Summary], width: int, height: int) -> list[Text]:
        """If not all fit, those at fault are kept first, then the busiest."""
        more = []
        if len(items) > height - 1:
            kept = sorted(self.ordered(items), key=self._urgency)[: max(height - 2, 0)]
            more = [text(f"and {len(items) - len(kept)} more; --once prints all", "dim")]
            items = kept
        items = self.ordered(items)
        spare = width - self._table(items, _SHORTEST_TREND, why=False)[0].cell_len
        why = spare >= _NARROWEST_WHY
        trend = _SHORTEST_TREND + max(spare - _WHY_WIDTH * why, 0)
        return self._table(items, min(trend, _LONGEST_TREND), why=why) + more

    def _urgency(self, item: Summary) -> tuple[bool, float]:
        load = (item.backlog or 0) + _jobs(item) if self._order == "name" else 0
        return item.state in (*HEALTHY, *EXPECTED), -load

    def _table(self, items: Sequence[Summary], trend: int, *, why: bool = True) -> list[Text]:
        shown = {
            "NAMESPACE": self._with_namespaces,
            "GROUP": len({item.group for item in items}) > 1,
            "TREND": trend > 0,
            "WHY": why,
        }
        every = ("NAMESPACE", "NAME", "GROUP", "STATE", "TREND", *_NUMBERS, "WHY")
        titles = [title for title in every if shown.get(title, True)]
        rows = (dict(zip(every, self._cells(item, trend), strict=True)) for item in items)
        return table(titles, ([row[title] for title in titles] for row in rows), right=_NUMBERS)

    def _cells(self, item: Summary, trend: int) -> tuple[str | Text, ...]:
        slots = item.slots
        counts = (slots.starting, slots.running, slots.terminating) if slots else (UNKNOWN,) * 3
        past = list(self._past.get(item.ref, ()))[-trend:]
        return (
            item.namespace,
            item.name,
            item.group,
            text(item.state, state_style(item.state)),
            text(sparkline(past).rjust(trend), "cyan"),
            figure(item.backlog),
            *(text(count, "" if count else "dim") for count in counts),
            figure(item.max_replica_count),
            "" if item.state in HEALTHY else item.why,
        )


def _jobs(item: Summary) -> int:
    return item.slots.total if item.slots else 0
