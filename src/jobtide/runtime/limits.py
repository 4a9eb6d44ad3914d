"""How the loops of a large fleet take turns at what they share."""

from __future__ import annotations

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Iterator

_PASSES_PER_TURN = 32
_WRITERS = 8
_LONGEST_TURN_S = 1
# More for one batch gains nothing from an API server.
_WIDEST_BATCH = 32
# Fewer than there are connections, so that a loop that wants one Job finds a connection free.
_CREATES_IN_FLIGHT = 64


class Turnstile:
    """Lets only so many loops begin a pass in one turn of the event loop.

    Sockets are served between turns. Thousands of passes in one would starve the watches and the
    Lease, and time out servers that had answered.
    """

    def __init__(self) -> None:
        self._queue: deque[asyncio.Future[None]] = deque()

    def admit(self, sleeper: asyncio.Future[None]) -> None:
        """Wakes it when its turn comes."""
        if not self._queue:
            sleeper.get_loop().call_soon(self._turn)
        self._queue.append(sleeper)

    def _turn(self) -> None:
        for _ in range(min(len(self._queue), _PASSES_PER_TURN)):
            if not (sleeper := self._queue.popleft()).cancelled():
                sleeper.set_result(None)
        if self._queue:
            asyncio.get_running_loop().call_soon(self._turn)


class Batches:
    """Shares the creates that may be in flight evenly among the loops that are creating Jobs."""

    def __init__(self) -> None:
        self._count = 0

    @property
    def width(self) -> int:
        """How many creates each batch may have in flight now."""
        return max(min(_CREATES_IN_FLIGHT // self._count, _WIDEST_BATCH), 1)

    @contextlib.contextmanager
    def one_more(self) -> Iterator[None]:
        self._count += 1
        try:
            yield
        finally:
            self._count -= 1


class Writers:
    """Lets a few loops write status at once. One that overstays goes on, and holds up no other."""

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(_WRITERS)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        await self._places.acquire()
        loop = asyncio.get_running_loop()
        place = loop.create_future()
        place.add_done_callback(lambda _: self._places.release())
        timer = loop.call_later(_LONGEST_TURN_S, place.cancel)
        try:
            yield
        finally:
            timer.cancel()
            place.cancel()
