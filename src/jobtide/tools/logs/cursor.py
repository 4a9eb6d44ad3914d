"""Split a kubelet's log into lines, and keep a place in it from one request to the next.

A kubelet can only start at a whole second, so each request repeats some lines. Timestamps alone
do not tell which: lines may share one, and those of stdout and stderr can be out of order. So the
place is the last line itself. A line that is later than all before it is new in any case.
"""

from __future__ import annotations

import re
from collections import Counter
from datetime import datetime
from typing import NamedTuple

# A longer line comes out in pieces.
LONGEST_LINE = 2**20
_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)) ")


class Line(NamedTuple):
    stamp: str
    """Empty if the kubelet itself wrote the line, as it does to tell of an error."""
    text: bytes


class Splitter:
    """For one reply."""

    def __init__(self) -> None:
        self._rest = b""
        self._stamp = ""
        """That of a long line whose first piece has gone out."""

    def feed(self, chunk: bytes) -> list[Line]:
        *ended, self._rest = (self._rest + chunk).split(b"\n")
        lines: list[Line] = []
        for raw in ended:
            lines.append(self._line(self._cut(raw, lines)))
            self._stamp = ""
        self._rest = self._cut(self._rest, lines)
        return lines

    def rest(self) -> list[Line]:
        """The last line, if it has no newline."""
        return [self._line(self._rest)] if self._rest else []

    def _cut(self, raw: bytes, pieces: list[Line]) -> bytes:
        while len(raw) > LONGEST_LINE:
            pieces.append(self._line(raw[:LONGEST_LINE]))
            self._stamp, raw = pieces[-1].stamp, raw[LONGEST_LINE:]
        return raw

    def _line(self, raw: bytes) -> Line:
        if not self._stamp and (found := _STAMP.match(raw)):
            return Line(found[1].decode(), raw[found.end() :])
        return Line(self._stamp, raw)


class Cursor:
    """It holds from one run of a container to the next, since those follow each other in time."""

    def __init__(self) -> None:
        self._latest = 0.0
        self._last = Line("", b"")
        self._alike: Counter[int] = Counter()
        """The hashes of the lines that have come since the timestamps last rose."""
        self._to_skip = 0

    @property
    def since(self) -> float:
        """Where the next request should start, or 0 if no line has come."""
        return max(self._latest - 1, 0)

    def rewind(self) -> None:
        """A new reply begins."""
        self._to_skip = self._alike[hash(self._last)]

    def is_new(self, line: Line) -> bool:
        at = datetime.fromisoformat(line.stamp).timestamp()
        if self._to_skip and at <= self._latest:
            self._to_skip -= line == self._last
            return False
        if at > self._latest:
            self._alike.clear()
        self._alike[hash(line)] += 1
        self._latest, self._last, self._to_skip = max(self._latest, at), line, 0
        return True
