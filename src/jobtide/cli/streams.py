"""Standard output and error that make the program wait for a reader only as it exits."""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import io
import math
import os
import select
import sys
import threading
import time
from collections.abc import Callable
from typing import TextIO

import structlog

from jobtide.cli.output import safe
from jobtide.cli.signals import INTERRUPTED, Signals, ignore_signals

log = structlog.get_logger()

# Workers' output gives way to the log, which may share its pipe.
_OUTPUT_BYTES = 2**20
_LOG_BYTES = 4 * 2**20
# What a pipe takes in one piece. With more, a slow reader would seem to have stopped.
_WRITE_BYTES = 4096
# A reader that takes nothing for this long has stopped.
_STALL_S = 5
# For each of the three steps of an exit in a hurry. A reader that keeps up needs far less.
_BRIEF_S = 1
_POLL_S = 0.01
# The most that Linux allows by default.
_PIPE_BYTES = 2**20
# A line with these words is never skipped, since it stands for those that were.
_WARNING = "skipped lines that standard"


class BufferedStream(io.TextIOBase):
    """A thread writes the text out. What does not fit meanwhile is skipped, and the log says so."""

    def __init__(self, stream: TextIO | None, name: str) -> None:
        self._name = name
        # Python gives None for a stream that was closed before it started.
        self._descriptor = stream.fileno() if stream else os.open(os.devnull, os.O_WRONLY)
        self._encoding = stream.encoding if stream else "utf-8"
        self._changed = threading.Condition()
        self._logging = threading.Lock()
        self._pending = bytearray()
        self._skipped_lines = 0
        self._moved_at = time.monotonic()
        threading.Thread(target=self._write_out, daemon=True).start()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._encoding

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def write(self, text: str, /) -> int:
        data = str.encode(text, self._encoding, "backslashreplace")
        with self._changed:
            if not self._pending:
                self._moved_at = time.monotonic()
            if len(self._pending) < _LOG_BYTES or _WARNING in text:
                self._pending += data
                self._changed.notify_all()
            else:
                self._skipped_lines += data.count(b"\n")
        return len(text)

    def write_output(self, job: str, lines: list[str]) -> None:
        """Workers' lines. A caller that heeds `is_behind` loses none to a reader that is slow."""
        with self._changed:
            if len(self._pending) < _OUTPUT_BYTES:
                self.write(safe("".join(f"{job} | {line}\n" for line in lines), keep="\n\t"))
            else:
                self._skipped_lines += len(lines)

    def is_behind(self) -> bool:
        """Whether the reader is still reading, and more output should wait for it."""
        return len(self._pending) >= _OUTPUT_BYTES and self.is_flowing()

    def has_unread(self) -> bool:
        return bool(self._pending)

    def is_flowing(self) -> bool:
        """Whether text waits for a reader that has not stopped."""
        return self.has_unread() and time.monotonic() < self._moved_at + _STALL_S

    def cut_short(self) -> None:
        """Skip what is unread, and make room for the warning that says so."""
        with self._changed:
            # The thread may be writing the first piece, and its last line must end.
            start = self._pending.find(b"\n", _WRITE_BYTES - 1) + 1 or len(self._pending)
            lines = self._pending[start:].splitlines(keepends=True)
            kept = [line for line in lines if _WARNING.encode() in line]
            self._pending[start:] = b"".join(kept)
            self._skipped_lines += len(lines) - len(kept)
        if sys.platform == "linux" and self.has_unread():
            with contextlib.suppress(OSError):  # It is no pipe, or may not grow.
                fcntl.fcntl(self._descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def log_skipped(self, *, unread_too: bool = False) -> None:
        # An exit must not slip in between the thread's taking of the count and its warning.
        with self._logging:
            with self._changed:
                count, self._skipped_lines = self._skipped_lines, 0
                count += self._pending.count(b"\n") if unread_too else 0
            if count:
                log.warning(f"{_WARNING} {self._name} did not take", lines=count)

    def _write_out(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pending)
                size = self._pending.rfind(b"\n", 0, _WRITE_BYTES) + 1 or _WRITE_BYTES
                piece = self._pending[:size]
            try:
                size, taken = os.write(self._descriptor, piece), True
            except BlockingIOError:  # Another program that shares the stream may have set this.
                select.select((), (self._descriptor,), ())
                continue
            except OSError:  # A closed pipe, a lost terminal or a full disk.
                size, taken = len(piece), False
            with self._changed:
                del self._pending[:size]
                self._skipped_lines += 0 if taken else piece.count(b"\n")
                self._moved_at = time.monotonic()
                caught_up = taken and len(self._pending) < _OUTPUT_BYTES // 2
            # Outside the lock: the log has one of its own, which it holds while it writes here.
            if caught_up:
                self.log_skipped()


class Streams:
    """Replaces both for the rest of the process. By default the exit waits for them briefly."""

    def __init__(self) -> None:
        real_output, real_errors = sys.__stdout__, sys.__stderr__
        self.output = BufferedStream(real_output, "output")
        self._streams = [self.output]
        # With one file, two threads would mix up the order of the lines, and split long ones.
        if not (real_output and real_errors and os.path.sameopenfile(1, 2)):
            self._streams.append(BufferedStream(real_errors, "error"))
        self._signals: Signals | None = None
        sys.stdout, sys.stderr = self.output, self._streams[-1]
        atexit.register(self._finish)

    def wait_at_exit(self, signals: Signals) -> None:
        """Wait for the readers without limit, or after a handled signal until they stop.

        An unhandled signal ends the wait, and makes the exit status 130.
        """
        self._signals = signals

    def _finish(self) -> None:
        if signals := self._signals:
            signals.listen()
            is_busy = BufferedStream.is_flowing if signals.handled else BufferedStream.has_unread
            self._wait(lambda stream: is_busy(stream) and not signals.unhandled)
            for stream in self._streams:
                stream.log_skipped()
            self._wait(lambda stream: is_busy(stream) and not signals.unhandled)
        ignore_signals()
        self._wait(BufferedStream.has_unread, _BRIEF_S)
        for stream in self._streams:
            stream.cut_short()
        self._wait(BufferedStream.has_unread, _BRIEF_S)
        # The log goes first, or it would count the other's warning as unread.
        for stream in reversed(self._streams):
            stream.log_skipped(unread_too=True)
        self._wait(BufferedStream.has_unread, _BRIEF_S)
        if signals and signals.unhandled:
            os._exit(INTERRUPTED)  # An exit handler has no other way to set the status.

    def _wait(
        self, is_awaited: Callable[[BufferedStream], bool], limit_s: float = math.inf
    ) -> None:
        deadline = time.monotonic() + limit_s
        while any(map(is_awaited, self._streams)) and time.monotonic() < deadline:
            time.sleep(_POLL_S)
