"""Print workers' lines for `jobtide logs`, at the reader's pace, until it or the user has enough.

The command holds nothing that must be put away, so it simply exits, whatever it is waiting for.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import threading
import zlib
from collections.abc import Iterator
from typing import Any

import structlog
import typer
from structlog.typing import EventDict

from jobtide.cli.output import echo, safe, wants_colour
from jobtide.cli.signals import INTERRUPTED

# Red and yellow are for errors and notes.
_COLOURS = ("cyan", "green", "magenta", "blue", "bright_cyan", "bright_green", "bright_magenta")


class Printer:
    def lines(self, source: str, lines: list[str]) -> None:
        """A worker can write no colour, so a line that wraps cannot pass for another's."""
        prefix = f"{safe(source)} |"
        if wants_colour():
            prefix = typer.style(prefix, fg=_COLOURS[zlib.crc32(prefix.encode()) % len(_COLOURS)])
        text = "".join(f"{prefix} {line}\n" for line in _inert(lines))
        with _writing():
            sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
            sys.stdout.buffer.flush()

    def note(self, text: str) -> None:
        with _writing():
            echo(f"note: {safe(text)}", err=True, colour="yellow")


def _inert(lines: list[str]) -> list[str]:
    return safe("\n".join(lines), keep="\n\t").split("\n")


@contextlib.contextmanager
def printing(*, follow: bool) -> Iterator[Printer]:
    printer, last = Printer(), ""

    def as_note(_logger: Any, _method: str, entry: EventDict) -> EventDict:
        """Several watches of pods tell of the same outage."""
        nonlocal last
        if last != (last := ": ".join(filter(None, (entry["event"], entry.get("error"))))):
            printer.note(last)
        raise structlog.DropEvent

    if follow:
        structlog.configure(processors=[as_note])
        threading.Thread(target=_leave_with_reader, daemon=True).start()
    before = signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
    try:
        yield printer
    finally:
        signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        os._exit(0)
    except OSError as error:
        with contextlib.suppress(OSError):
            echo(f"error: cannot write the log: {error.strerror}", err=True, colour="red")
        os._exit(2)


def _leave_with_reader() -> None:
    """After `| grep -m1`, no next line may come to show that the pipe is closed."""
    poll = select.poll()
    poll.register(sys.stdout, 0)
    if poll.poll()[0][1] & (select.POLLERR | select.POLLHUP):
        os._exit(0)
