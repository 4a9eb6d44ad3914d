"""Show the demo: a live picture in a terminal, and plain lines anywhere else."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from jobtide.cli.output import console, counted, echo
from jobtide.tools.demo.scenario import FILES, MAXIMUM, Moment, Result

_COLOURS = {"v1": "cyan", "v2": "magenta"}


@contextlib.contextmanager
def view() -> Iterator[Callable[[Moment], None]]:
    echo(f"One Job for each file in a folder, {MAXIMUM} at most, and a deploy half way.\n")
    terminal = console()
    if sys.stdout.isatty() and not terminal.is_dumb_terminal:
        with Live(console=terminal, auto_refresh=False) as live:
            yield lambda moment: live.update(_picture(moment), refresh=True)
    else:
        yield _Lines().show


def print_summary(result: Result) -> bool:
    """Returns whether the result is right."""
    tally = result.tally
    versions = ", ".join(f"{count} by {name}" for name, count in sorted(tally.by_version.items()))
    rows = {
        "Files done exactly once": f"{tally.done_once} of {tally.files} ({versions})",
        "Jobs made": result.jobs_made,
        "Jobs killed": tally.killed,
        "Old Jobs beside new ones": f"{tally.outlasted}, left to finish",
        "Most at once": f"{tally.peak} (maximum {tally.maximum})",
        "Time": f"{result.seconds:.1f} s",
    }
    echo()
    for label, value in rows.items():
        echo(f"{label:<26}{value}")
    faults = result.faults + ([] if tally.is_right else ["the result is wrong"])
    for fault in faults:
        echo(f"error: {fault}", err=True, colour="red")
    if not faults:
        echo("\nTo run a ScaledJob of your own: jobtide run FILE", colour="green")
    return not faults


class _Lines:
    def __init__(self) -> None:
        self._steps = self._entries = 0

    def show(self, moment: Moment) -> None:
        plan = moment.report.plan
        state = f"waiting {plan.backlog or 0:>2.0f}, Jobs {plan.slots.total}"
        done = [
            (entry.at, f"{entry.job:<15} {entry.version} finished {entry.file}  ({state})")
            for entry in moment.entries[self._entries :]
            if entry.event == "ended" and entry.file
        ]
        for at, text in sorted([*moment.steps[self._steps :], *done]):
            echo(_timed(moment, at, text))
        self._steps, self._entries = len(moment.steps), len(moment.entries)


def _timed(moment: Moment, at: float, text: str) -> str:
    return f"{at - moment.began_at:4.1f} s  {text}"


def _picture(moment: Moment) -> RenderableType:
    plan = moment.report.plan
    done = [entry for entry in moment.entries if entry.event == "ended" and entry.file]
    waiting = round(plan.backlog or 0)
    bars = Table.grid(padding=(0, 2))
    bars.add_row("Waiting", f"{waiting:>2}", Text("■" * waiting, "yellow"))
    squares = [("■", _COLOURS[entry.version]) for entry in done]
    bars.add_row("Done", f"{len(done):>2}", Text.assemble(*squares, "·" * (FILES - len(done))))

    jobs = Table(box=None, pad_edge=False, header_style="dim")
    for title, width in (("JOB", 14), ("TEMPLATE", 8), ("FILE", 7), ("AGE", 20)):
        jobs.add_column(title, min_width=width, no_wrap=True)
    latest = {entry.job: entry for entry in moment.entries}
    in_use = [job for job in moment.report.jobs if job.holds_slot]
    for job in in_use:
        version, age_s = f"v{job.generation}", time.time() - job.created_at
        file = latest[job.name].file if job.name in latest else ""
        age = f"{age_s:.1f} s {'━' * min(round(age_s * 4), 14)}"
        jobs.add_row(job.name, version, file or "…", age, style=_COLOURS[version])
    for _ in range(MAXIMUM - len(in_use)):
        jobs.add_row("-", style="dim")

    why = f"{counted(plan.wanted, 'Job')} wanted: {plan.reason}"
    if plan.limit:
        why += f"; {plan.limit.message}"
    steps = [Text(_timed(moment, at, text)) for at, text in moment.steps]
    return Group(
        bars, "", jobs, "", Text(why if waiting else "Nothing is waiting", "dim"), "", *steps
    )
