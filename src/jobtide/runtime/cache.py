"""Values that are shared by key, loaded once for all who ask, and closed with their last holder."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from jobtide.runtime.tasks import Background, Closing


class SingleFlight(Background):
    """Runs work once for all who ask meanwhile. One caller's deadline does not fail the others."""

    __slots__ = ()

    async def run(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        (await self.wait(work)).result()

    async def wait(self, work: Callable[[], Coroutine[Any, Any, None]]) -> asyncio.Task[None]:
        """Unlike `run`, this raises nothing if the work fails or is cancelled."""
        await asyncio.wait([task := self.start(work)])
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        # A failure is for the callers to report, and is of no interest if all have given up.
        with suppress(Exception):
            super()._ended(task)


class Entry:
    """The base of whatever a Cache keeps. The cache sets both attributes."""

    __slots__ = ("holders", "key")
    key: Hashable
    holders: set[Any]

    async def aclose(self) -> None:
        """Called once, after the last holder has left."""
        raise NotImplementedError


E = TypeVar("E", bound=Entry)


class Cache(Generic[E]):
    """Equal keys get the same entry, so a key must hold all that keeps tenants apart."""

    def __init__(self) -> None:
        self.entries: dict[Hashable, E] = {}
        self._closing = Closing()

    def hold(self, key: Hashable, holder: Hashable, new: Callable[[], E]) -> E:
        if (entry := self.entries.get(key)) is None:
            entry = self.entries[key] = new()
            entry.key, entry.holders = key, set()
        entry.holders.add(holder)
        return entry

    def evict(self, entry: E) -> None:
        """Its holders keep it, but the next to ask gets a new one."""
        if self.entries.get(entry.key) is entry:
            del self.entries[entry.key]

    async def release(self, holder: Hashable, *entries: E) -> None:
        """Closes the entries that are left with no holder, even if the caller is cancelled."""
        closing = []
        for entry in entries:
            entry.holders.remove(holder)
            if not entry.holders:
                self.evict(entry)
                closing.append(self._closing.add(entry.aclose()))
        if closing:
            await asyncio.wait(closing)

    def holders(self) -> set[Any]:
        return {holder for entry in self.entries.values() for holder in entry.holders}

    async def wait_closed(self) -> None:
        """Waits for the entries that are being closed."""
        await self._closing.wait()
