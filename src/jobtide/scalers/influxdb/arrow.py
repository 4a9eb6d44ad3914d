"""Reads one numeric column from the Arrow messages in which InfluxDB 3 answers.

A tenant chooses the server, so its bytes meet no native parser, and nothing is allocated at
their word. Field numbers are those of Arrow's Message.fbs and Schema.fbs.
"""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from jobtide.triggers import TriggerError

_SCHEMA, _RECORD_BATCH = 1, 3
_INT, _FLOAT = 2, 3
_VIEWS = (23, 24)
# For each type that has no children: null, those of a fixed width, and those with offsets.
_BUFFERS = (
    {1: 0}
    | dict.fromkeys((_INT, _FLOAT, 6, 7, 8, 9, 10, 11, 15, 18, *_VIEWS), 2)
    | dict.fromkeys((4, 5, 19, 20), 3)
)
_MOST_COLUMNS = 1000


def _unpack(data: bytes, code: str, at: int) -> Any:
    if at < 0:
        raise IndexError
    return struct.unpack_from(f"<{code}", data, at)[0]


class _Table(NamedTuple):
    """A table of FlatBuffers."""

    data: bytes
    at: int

    def place(self, field: int) -> int:
        """0 for a field that is left out."""
        index = self.at - _unpack(self.data, "i", self.at)
        slot = 4 + 2 * field
        offset = slot < _unpack(self.data, "H", index) and _unpack(self.data, "H", index + slot)
        return int(offset and self.at + offset)

    def number(self, field: int, code: str) -> int:
        return int(_unpack(self.data, code, at)) if (at := self.place(field)) else 0

    def follow(self, at: int) -> _Table:
        return _Table(self.data, at + _unpack(self.data, "I", at))

    def table(self, field: int) -> _Table:
        return self.follow(self.place(field))

    def vector(self, field: int, width: int) -> range:
        """Where each item starts."""
        if not self.place(field):
            return range(0)
        start = self.table(field).at + 4
        return range(start, start + width * _unpack(self.data, "I", start - 4), width)

    def longs(self, field: int, index: int, count: int) -> tuple[int, ...]:
        """One item of a vector whose items are this many numbers."""
        return struct.unpack_from(f"<{count}q", self.data, self.vector(field, 8 * count)[index])


class _Column(NamedTuple):
    position: int
    buffers_before: int
    views_before: int
    """Each batch says how many more buffers these have."""
    code: str


def last_value(messages: list[tuple[bytes, bytes]], name: str) -> float | None:
    """In the last row; None if there is no row. Each message is a header and a body."""
    try:
        parts: dict[int, tuple[_Table, bytes]] = {}
        for header, body in messages:
            message = _Table(header, 0).follow(0)
            kind, content = message.number(1, "B"), message.table(2)
            if kind != _RECORD_BATCH or content.number(0, "q"):
                parts[kind] = (content, body)
        schema, _ = parts[_SCHEMA]
        if _RECORD_BATCH not in parts:
            return None
        return _last_cell(*parts[_RECORD_BATCH], _column(schema, name.encode()))
    except (LookupError, OverflowError, struct.error):
        raise TriggerError("the reply is not the Arrow data expected") from None


def _column(schema: _Table, name: bytes) -> _Column:
    buffers = views = 0
    for position, at in enumerate(schema.vector(1, 4)[:_MOST_COLUMNS]):
        field = schema.follow(at)
        # The batch holds a dictionary's column as whole numbers.
        is_coded, kind, text = field.place(4), field.number(2, "B"), field.vector(0, 1)
        if len(text) == len(name) and field.data[text.start : text.stop] == name:
            if is_coded or kind not in (_INT, _FLOAT):
                raise TriggerError("names a column that holds no numbers", key="metricKey")
            return _Column(position, buffers, views, _code(kind, field.table(3)))
        if not is_coded and kind not in _BUFFERS:
            raise TriggerError("select metricKey before any list or struct", key="query")
        buffers += 2 if is_coded else _BUFFERS[kind]
        views += not is_coded and kind in _VIEWS
    raise TriggerError("the result has no column of that name", key="metricKey")


def _code(kind: int, details: _Table) -> str:
    """For `struct`."""
    if kind == _FLOAT:
        return "efd"[details.number(0, "H")]
    signed = {8: "b", 16: "h", 32: "i", 64: "q"}[details.number(0, "i")]
    return signed if details.number(1, "B") else signed.upper()


def _last_cell(batch: _Table, body: bytes, column: _Column) -> float:
    if batch.place(3):
        raise TriggerError("the reply is compressed Arrow data, which is not supported")
    rows, nulls = batch.longs(1, column.position, 2)
    first = column.buffers_before + sum(batch.longs(4, n, 1)[0] for n in range(column.views_before))
    (valid_at, _), (values_at, size) = batch.longs(2, first, 2), batch.longs(2, first + 1, 2)
    row, width = rows - 1, struct.calcsize(f"<{column.code}")
    if not 0 <= row < size // width:
        raise IndexError
    if nulls and not _unpack(body, "B", valid_at + row // 8) >> row % 8 & 1:
        raise TriggerError("the last row holds null; use fill(0) or COALESCE if that means 0")
    return float(_unpack(body, column.code, values_at + row * width))
