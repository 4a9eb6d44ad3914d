"""Run each object's passes, so that neither a busy object nor a crowd starves the others."""

from __future__ import annotations

import asyncio
import contextvars
from collections import deque
from typing import Protocol

import structlog

from jobtide.runtime.clock import NEVER, monotonic

log = structlog.get_logger()

_PASSES_PER_TURN = 32
_LEAST_DUE_PER_TURN = 2
_BURST_PASSES = 20
_LONGEST_SLEEP_S = 3600
_AFTER_FAULT_S = 5


class Sleeper(Protocol):
    """Both methods return when it is next due."""

    async def make_pass(self, woken_at: float) -> float: ...

    def poll_at_rest(self, now: float) -> float | None:
        """Does what is due without a pass. None if it cannot."""


class WakeQueue:
    """Lets only so many passes begin in one turn of the event loop.

    Sockets are served between turns. Thousands of passes in one would starve the watches and the
    Lease, and time out servers that had answered. Those with news go ahead of those whose time has
    come, which seldom find anything to do.
    """

    def __init__(self) -> None:
        self._with_news: deque[Alarm] = deque()
        self._due: deque[Alarm] = deque()

    @property
    def crowded(self) -> bool:
        """Whether more have news than can begin in one turn."""
        return len(self._with_news) > _PASSES_PER_TURN

    def admit(self, alarm: Alarm, *, news: bool) -> None:
        if not (self._with_news or self._due):
            asyncio.get_running_loop().call_soon(self._turn)
        (self._with_news if news else self._due).append(alarm)

    def _turn(self) -> None:
        loop, news, due = asyncio.get_running_loop(), self._with_news, self._due
        first = min(len(news), _PASSES_PER_TURN - min(len(due), _LEAST_DUE_PER_TURN))
        for _ in range(first):
            news.popleft().begin(loop)
        for _ in range(min(len(due), _PASSES_PER_TURN - first)):
            if (alarm := due.popleft()).is_due:
                alarm.begin(loop)
        if news or due:
            loop.call_soon(self._turn)


class Alarm:
    """Runs one object's passes, one at a time. Between them it has a timer, and no task.

    A quiet object's pass begins at once. A busy one's waits, so that its wake-ups pile up.
    """

    __slots__ = (
        *("_context", "_free_at", "_queue", "_rung_at", "_sleeper", "_task", "_timer", "is_due"),
        "size",
    )

    def __init__(self, queue: WakeQueue) -> None:
        self._queue = queue
        # Or each pass would inherit the context of whatever rang.
        self._context = contextvars.copy_context()
        self._sleeper: Sleeper | None = None
        self._rung_at: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None
        self._free_at = NEVER
        self.is_due = False
        """It waits for its turn with no news."""
        self.size = 0
        """How many Jobs or pods a pass goes through."""

    @property
    def running(self) -> bool:
        return self._sleeper is not None

    def start(self, sleeper: Sleeper) -> None:
        self._sleeper, self._rung_at = sleeper, monotonic()
        self._queue.admit(self, news=True)

    def ring(self) -> None:
        if not self._sleeper:
            return
        if self._rung_at is None:
            self._rung_at = monotonic()
        if self._timer or self.is_due:
            self._cancel_timer()
            self.is_due = False
            self._queue.admit(self, news=True)

    def begin(self, loop: asyncio.AbstractEventLoop) -> None:
        self.is_due = False
        if self._sleeper:
            self._task = loop.create_task(self._run(loop, self._sleeper), context=self._context)

    def stop(self) -> None:
        self._sleeper = None
        self._cancel_timer()
        if self._task:
            self._task.cancel()

    async def aclose(self) -> None:
        """Stop, and wait until a pass that is under way has ended."""
        self.stop()
        if self._task:
            await asyncio.wait([self._task])

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _sleep(self, loop: asyncio.AbstractEventLoop, sleeper: Sleeper, delay_s: float) -> None:
        # A little late, so that rounding does not leave undone what was due.
        delay_s = min(max(delay_s, 0) + 0.001, _LONGEST_SLEEP_S)
        self._timer = loop.call_later(delay_s, self._time_up, loop, sleeper, context=self._context)

    def _time_up(self, loop: asyncio.AbstractEventLoop, sleeper: Sleeper) -> None:
        self._timer, now, due_at = None, loop.time(), None
        try:
            due_at = sleeper.poll_at_rest(now)
        finally:
            if due_at is not None and self._rung_at is None:
                self._sleep(loop, sleeper, due_at - now)
            else:
                self._rung_at, self.is_due = now, True
                self._queue.admit(self, news=False)

    async def _run(self, loop: asyncio.AbstractEventLoop, sleeper: Sleeper) -> None:
        # A pass costs a few microseconds for each; this keeps an object to a few percent of a core.
        gap_s, now = 0.02 + self.size * 1e-4, loop.time()
        self._free_at = max(self._free_at, now) + gap_s
        if (early_s := self._free_at - now - _BURST_PASSES * gap_s) > 0:
            await asyncio.sleep(early_s)
        rung_at, self._rung_at = self._rung_at, None
        due_at = now + _AFTER_FAULT_S
        try:
            due_at = await sleeper.make_pass(now if rung_at is None else rung_at)
        except Exception:
            log.exception("a pass failed, and so did its report")
        self._task = None
        if self._sleeper and self._rung_at is not None:
            self._queue.admit(self, news=True)
        elif self._sleeper:
            self._sleep(loop, sleeper, due_at - loop.time())
