"""The table of `top`, and the backlog's recent past."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace
from rich.text import Text

from jobtide.api.ref import Ref
from jobtide.cli.columns import GAP, figure, state_style, table, text
from jobtide.controller.explanation import EXPECTED, HEALTHY, Item
from jobtide.scaledjob.explanation import model as scaledjob
from jobtide.scaledobject.explanation import model as scaledobject
from jobtide.tools.explain.kinds import KINDS

_BARS = "▁▂▃▄▅▆▇█"
_SHORTEST_TREND, _LONGEST_TREND = 8, 30
# WHY is a column if it can have the first width, and TREND grows once WHY has the second.
_NARROWEST_WHY, _AMPLE_WHY = 30, 60
_NAMES = ("NAMESPACE", "NAME")
_NARROWEST_NAME = 10
_OF_JOBS, _OF_REPLICAS = ("STARTING", "RUNNING", "TERMINATING"), ("WANTED", "REPLICAS", "BUSY")
_NUMBERS = ("BACKLOG", *_OF_JOBS, *_OF_REPLICAS, "MAX")
_OF_POOLS = ("POOL", "SHARE")
_OF_OTHER_KIND = "-"
_SHORT_NAMES = {kind.name: kind.short for kind in KINDS}
# In the order in which a narrow screen drops them. The essential go only after names are shortened.
_OPTIONAL = ("TERMINATING", "WANTED", "TREND", "STARTING", "BUSY", "POOL", "GROUP")
_ESSENTIAL = ("NAMESPACE", "MAX", "SHARE", "RUNNING", "REPLICAS", "BACKLOG", "STATE")


def blanked(item: Item) -> Item:
    """With all that changes unknown, for as long as nothing can be read."""
    counts = {"slots", "replicas", "wanted", "busy"}.intersection(item.__struct_fields__)
    unknown: dict[str, object] = dict.fromkeys(counts)
    if pool := _pool(item):
        unknown["pool"] = scaledjob.Pool(name=pool.name, weight=pool.weight)
    return replace(item, state="Unknown", why="", backlog=None, **unknown)


def sparkline(values: Sequence[float | None]) -> str:
    """From zero to the highest. Only zero gets the lowest bar, and what is unknown gets a dot."""
    peak = max([1e-9, *(value for value in values if value is not None)])
    steps = len(_BARS) - 1
    return "".join("·" if v is None else _BARS[math.ceil(max(v, 0) / peak * steps)] for v in values)


class TopTable:
    def __init__(self, sort_by: str, *, with_namespaces: bool) -> None:
        self._sort_by, self._with_namespaces = sort_by, with_namespaces
        self._history: dict[Ref, deque[float | None]] = {}
        self._with_kinds = False

    def record(self, items: Iterable[Item]) -> None:
        before, self._history = self._history, {}
        for item in items:
            self._history[item.ref] = past = before.get(item.ref) or deque(maxlen=_LONGEST_TREND)
            past.append(item.backlog)

    def ordered(self, items: Iterable[Item]) -> list[Item]:
        def key(item: Item) -> tuple[float, str, str, str, str]:
            size = {"backlog": item.backlog or 0, "name": 0}.get(self._sort_by, _workers(item))
            return -size, item.namespace, item.name, item.kind, item.group

        return sorted(items, key=key)

    def whole(self, items: Sequence[Item]) -> Text:
        self._with_kinds = _has_both_kinds(items)
        titles = [title for title in self._titles(items) if title != "TREND"]
        return Text("\n").join(self._lines(items, dict.fromkeys(titles, 0)))

    def fitted(self, items: Sequence[Item], width: int, height: int) -> list[Text]:
        """If not all fit, those at fault are kept first, then the busiest."""
        self._with_kinds = _has_both_kinds(items)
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

    def _urgency(self, item: Item) -> tuple[bool, float]:
        load = (item.backlog or 0) + _workers(item) if self._sort_by == "name" else 0
        return item.state in (*HEALTHY, *EXPECTED), -load

    def _titles(self, items: Sequence[Item]) -> list[str]:
        namespace = ["NAMESPACE"] * self._with_namespaces
        group = ["GROUP"] * (len({item.group for item in items}) > 1)
        given = {title for item in items for title in _numbers(item)} or {"BACKLOG", "MAX"}
        numbers = [title for title in _NUMBERS if title in given]
        pools = _OF_POOLS if any(map(_pool, items)) else ()
        return [*namespace, "NAME", *group, "STATE", "TREND", *numbers, *pools, "WHY"]

    def _lines(self, items: Sequence[Item], widths: dict[str, int]) -> list[Text]:
        """A width of 0 is no limit. Without the column WHY, each reason goes under its row."""
        items = self.ordered(items)
        rows = (self._cells(item, widths) for item in items)
        cells = ([row[title] for title in widths] for row in rows)
        header, *body = table([*widths], cells, right=(*_NUMBERS, "SHARE"))
        lines = [header]
        for item, line in zip(items, body, strict=True):
            lines.append(line)
            if _why(item) and "WHY" not in widths:
                lines.append(text(f"  {_why(item)}", "dim"))
        return lines

    def _cells(self, item: Item, widths: Mapping[str, int] = {}) -> dict[str, Text]:
        numbers, trend = _numbers(item), widths.get("TREND", _SHORTEST_TREND)
        name = f"{_SHORT_NAMES[item.kind]}/{item.name}" if self._with_kinds else item.name
        past = list(self._history.get(item.ref, ()))[-trend:]
        return {
            "NAMESPACE": _shortened(item.namespace, widths.get("NAMESPACE")),
            "NAME": _shortened(name, widths.get("NAME")),
            "GROUP": text(item.group),
            "STATE": text(item.state, state_style(item.state)),
            "TREND": text(sparkline(past).rjust(trend), "cyan"),
            **dict.fromkeys((*_NUMBERS, *_OF_POOLS), text(_OF_OTHER_KIND, "dim")),
            **{title: text(figure(n), "dim" if n == 0 else "") for title, n in numbers.items()},
            **_pool_cells(item),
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


def _why(item: Item) -> str:
    return "" if item.state in HEALTHY else item.why


def _has_both_kinds(items: Iterable[Item]) -> bool:
    return len({item.kind for item in items}) > 1


def _numbers(item: Item) -> dict[str, float | None]:
    """By title, for the columns that its kind has."""
    numbers = {"BACKLOG": item.backlog, "MAX": item.max_replica_count}
    if isinstance(item, scaledobject.Summary):
        numbers.update(zip(_OF_REPLICAS, (item.wanted, item.replicas, item.busy), strict=True))
    elif isinstance(item, scaledjob.Summary):
        slots = item.slots
        counts = (slots.starting, slots.running, slots.terminating) if slots else (None,) * 3
        numbers.update(zip(_OF_JOBS, counts, strict=True))
    return numbers


def _pool(item: Item) -> scaledjob.Pool | None:
    return item.pool if isinstance(item, scaledjob.Summary) else None


def _pool_cells(item: Item) -> dict[str, Text]:
    """SHARE is the slots that a member holds over those that are its due."""
    if not (isinstance(item, scaledjob.Summary) and item.pool):
        return {}
    used = figure(item.slots.total if item.slots else None)
    return {"POOL": text(item.pool.name), "SHARE": text(f"{used}/{figure(item.pool.share)}")}


def _workers(item: Item) -> float:
    """Its Jobs, or its replicas."""
    numbers = _numbers(item)
    return sum(numbers.get(title) or 0 for title in (*_OF_JOBS, "REPLICAS"))
