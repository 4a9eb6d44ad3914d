"""`jobtide demo`."""

from __future__ import annotations

import signal
import tempfile
from pathlib import Path

import typer

from jobtide.cli.output import echo
from jobtide.cli.signals import INTERRUPTED, Signals


def demo() -> None:
    """Watch Jobs work through a folder of files.

    A broken deploy is turned back, and a good one is proven. The demo needs no cluster and no
    server.
    """
    import asyncio

    from jobtide.cli import logs
    from jobtide.cli.demo_view import print_summary, view
    from jobtide.tools.demo.scenario import Demo, Result

    async def run() -> Result:
        task = asyncio.current_task()

        def interrupt() -> None:
            # Only once, or a second Ctrl-C would cut the clearing up short.
            if task and not task.cancelling():
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, interrupt)
        with tempfile.TemporaryDirectory(prefix="jobtide-demo-") as folder, view() as show:
            return await Demo(Path(folder), show).run()

    streams = logs.configure(level="error")
    try:
        result = asyncio.run(run())
    except asyncio.CancelledError:
        echo("Interrupted. The workers have been stopped and their folder removed.", err=True)
        raise typer.Exit(INTERRUPTED) from None
    streams.wait_at_exit(Signals())
    raise typer.Exit(0 if print_summary(result) else 1)
