"""Redis's wire format, RESP 2 and 3. No I/O.

The official client neither bounds a reply nor hands over replies and invalidations in the order
in which they came, and counting takes needs that order.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

_DEEPEST = 16
_LONGEST_LINE = 4096


class BadReply(Exception):
    """The message is fit to show."""


class Refusal(str):
    """An error reply. Its text is the server's, so it is not fit to show."""

    @property
    def code(self) -> str:
        return self.partition(" ")[0]


class Push(list[Any]):
    """A message that answers no command."""


def command(*words: str) -> bytes:
    encoded = [word.encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in encoded)


class Parser:
    """Gives integers, bytes, None, Refusals and lists. A map is a flat list, as in RESP 2."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._buffer = bytearray()
        self._open: list[tuple[list[Any], int]] = []
        self._size = 0

    def feed(self, data: bytes) -> Iterator[Any]:
        """Each reply that these bytes complete. Raises BadReply."""
        self._buffer += data
        try:
            while self._buffer and (value := self._next()) is not ...:
                if isinstance(value, tuple):
                    self._open.append(value)
                    if len(self._open) > _DEEPEST:
                        raise ValueError
                    continue
                while self._open:
                    items, length = self._open[-1]
                    items.append(value)
                    if len(items) < length:
                        break
                    value = self._open.pop()[0]
                else:
                    self._size = 0
                    yield value
        except ValueError:
            raise BadReply("the reply is not Redis's protocol") from None

    def _next(self) -> Any:
        """A value, the start of a list with its length, or `...` if more bytes are needed."""
        buffer = self._buffer
        end = buffer.find(b"\r\n", 0, _LONGEST_LINE)
        if end < 0:
            if len(buffer) >= _LONGEST_LINE:
                raise ValueError
            return ...
        kind, line, size = buffer[0], bytes(buffer[1:end]), end + 2
        value: Any
        if kind in b":":
            value = int(line)
        elif kind in b"+,#(":
            value = line
        elif kind in b"-":
            value = Refusal(line.decode(errors="replace"))
        elif kind in b"_" or (line == b"-1" and kind in b"$*"):
            value = None
        elif kind in b"$=" and line.isdigit():
            size += int(line) + 2
            value = bytes(buffer[end + 2 : size - 2]) if size <= len(buffer) else ...
        elif kind in b"*~%>" and line.isdigit():
            value = Push() if kind in b">" else []
            if length := int(line) * (2 if kind in b"%" else 1):
                value = (value, length)
        else:
            raise ValueError
        if self._size + size > self._max_bytes:
            raise BadReply(f"the reply is over {self._max_bytes} bytes")
        if value is not ...:
            self._size += size
            del buffer[:size]
        return value
