"""`jobtide demo`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer

from jobtide.cli.output import echo
from jobtide.cli.signals import INTERRUPTED, Signals

if TYPE_CHECKING:
    from jobtide.tools.demo.scenario import Result


def demo() -> None:
    """Watch Jobs work through a folder of files.

    A new version is deployed halfway through. The demo needs no cluster and no server.
    """
    import asyncio

    from jobtide.cli import logs
    from jobtide.cli.demo_view import print_summary

    streams = logs.configure(level="error")
    try:
        result = asyncio.run(_run())
    except asyncio.CancelledError:
        echo("Interrupted. The workers have been stopped and their folder removed.", err=True)
        raise typer.Exit(INTERRUPTED) from None
    streams.wait_at_exit(Signals())
    raise typer.Exit(0 if print_summary(result) else 1)


async def _run() -> Result:
    import asyncio
    import signal
    import tempfile
    from pathlib import Path

    from jobtide.cli.demo_view import view
    from jobtide.tools.demo.scenario import Demo

    task = asyncio.current_task()

    def interrupt() -> None:
        # Only once, or a second Ctrl-C would cut the clearing up short.
        if task and not task.cancelling():
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, interrupt)
    with tempfile.TemporaryDirectory(prefix="jobtide-demo-") as folder, view() as show:
        return await Demo(Path(folder), show).run()
