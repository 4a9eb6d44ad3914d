"""The type system of AMQP 1.0, as far as requests and their replies need it. No I/O."""

from __future__ import annotations

import io
from typing import Any, NamedTuple

_DEEPEST = 16
# By a format code's first four bits: the bytes of a value, or from 0xA on, of its size.
_WIDTHS = {4: 0, 5: 1, 6: 2, 7: 4, 8: 8, 9: 16, 10: 1, 11: 4, 12: 1, 13: 4, 14: 1, 15: 4}
_CONSTANTS = {0x40: None, 0x41: True, 0x42: False, 0x43: 0, 0x44: 0, 0x45: ()}
_UNSIGNED = frozenset((0x50, 0x52, 0x53, 0x56, 0x60, 0x70, 0x80))
_SIGNED = frozenset((0x51, 0x54, 0x55, 0x61, 0x71, 0x81, 0x83))
_TEXT = frozenset((0xA1, 0xA3, 0xB1, 0xB3))
_MAPS = frozenset((0xC1, 0xD1))


class Symbol(str):
    pass


class Described(NamedTuple):
    descriptor: Any
    value: Any


def encode(value: object) -> bytes:
    """An int is written as a uint. Bytes in a `bytearray` are taken as already encoded."""
    match value:
        case None:
            return b"\x40"
        case bool():
            return b"\x41" if value else b"\x42"
        case int():
            return b"\x70" + value.to_bytes(4)
        case bytearray():
            return bytes(value)
        case bytes():
            return _sized(0xB0, value)
        case str():
            return _sized(0xB3 if isinstance(value, Symbol) else 0xB1, value.encode())
        case Described():
            return bytes((0x00, 0x53, value.descriptor)) + encode(value.value)
        case dict():
            return _compound(0xD1, [item for pair in value.items() for item in pair])
        case list():
            return _compound(0xD0, value)
    raise TypeError(type(value))


def _sized(code: int, data: bytes) -> bytes:
    return bytes((code,)) + len(data).to_bytes(4) + data


def _compound(code: int, items: list[Any]) -> bytes:
    return _sized(code, len(items).to_bytes(4) + b"".join(map(encode, items)))


def decode(data: io.BytesIO, depth: int = 0) -> Any:
    """The next value. Raises ValueError. A float, a UUID and the like stay bytes."""
    if depth > _DEEPEST:
        raise ValueError
    if code := _take(data, 1)[0]:
        return _value(code, data, depth + 1)
    return Described(decode(data, depth + 1), decode(data, depth + 1))


def _value(code: int, data: io.BytesIO, depth: int) -> Any:
    if code in _CONSTANTS:
        return _CONSTANTS[code]
    if depth > _DEEPEST or not (width := _WIDTHS.get(code >> 4)):
        raise ValueError
    raw = _take(data, width)
    if code < 0xA0:
        whole = code in _UNSIGNED or code in _SIGNED
        return int.from_bytes(raw, signed=code in _SIGNED) if whole else raw
    raw = _take(data, int.from_bytes(raw))
    if code < 0xC0:
        return raw.decode() if code in _TEXT else raw
    body = io.BytesIO(raw)
    # An array's items can take no bytes at all, so its size would not bound their number.
    if (count := int.from_bytes(_take(body, width))) > len(raw):
        raise ValueError
    if code >= 0xE0:
        while not (item_code := _take(body, 1)[0]):
            decode(body, depth)
        return tuple(_value(item_code, body, depth + 1) for _ in range(count))
    items = tuple(decode(body, depth) for _ in range(count))
    if code not in _MAPS:
        return items
    pairs = zip(items[::2], items[1::2], strict=True)
    return {key: item for key, item in pairs if isinstance(key, str)}


def _take(data: io.BytesIO, size: int) -> bytes:
    if len(raw := data.read(size)) < size:
        raise ValueError
    return raw
