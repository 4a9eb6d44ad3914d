"""Show the demo: a live picture in a terminal, and plain lines anywhere else."""

from __future__ import annotations

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from jobtide.cli.output import console, counted, echo
from jobtide.tools.demo.scenario import FILES, MAXIMUM, Progress, Result

_COLOURS = {"v1": "cyan", "v2": "magenta"}


@contextlib.contextmanager
def view() -> Iterator[Callable[[Progress], None]]:
    echo(f"jobtide starts a Job for each file in a folder, at most {MAXIMUM} at a time.")
    echo("Halfway through, a new version of the worker is deployed.\n")
    terminal = console()
    if sys.stdout.isatty() and not terminal.is_dumb_terminal:
        with Live(console=terminal, auto_refresh=False) as live:
            yield lambda progress: live.update(_picture(progress), refresh=True)
    else:
        yield functools.partial(_print_new_lines, set())


def print_summary(result: Result) -> bool:
    """Returns whether the result is correct."""
    summary = result.summary
    versions = ", ".join(f"{count} by {name}" for name, count in sorted(summary.by_version.items()))
    rows = {
        "Files done exactly once": f"{summary.done_once} of {FILES} ({versions})",
        "Jobs created": result.jobs_created,
        "Jobs killed": summary.killed,
        "Old Jobs left to finish": summary.outlasted,
        "Most Jobs at once": f"{summary.peak} (maximum {MAXIMUM})",
        "Time": f"{result.seconds:.1f} s",
    }
    echo()
    for label, value in rows.items():
        echo(f"{label:<26}{value}")
    faults = result.faults + ([] if summary.is_correct else ["the result is wrong"])
    for fault in faults:
        echo(f"error: {fault}", err=True, colour="red")
    if not faults:
        echo("\nTo run a ScaledJob of your own: jobtide run FILE", colour="green")
    return not faults


def _print_new_lines(printed: set[tuple[float, str]], progress: Progress) -> None:
    plan = progress.report.plan
    state = f"  ({plan.backlog or 0:.0f} waiting, {counted(plan.slots.total, 'Job')})"
    done = {(e.at, f"{e.job:<15} {e.version} finished {e.file}") for e in progress.finished}
    for line in sorted({*progress.steps, *done} - printed):
        echo(_timed(progress, *line) + state * (line in done))
        printed.add(line)


def _timed(progress: Progress, at: float, text: str) -> str:
    return f"{at - progress.started_at:4.1f} s  {text}"


def _picture(progress: Progress) -> RenderableType:
    plan, done = progress.report.plan, progress.finished
    waiting = round(plan.backlog or 0)
    bars = Table.grid(padding=(0, 2))
    bars.add_row("Waiting", f"{waiting:>2}", Text("■" * waiting, "yellow"))
    squares = [("■", _COLOURS[event.version]) for event in done]
    bars.add_row("Done", f"{len(done):>2}", Text.assemble(*squares, "·" * (FILES - len(done))))

    jobs = Table(box=None, pad_edge=False, header_style="dim")
    for title, width in (("JOB", 14), ("TEMPLATE", 8), ("FILE", 7), ("AGE", 20)):
        jobs.add_column(title, min_width=width, no_wrap=True)
    latest = {event.job: event for event in progress.events}
    in_use = [job for job in progress.report.jobs if job.holds_slot]
    for job in in_use:
        version, age_s = f"v{job.generation}", time.time() - job.created_at
        file = latest[job.name].file if job.name in latest else ""
        age = f"{age_s:.1f} s {'━' * min(round(age_s * 4), 14)}"
        jobs.add_row(job.name, version, file or "…", age, style=_COLOURS[version])
    for _ in range(MAXIMUM - len(in_use)):
        jobs.add_row("-", style="dim")

    why = f"Wants {counted(plan.wanted, 'more Job')}: {plan.reason}"
    if progress.report.limit:
        why += f"; {progress.report.limit.message}"
    steps = [Text(_timed(progress, at, text)) for at, text in progress.steps]
    return Group(
        bars, "", jobs, "", Text(why if waiting else "Nothing is waiting", "dim"), "", *steps
    )
