"""The table of `top`, and the backlog's recent past."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence

from rich.text import Text

from jobtide.api.ref import Ref
from jobtide.cli.columns import GAP, UNKNOWN, figure, state_style, table, text
from jobtide.scaledjob.explanation.diagnosis import EXPECTED, HEALTHY
from jobtide.scaledjob.explanation.model import Summary

_BARS = "▁▂▃▄▅▆▇█"
_SHORTEST_TREND, _LONGEST_TREND = 8, 30
# WHY is a column if it can have the first width, and TREND grows once WHY has the second.
_NARROWEST_WHY, _AMPLE_WHY = 30, 60
_NAMES = ("NAMESPACE", "NAME")
_NARROWEST_NAME = 10
_NUMBERS = ("BACKLOG", "STARTING", "RUNNING", "TERMINATING", "MAX")
# In the order in which a narrow screen drops them. The essential go only after names are shortened.
_OPTIONAL = ("TERMINATING", "TREND", "STARTING", "GROUP")
_ESSENTIAL = ("NAMESPACE", "MAX", "RUNNING", "BACKLOG", "STATE")


def sparkline(values: Sequence[float | None]) -> str:
    """From zero to the highest. Only zero gets the lowest bar, and what is unknown gets a dot."""
    peak = max([1e-9, *(value for value in values if value is not None)])
    steps = len(_BARS) - 1
    return "".join("·" if v is None else _BARS[math.ceil(max(v, 0) / peak * steps)] for v in values)


class TopTable:
    def __init__(self, sort_by: str, *, with_namespaces: bool) -> None:
        self._sort_by, self._with_namespaces = sort_by, with_namespaces
        self._history: dict[Ref, deque[float | None]] = {}

    def record(self, items: Iterable[Summary]) -> None:
        before, self._history = self._history, {}
        for item in items:
            self._history[item.ref] = past = before.get(item.ref) or deque(maxlen=_LONGEST_TREND)
            past.append(item.backlog)

    def ordered(self, items: Iterable[Summary]) -> list[Summary]:
        def key(item: Summary) -> tuple[float, str, str, str]:
            size = {"backlog": item.backlog or 0, "jobs": _jobs(item)}.get(self._sort_by, 0)
            return -size, item.namespace, item.name, item.group

        return sorted(items, key=key)

    def whole(self, items: Sequence[Summary]) -> Text:
        titles = [title for title in self._titles(items) if title != "TREND"]
        return Text("\n").join(self._lines(items, dict.fromkeys(titles, 0)))

    def fitted(self, items: Sequence[Summary], width: int, height: int) -> list[Text]:
        """If not all fit, those at fault are kept first, then the busiest."""
        kept = sorted(self.ordered(items), key=self._urgency)[:height]
        rows = [self._cells(item) for item in kept]
        needed = {
            title: max([len(title), *(row[title].cell_len for row in rows)])
            for title in self._titles(kept)
        }
        widths = _column_widths(needed, width)
        while kept:
            heights = (2 if _why(item) and "WHY" not in widths else 1 for item in kept)
            if 1 + sum(heights) + (len(kept) < len(items)) <= height:
                break
            kept.pop()
        lines = self._lines(kept, widths)
        if more := len(items) - len(kept):
            lines.append(text(f"and {more} more; --once prints all", "dim"))
        for line in lines:
            line.truncate(width, overflow="ellipsis")
        return lines

    def _urgency(self, item: Summary) -> tuple[bool, float]:
        load = (item.backlog or 0) + _jobs(item) if self._sort_by == "name" else 0
        return item.state in (*HEALTHY, *EXPECTED), -load

    def _titles(self, items: Sequence[Summary]) -> list[str]:
        namespace = ["NAMESPACE"] * self._with_namespaces
        group = ["GROUP"] * (len({item.group for item in items}) > 1)
        return [*namespace, "NAME", *group, "STATE", "TREND", *_NUMBERS, "WHY"]

    def _lines(self, items: Sequence[Summary], widths: dict[str, int]) -> list[Text]:
        """A width of 0 is no limit. Without the column WHY, each reason goes under its row."""
        items = self.ordered(items)
        rows = (self._cells(item, widths) for item in items)
        header, *body = table([*widths], ([row[t] for t in widths] for row in rows), right=_NUMBERS)
        lines = [header]
        for item, line in zip(items, body, strict=True):
            lines.append(line)
            if _why(item) and "WHY" not in widths:
                lines.append(text(f"  {_why(item)}", "dim"))
        return lines

    def _cells(self, item: Summary, widths: Mapping[str, int] = {}) -> dict[str, Text]:
        slots, trend = item.slots, widths.get("TREND", _SHORTEST_TREND)
        counts = (slots.starting, slots.running, slots.terminating) if slots else (UNKNOWN,) * 3
        numbers = (figure(item.backlog), *counts, figure(item.max_replica_count))
        past = list(self._history.get(item.ref, ()))[-trend:]
        return {
            "NAMESPACE": _shortened(item.namespace, widths.get("NAMESPACE")),
            "NAME": _shortened(item.name, widths.get("NAME")),
            "GROUP": text(item.group),
            "STATE": text(item.state, state_style(item.state)),
            "TREND": text(sparkline(past).rjust(trend), "cyan"),
            **{t: text(n, "" if n else "dim") for t, n in zip(_NUMBERS, numbers, strict=True)},
            "WHY": text(_why(item)),
        }


def _column_widths(needed: dict[str, int], screen: int) -> dict[str, int]:
    """The columns that fit on the screen, of those whose whole cells need these widths."""

    def spare() -> int:
        return screen - sum(widths.values()) - len(GAP) * (len(widths) - 1)

    def drop(titles: Iterable[str]) -> None:
        for title in titles:
            if spare() < 0:
                widths.pop(title, None)

    widths = needed | {"WHY": _NARROWEST_WHY}
    drop(_OPTIONAL)
    if spare() < 0:
        widths = {title: width for title, width in needed.items() if title != "WHY"}
        drop(_OPTIONAL)
    if spare() < 0:
        widths |= {t: min(needed[t], _NARROWEST_NAME) for t in _NAMES if t in widths}
        drop(_ESSENTIAL)
        while spare() > 0 and (cut := [t for t in _NAMES if 0 < widths.get(t, 0) < needed[t]]):
            widths[min(cut, key=widths.__getitem__)] += 1
    if "TREND" in widths:
        room = spare() - (_AMPLE_WHY - _NARROWEST_WHY) * ("WHY" in widths)
        widths["TREND"] = min(_SHORTEST_TREND + max(room, 0), _LONGEST_TREND)
    return widths


def _shortened(name: str, width: int | None) -> Text:
    """In the middle, since related names tend to share a start or an end."""
    if width and len(name) > width:
        name = f"{name[: width // 2]}…{name[-((width - 1) // 2) :]}"
    return text(name)


def _why(item: Summary) -> str:
    return "" if item.state in HEALTHY else item.why


def _jobs(item: Summary) -> int:
    return item.slots.total if item.slots else 0
