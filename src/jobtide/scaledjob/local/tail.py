"""Follow the file that a Job's workers write to."""

from __future__ import annotations

import os
from pathlib import Path
from typing import BinaryIO

# Also the longest line; a longer one comes out in pieces.
_CHUNK_BYTES = 2**16


class Tail:
    def __init__(self, path: Path, *, from_end: bool) -> None:
        self._path = path
        self._offset = path.stat().st_size if from_end and path.exists() else 0
        self.at_end = False
        """Whether the last call of `lines` left nothing."""

    def lines(self, *, finished: bool) -> list[str]:
        """One chunk of what is new, so that a noisy worker holds up nothing."""
        if not self._path.exists():
            self.at_end = True
            return []
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines, self.at_end = next_lines(file, finished=finished)
            self._offset = file.tell()
        return lines


def next_lines(file: BinaryIO, *, finished: bool) -> tuple[list[str], bool]:
    """Move on by one chunk. Also says whether that left nothing.

    A last line with no newline waits until the file is `finished`.
    """
    size = os.fstat(file.fileno()).st_size
    # Log rotation may have emptied the file.
    start = file.seek(0 if size < file.tell() else file.tell())
    chunk = file.read(_CHUNK_BYTES)
    if len(chunk) == _CHUNK_BYTES:
        chunk = chunk[: chunk.rfind(b"\n") + 1] or chunk
    elif not finished:
        chunk = chunk[: chunk.rfind(b"\n") + 1]
    at_end = file.seek(start + len(chunk)) >= size
    return [line.decode(errors="replace") for line in chunk.splitlines()], at_end


def go_to_last_lines(file: BinaryIO, count: int) -> None:
    """A last line with no newline counts as one."""
    end = file.seek(0, os.SEEK_END)
    if not count:
        return
    # The newline that ends the file begins no line.
    end -= 1
    while end > 0:
        start = file.seek(max(end - _CHUNK_BYTES, 0))
        parts = file.read(end - start).rsplit(b"\n", count)
        if len(parts) > count:
            file.seek(start + len(parts[0]) + 1)
            return
        count, end = count - (len(parts) - 1), start
    file.seek(0)
