"""When Python's collector of reference cycles runs."""

from __future__ import annotations

import asyncio
import gc
import sys

_LOOK_S = 5
# In Python's blocks of memory, of which about 10,000 make a MiB.
_GROWTH = 15_000
# Above this a collection would hold up passes, and the thresholds are in proportion as they are.
_LARGEST = 1_000_000
_START_S = 15


def set_thresholds() -> None:
    """A large fleet's polls in flight would pass for survivors, and set off full collections."""
    gc.set_threshold(25_000, 0, 0)


async def put_off_collection() -> None:
    """Nearly all that a start allocates stays, and the collector would go over it many times."""
    gc.disable()
    try:
        await asyncio.sleep(_START_S)
    finally:
        gc.enable()


async def collect_garbage() -> None:
    """Runs until cancelled. A fleet that does not change sets off no collection.

    Closed connections and deleted objects are cycles. In a small operator the thresholds let them
    wait for minutes, and the memory that they reach at their worst is never given back.
    """
    kept = sys.getallocatedblocks()
    while True:
        await asyncio.sleep(_LOOK_S)
        if gc.isenabled() and kept + _GROWTH < sys.getallocatedblocks() < _LARGEST:
            gc.collect()
            kept = sys.getallocatedblocks()
