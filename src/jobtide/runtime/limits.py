"""How the loops of a large fleet take turns at what they share."""

from __future__ import annotations

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Iterator

_WRITERS = 8
_LONGEST_TURN_S = 1
# More for one batch gains nothing from an API server.
_WIDEST_BATCH = 32
# Fewer than there are connections, so that a loop that wants one Job finds a connection free.
_CREATES_IN_FLIGHT = 64
# Each batch that waits for a connection holds a plan and a Job, and both grow old.
_MOST_BATCHES = 128
_LINE_S = 0.1

Begin = Callable[[], "asyncio.Task[None] | None"]


class BatchLimiter:
    """Shares the creates that may be in flight evenly among the loops that are creating Jobs."""

    def __init__(self) -> None:
        self._count = 0
        self._line: deque[Callable[[], None]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def full(self) -> bool:
        return self._count >= _MOST_BATCHES

    def line_up(self, let_in: Callable[[], None]) -> None:
        """For those that found it `full`. They fill only half, so that a newcomer finds room."""
        self._line.append(let_in)
        self._timer = self._timer or asyncio.get_running_loop().call_later(_LINE_S, self._top_up)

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
            self._let_in(1)

    def _top_up(self) -> None:
        """One that was let in holds no place, since its triggers may hang before it creates."""
        self._let_in(len(self._line))
        call_later = asyncio.get_running_loop().call_later
        self._timer = call_later(_LINE_S, self._top_up) if self._line else None

    def _let_in(self, most: int) -> None:
        for _ in range(min(most, len(self._line), _MOST_BATCHES // 2 - self._count)):
            self._line.popleft()()


class WriteLimiter:
    """Lets a few writes go at once. One that overstays goes on, and holds up no other.

    Those that wait have no task yet, since a whole fleet may be waiting.
    """

    def __init__(self) -> None:
        self._free = _WRITERS
        self._waiting: deque[Begin] = deque()

    def admit(self, begin: Begin) -> None:
        """`begin` is called when its turn comes, and gives its task unless it has given up."""
        self._waiting.append(begin)
        self._fill()

    def _fill(self) -> None:
        while self._free and self._waiting:
            if task := self._waiting.popleft()():
                self._hold_place(task)

    def _hold_place(self, task: asyncio.Task[None]) -> None:
        def leave(_: object = None) -> None:
            task.remove_done_callback(leave)
            if not timer.cancelled():
                timer.cancel()
                self._free += 1
                self._fill()

        self._free -= 1
        timer = task.get_loop().call_later(_LONGEST_TURN_S, leave)
        task.add_done_callback(leave)
