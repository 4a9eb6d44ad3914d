"""A ScaledJob's part of a JobPool."""

from __future__ import annotations

from typing import Literal

import msgspec

PoolFault = Literal["Missing", "Forbidden", "Unusable"]


class Share(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """It names no other member. Its numbers are 0 while the pool is `unavailable`."""

    pool: str
    room: int = 0
    """How many Jobs it may create now."""
    weight: int = 1
    used: int = 0
    """The pool's slots that it holds."""
    share: float = 0
    """The slots that are its due, given who wants any now."""
    pool_used: int = 0
    max_jobs: int = 0
    fault: PoolFault | None = None
    unavailable: str = ""
    """Why the pool cannot be used at all."""
