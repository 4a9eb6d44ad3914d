"""Backlog and Jobs or pods over time, one panel for each run. Needs the extra `plot`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jobtide.tools.simulate.traffic import Timeline

_UNITS = ((3600, "hours"), (60, "minutes"), (1, "seconds"))
_WAITING, _LINE = "#e69f00", "#0072b2"


def draw(runs: Sequence[tuple[str, str, Timeline]], title: str, line: str, path: Path) -> None:
    """Each run has a name and a summary. The format follows the suffix. Raises OSError."""
    end_s = max(timeline[-1][0] for *_, timeline in runs) * 1.02 or 1
    unit_s, unit = next((pair for pair in _UNITS if end_s >= 5 * pair[0]), _UNITS[-1])
    figure = Figure(figsize=(8, 1 + 1.2 * len(runs)), layout="constrained")
    panels = figure.subplots(len(runs), sharex=True, sharey=True, squeeze=False)[:, 0]
    for panel, (name, summary, timeline) in zip(panels, runs, strict=True):
        times, waiting, size = zip(*timeline, (end_s, *timeline[-1][1:]), strict=True)
        at = [time / unit_s for time in times]
        panel.fill_between(at, waiting, step="post", color=_WAITING, lw=0, label="messages waiting")
        panel.step(at, size, where="post", color=_LINE, lw=1.4, label=line)
        panel.set_title(name, loc="left", fontsize=10, fontweight="bold")
        panel.set_title(summary, loc="right", fontsize=9)
        panel.spines[["top", "right"]].set_visible(False)
        panel.yaxis.set_major_locator(MaxNLocator(3, integer=True))
        panel.grid(axis="y", alpha=0.3)
    panels[-1].set(xlabel=unit, xlim=(0, end_s / unit_s), ylim=(0, None))
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(title, fontsize=10, parse_math=False)
    figure.savefig(path, dpi=100)
