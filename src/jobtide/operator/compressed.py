"""A large text as gzip, made of pieces that can be compressed in any order."""

from __future__ import annotations

import itertools
import struct
import zlib
from collections.abc import Iterable, Iterator

from jobtide.operator.turns import in_turns

# No time, name or system. See RFC 1952.
_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_RAW = -zlib.MAX_WBITS
_LAST_BLOCK = zlib.compress(b"", wbits=_RAW)
# A connection that is not being read holds a few blocks.
_BLOCK_BYTES = 32 * 1024


class Compressor:
    def __init__(self) -> None:
        self._stream = zlib.compressobj(zlib.Z_BEST_SPEED, wbits=_RAW)

    def __call__(self, text: bytes) -> list[bytes]:
        """Pieces, each of which refers to no other and ends on a whole byte."""
        return [
            self._stream.compress(text[start : start + _BLOCK_BYTES])
            + self._stream.flush(zlib.Z_FULL_FLUSH)
            for start in range(0, len(text), _BLOCK_BYTES)
        ]


class Body:
    def __init__(self, pieces: list[bytes], checksum: int, size: int) -> None:
        self._pieces = pieces
        self._end = _LAST_BLOCK + struct.pack("<II", checksum, size % 2**32)
        self.plain_size = size
        self.gzip_size = len(_HEADER) + sum(map(len, pieces)) + len(self._end)

    @classmethod
    async def of(cls, pieces: list[bytes]) -> Body:
        checksum = size = 0
        async for text in in_turns(map(_text_of, pieces)):
            checksum, size = zlib.crc32(text, checksum), size + len(text)
        return cls(pieces, checksum, size)

    def gzip(self) -> Iterator[bytes]:
        return _blocks(itertools.chain([_HEADER], self._pieces, [self._end]))

    def plain(self) -> Iterator[bytes]:
        return _blocks(map(_text_of, self._pieces))


def _blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    block = b""
    for piece in pieces:
        if len(block) + len(piece) > _BLOCK_BYTES:
            yield block
            block = b""
        block += piece
    yield block


def _text_of(piece: bytes) -> bytes:
    return zlib.decompressobj(_RAW).decompress(piece)
