"""Keep `top` on the terminal until q or Ctrl-C, through outages and changes of size."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import sys
import termios
import time
import tty
from collections import Counter
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from jobtide.cli.columns import text
from jobtide.cli.output import counted
from jobtide.cli.top_view import TopTable, blanked
from jobtide.controller.explanation import Item, Listing
from jobtide.tools.explain.survey import FAILURES, Survey


async def watch(
    survey: Survey, first: Listing[Item], table: TopTable, terminal: Console, interval_s: float
) -> None:
    listing, read_at = first, time.strftime("%X")

    def draw() -> None:
        width, height = terminal.size
        where = f"in namespace {survey.namespace}" if survey.namespace else "in all namespaces"
        kinds = Counter(item.kind for item in listing.items)
        shown = [counted(kinds[kind], kind) for kind in sorted(kinds) or survey.kinds]
        head = [
            text(f"{' and '.join(shown)} {survey.place or where}", "bold")
            + text(f"  {read_at}, q quits", "dim not bold"),
            *(
                line
                for note in listing.notes
                for line in text(f"note: {note}", "yellow").wrap(terminal, width)
            ),
            Text(),
        ]
        lines = head + table.fitted(listing.items, width, height - len(head))
        live.update(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), refresh=True)

    async def refresh() -> None:
        nonlocal listing, read_at
        while True:
            table.record(listing.items)
            draw()
            await asyncio.sleep(interval_s)
            try:
                listing, read_at = await survey.summaries(), time.strftime("%X")
            except FAILURES as error:
                items = list(map(blanked, listing.items))
                listing = Listing(items, [f"{error}; trying again"])

    loop = asyncio.get_running_loop()
    with Live(console=terminal, screen=True, auto_refresh=False) as live:
        async with asyncio.TaskGroup() as tasks:
            task = tasks.create_task(refresh())
            loop.add_signal_handler(signal.SIGWINCH, draw)
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.add_signal_handler(number, task.cancel)
            with _on_q(task.cancel):
                await asyncio.wait([task])
        loop.remove_signal_handler(signal.SIGWINCH)


@contextlib.contextmanager
def _on_q(leave: Callable[[], object]) -> Iterator[None]:
    if not sys.stdin.isatty():
        yield
        return
    keys, loop = sys.stdin.fileno(), asyncio.get_running_loop()

    def on_key() -> None:
        if not (pressed := os.read(keys, 64)) or b"q" in pressed.lower():
            leave()

    before = termios.tcgetattr(keys)
    tty.setcbreak(keys)
    loop.add_reader(keys, on_key)
    try:
        yield
    finally:
        loop.remove_reader(keys)
        termios.tcsetattr(keys, termios.TCSAFLUSH, before)
