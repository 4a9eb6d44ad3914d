"""Follow the file that a Job's workers write to."""

from __future__ import annotations

from pathlib import Path

# Also the longest line; a longer one comes out in pieces.
_CHUNK_BYTES = 2**16


class Tail:
    def __init__(self, path: Path, *, from_end: bool) -> None:
        self._path = path
        self._offset = path.stat().st_size if from_end and path.exists() else 0
        self.at_end = False
        """Whether the last call of `lines` left nothing."""

    def lines(self, *, finished: bool) -> list[str]:
        """One chunk of what is new, so that a noisy worker holds up nothing.

        A last line with no newline waits until the file is `finished`.
        """
        if not self._path.exists():
            self.at_end = True
            return []
        with self._path.open("rb") as file:
            size = file.seek(0, 2)
            # Log rotation may have emptied the file.
            self._offset = file.seek(0 if size < self._offset else self._offset)
            chunk = file.read(_CHUNK_BYTES)
        if len(chunk) == _CHUNK_BYTES:
            chunk = chunk[: chunk.rfind(b"\n") + 1] or chunk
        elif not finished:
            chunk = chunk[: chunk.rfind(b"\n") + 1]
        self._offset += len(chunk)
        self.at_end = self._offset >= size
        return [line.decode(errors="replace") for line in chunk.splitlines()]
