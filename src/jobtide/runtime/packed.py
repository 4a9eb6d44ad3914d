"""JSON that is kept for each of a fleet and seldom read, at a third of its size."""

from __future__ import annotations

import zlib
from typing import Any

import msgspec


class Packed(bytes):
    __slots__ = ()

    @classmethod
    def of(cls, json: bytes | msgspec.Raw) -> Packed:
        # A window of 2 KiB covers a status, and is far quicker to set up than the usual one.
        packer = zlib.compressobj(level=1, wbits=-11, memLevel=4)
        return cls(packer.compress(json) + packer.flush())

    def decoded(self) -> Any:
        return msgspec.json.decode(zlib.decompress(self, wbits=-11))
