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

from jobtide.cli.output import console, echo
from jobtide.tools.demo.folder import MAXIMUM
from jobtide.tools.demo.scenario import FILES, Progress, Result, Step

_COLOURS = {"": "", "v1": "cyan", "v2": "red", "v3": "green"}


@contextlib.contextmanager
def view() -> Iterator[Callable[[Progress], None]]:
    echo(f"jobtide starts a Job to checksum each file in a folder, {MAXIMUM} at a time.")
    echo("Each deploy is tried in one Job, a canary, before it gets the rest.\n")
    terminal = console()
    if sys.stdout.isatty() and not terminal.is_dumb_terminal:
        with Live(console=terminal, auto_refresh=False) as live:
            yield lambda progress: live.update(_picture(progress), refresh=True)
    else:
        yield functools.partial(_print_new_steps, [])


def print_summary(result: Result) -> bool:
    """Returns whether the result is correct."""
    summary = result.summary
    versions = ", ".join(f"{count} by {name}" for name, count in sorted(summary.by_version.items()))
    rows = {
        "Files done exactly once": f"{summary.done_once} of {FILES} ({versions})",
        "Jobs created": result.jobs_created,
        "Jobs that failed": f"{summary.failed} (each put its file back for another)",
        "Jobs killed": summary.killed,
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


def _print_new_steps(printed: list[Step], progress: Progress) -> None:
    for step in progress.steps[len(printed) :]:
        echo(f"{step.after_s:4.1f} s  {step.done:2} done  {step.text}")
        printed.append(step)


def _picture(progress: Progress) -> RenderableType:
    report, done = progress.report, [event for event in progress.events if event.is_done]
    waiting = round(report.plan.backlog or 0)
    bars = Table.grid(padding=(0, 2))
    bars.add_row("Waiting", f"{waiting:>2}", Text("■" * waiting, "yellow"))
    squares = [("■", _COLOURS[event.version]) for event in done]
    bars.add_row("Done", f"{len(done):>2}", Text.assemble(*squares, "·" * (FILES - len(done))))

    jobs = Table(box=None, pad_edge=False, header_style="dim")
    for title, width in (("JOB", 14), ("VERSION", 9), ("FILE", 7), ("AGE", 20)):
        jobs.add_column(title, min_width=width, no_wrap=True)
    latest = {event.job: event for event in progress.events}
    in_use, canary = [job for job in report.jobs if job.holds_slot], report.plan.canary
    for job in in_use:
        version, age_s = f"v{job.generation}", time.time() - job.created_at
        file = latest[job.name].file if job.name in latest else ""
        age = f"{age_s:.1f} s {'━' * min(round(age_s * 7), 14)}"
        role = " canary" if canary and canary.running == job.name else ""
        jobs.add_row(job.name, version + role, file or "…", age, style=_COLOURS[version])
    for _ in range(MAXIMUM - len(in_use)):
        jobs.add_row("-", style="dim")

    steps = [Text(f"{s.after_s:4.1f} s  {s.text}", _COLOURS[s.version]) for s in progress.steps]
    return Group(bars, "", jobs, "", *steps)
