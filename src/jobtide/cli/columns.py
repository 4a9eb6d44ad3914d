"""What the screens of `explain` and `top` share. All that they show goes through `text`."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence

from rich.text import Text

from jobtide.cli.output import echo, safe
from jobtide.controller.explanation import EXPECTED, HEALTHY

UNKNOWN = "?"
GAP = "  "
_MOST_NAMED = 10


def text(value: object, style: str = "") -> Text:
    return Text(safe(value), style)


def wrapped(words: str, width: int) -> list[str]:
    """Between words only. A `width` of 0 is no limit."""
    limit = width or sys.maxsize
    return textwrap.wrap(safe(words), limit, break_long_words=False, break_on_hyphens=False)


def figure(value: float | None) -> str:
    return UNKNOWN if value is None else f"{round(value, 2):.10g}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{round(seconds, 1 if seconds < 10 else 0):g} s"
    return f"{seconds // 60:.0f} min" if seconds < 7200 else f"{seconds // 3600:.0f} h"


def some_names(names: Sequence[str], total: int = 0) -> str:
    """`total` counts those too whose names are not known."""
    shown = names[:_MOST_NAMED]
    more = max(total, len(names)) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if shown and more else "")


def state_style(state: str) -> str:
    if state in HEALTHY:
        return "dim" if state == "Idle" else "green"
    return "yellow" if state in EXPECTED else "red"


def table(
    titles: Sequence[str], rows: Iterable[Sequence[str | Text]], *, right: Collection[str] = ()
) -> list[Text]:
    """Aligned lines with no border and no trailing space, so that grep and awk can read them."""
    cells = [[text(title, "dim") for title in titles]]
    cells += [[cell if isinstance(cell, Text) else text(cell) for cell in row] for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        line = Text()
        for title, width, cell in zip(titles, widths, row, strict=True):
            padding = " " * (width - cell.cell_len)
            line += Text.assemble(*((padding, cell) if title in right else (cell, padding)), GAP)
        line.rstrip()
        lines.append(line)
    return lines


def echo_notes(notes: Iterable[str]) -> None:
    for note in notes:
        echo(f"note: {safe(note)}", err=True, colour="yellow")
