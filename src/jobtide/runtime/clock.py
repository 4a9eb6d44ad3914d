"""The two clocks: one for timestamps, and one for deadlines."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

Clock = Callable[[], float]
"""Seconds since the epoch, for comparing with timestamps. It can jump, so it sets no deadline."""


def monotonic() -> float:
    """The clock of every deadline. It is the event loop's, so that a test can make it virtual."""
    return asyncio.get_running_loop().time()
