"""Parses replies whose tree could take many times the memory of their bytes."""

from __future__ import annotations

from typing import Any
from xml.etree import ElementTree

import msgspec

from jobtide.triggers import TriggerError

# Each takes about 100 bytes in memory.
_MOST_VALUES = 1_000_000
# The parser holds the interpreter for one piece at a time.
_PIECE_BYTES = 64 * 1024


def json_tree(text: bytes) -> Any:
    _check(sum(map(text.count, b",[{")))
    return msgspec.json.decode(text)


def xml_tree(text: bytes) -> ElementTree.Element:
    """Raises ParseError, also for a DOCTYPE, whose entities could multiply the text."""
    _check(sum(map(text.count, b"<=")))
    parser = ElementTree.XMLParser(target=_NoDoctype())
    for at in range(0, len(text), _PIECE_BYTES):
        parser.feed(text[at : at + _PIECE_BYTES])
    root: ElementTree.Element = parser.close()
    return root


class _NoDoctype(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ElementTree.ParseError


def _check(values: int) -> None:
    if values > _MOST_VALUES:
        raise TriggerError(
            f"over {_MOST_VALUES:,} values of the reply would have to be read; ask for less"
        )
