"""Keep one object's triggers open as its spec changes, and read those that are due."""

from __future__ import annotations

import asyncio
import functools
import math
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager

from jobtide.api.cluster import Cluster
from jobtide.api.policy import Policy
from jobtide.api.triggers import Owner, TriggerSpec
from jobtide.auth.resolver import Resolver
from jobtide.runtime.clock import Clock
from jobtide.triggers.observation import Observation
from jobtide.triggers.opener import Opener, OpenTrigger
from jobtide.triggers.reader import Callback, Open, Reader
from jobtide.triggers.usage import Usage


class TriggerSet:
    __slots__ = ("_clock", "_closing", "_open", "_opened_for", "_wake", "readers")

    def __init__(self, open_trigger: Open, clock: Clock, wake: Callable[[bool], None]) -> None:
        self._open, self._clock, self._wake = open_trigger, clock, wake
        self._opened_for: tuple[Owner, Sequence[TriggerSpec], Usage] | None = None
        self._closing: list[Reader] = []
        self.readers: list[Reader] = []

    @property
    def due_at(self) -> float:
        """When a read that was put off, to spare its server, may be made."""
        return min([reader.due_at for reader in self.readers], default=math.inf)

    @property
    def poll_allowed_at(self) -> float:
        return max([reader.poll_allowed_at for reader in self.readers], default=-math.inf)

    @property
    def complete(self) -> bool:
        """Whether every trigger has either an observation or an error to show."""
        return all(reader.observation or reader.error for reader in self.readers)

    async def open(
        self, owner: Owner, specs: Sequence[TriggerSpec], usage: Usage, polling_interval_s: float
    ) -> bool:
        """False if they were open already for the same owner, specs and usage.

        With spare workers, the old ones stay open until the new ones have been read. A connection
        then carries over, and with it the knowledge that the spares are idle.
        """
        if anew := (owner, specs, usage) != self._opened_for:
            await (self._close_old() if usage.spares else self.aclose())
            self._closing += self.readers
            self.readers = [
                Reader(owner, spec, usage, self._open, self._clock, self._wake) for spec in specs
            ]
            self._opened_for = owner, specs, usage
        for reader in self.readers:
            reader.polling_interval_s = polling_interval_s
        return anew

    async def aclose(self) -> None:
        """They may be opened again. If this is cancelled, the next call closes what is left."""
        self._closing += self.readers
        self._opened_for, self.readers = None, []
        await self._close_old()

    async def read(self, now: float, *, poll: bool, prompted: bool) -> tuple[Observation, ...]:
        """A pass is `prompted` by something that the readings so far may not show."""
        readers = self.readers
        due = [reader for reader in readers if reader.due(now, poll=poll, prompted=prompted)]
        if due and len(readers) == 1:
            await due[0].read()
        elif due:
            await asyncio.gather(*[reader.read_beside_others() for reader in due])
        if self._closing and self.complete:
            await self._close_old()
        return tuple([reader.observation for reader in readers if reader.observation])

    def confirm(self) -> bool:
        """Stands in for a poll, unless one of them cannot; see `Reader.confirm`."""
        for reader in self.readers:
            if not reader.can_confirm:
                return False
        for reader in self.readers:
            reader.confirm()
        return True

    async def peek(self) -> tuple[Observation, ...]:
        """Read them all now, for a last check. Those that fail are left out."""
        found = await asyncio.gather(*[reader.peek() for reader in self.readers])
        return tuple(filter(None, found))

    async def _close_old(self) -> None:
        while self._closing:
            await self._closing[-1].aclose()
            self._closing.pop()


@asynccontextmanager
async def opening(cluster: Cluster, policy: Policy, *, local: bool = False) -> AsyncIterator[Open]:
    """Gives the function that opens a trigger with the credentials that it names."""
    opener, resolver = Opener(cluster, policy, local=local), Resolver(cluster, policy)
    new_credentials = resolver.credentials

    def open_trigger(
        owner: Owner, spec: TriggerSpec, usage: Usage, signal: Callback | None, changed: Callback
    ) -> OpenTrigger:
        credentials = functools.partial(new_credentials, owner, spec)
        return opener.open(owner, spec, usage, credentials, signal=signal, changed=changed)

    async with aclosing(resolver), aclosing(opener):
        yield open_trigger
