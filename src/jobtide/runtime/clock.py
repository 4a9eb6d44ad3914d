"""The two clocks: one for timestamps, and one for deadlines."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable

Clock = Callable[[], float]
"""Seconds since the epoch, for comparing with timestamps. It can jump, so it sets no deadline."""

NEVER = -math.inf
"""When something that has yet to happen last did. Each `-math.inf` would be a new object."""


def monotonic() -> float:
    """The clock of every deadline. It is the event loop's, so that a test can make it virtual."""
    return asyncio.get_running_loop().time()
