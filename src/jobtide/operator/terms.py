"""Stand by, lead, and start over each time that the Lease is lost."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine


async def run_terms(
    held: Callable[[], bool],
    changed: asyncio.Event,
    term: Callable[[asyncio.Event], Coroutine[None, None, None]],
) -> None:
    """Each term is told when the Lease is `held`, and cancelled when that has `changed` again."""
    async with asyncio.TaskGroup() as tasks:
        while True:
            elected = asyncio.Event()
            running = tasks.create_task(term(elected))
            while not held():
                await changed.wait()
                changed.clear()
            changed.clear()
            elected.set()
            await changed.wait()
            changed.clear()
            running.cancel()
            await asyncio.wait([running])
