"""Owning work that runs in the background, and calling work off."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


async def run_all(*work: Coroutine[Any, Any, None]) -> None:
    """Side by side. If one fails, or this is cancelled, the others are cancelled and awaited."""
    async with asyncio.TaskGroup() as tasks:
        for each in work:
            tasks.create_task(each)


class Background:
    """Owns at most one task, which exists only while it has work."""

    __slots__ = ("_task",)

    def __init__(self) -> None:
        self._task: asyncio.Task[None] | None = None

    @property
    def running(self) -> bool:
        return self._task is not None and not self._task.done()

    def start(self, work: Callable[[], Coroutine[Any, Any, None]]) -> asyncio.Task[None]:
        """While earlier work is running, it only gives the task of that."""
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(work())
            self._task.add_done_callback(self._ended)
        return self._task

    def restart(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Cancel earlier work, and begin this once that has ended."""
        self.cancel()
        earlier, self._task = self._task, None

        async def afterwards() -> None:
            if earlier:
                await asyncio.wait([earlier])
            await work()

        self.start(afterwards)

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    async def aclose(self) -> None:
        """Cancel the work, and wait until it has ended."""
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])

    def _ended(self, task: asyncio.Task[None]) -> None:
        if self._task is task:
            self._task = None
        if not task.cancelled():
            # The event loop logs what a callback raises.
            task.result()


class Closing:
    """Closes things in the background, for an owner that cannot wait at the time."""

    __slots__ = ("_tasks",)

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def add(self, closing: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(closing))
        task.add_done_callback(self._tasks.discard)
        return task

    async def wait(self) -> None:
        await asyncio.gather(*self._tasks)


class Cancellation:
    """Tells work to stop at its next safe point, where cancelling its task could lose a reply."""

    __slots__ = ("requested",)

    def __init__(self) -> None:
        self.requested = False
