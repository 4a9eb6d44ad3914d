"""A ScaledJob's part of a JobPool."""

from __future__ import annotations

import msgspec


class Share(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    pool: str
    room: int
    """How many Jobs it may create now."""
    unavailable: str = ""
    """Why the pool cannot be used at all."""
