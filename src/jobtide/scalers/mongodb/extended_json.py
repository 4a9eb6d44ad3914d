"""Reads a MongoDB filter as KEDA's driver does, keeping every key.

PyMongo's own reader takes an object with `$regex` for a pattern, and drops the operators beside it.
It also keeps only the last of two equal keys, where the server applies both.
"""

from __future__ import annotations

import json
from typing import Any

import bson
from bson import json_util
from bson.raw_bson import RawBSONDocument

_Object = tuple[tuple[str, Any], ...]

_TYPES = """$oid $date $numberInt $numberLong $numberDouble $numberDecimal $regularExpression $uuid
$binary $timestamp $symbol $code $minKey $maxKey"""
_FORMS = (*({name} for name in _TYPES.split()), {"$binary", "$type"}, {"$code", "$scope"})
# The last two are deprecated, and PyMongo would send another type in their place.
_TYPE_KEYS = frozenset((*_TYPES.split(), "$undefined", "$dbPointer"))
# These take patterns, but no operators.
_LISTS = ("$in", "$nin", "$all")


def parse(text: str) -> RawBSONDocument:
    """Each of the extended types raises an error of its own."""
    return _document(json.loads(text, object_pairs_hook=tuple))


def _document(pairs: _Object) -> RawBSONDocument:
    # A document is its length, its elements and a NUL.
    body = b"".join(bson.encode({key: _value(value, key)})[4:-1] for key, value in pairs)
    return RawBSONDocument((len(body) + 5).to_bytes(4, "little") + body + b"\0")


def _value(value: Any, under: str) -> Any:
    if isinstance(value, list):
        return [_value(item, under) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return float(value)
    if not isinstance(value, tuple):
        return value
    keys = {key for key, _ in value}
    is_pattern = under in _LISTS and keys in ({"$regex"}, {"$regex", "$options"})
    if keys.isdisjoint(_TYPE_KEYS) and not is_pattern:
        return _document(value)
    if len(keys) < len(value) or not (is_pattern or keys in _FORMS):
        raise ValueError
    return json_util.object_hook({key: _value(item, key) for key, item in value})
