"""Keeps a server's stream of changes open, turns each into a wake-up, and says why none come."""

from __future__ import annotations

import asyncio
import contextlib
import math
from abc import abstractmethod
from collections.abc import AsyncGenerator, Callable

import structlog

from jobtide.auth.credentials import AuthError
from jobtide.net import NetError
from jobtide.net.errors import cause_of
from jobtide.runtime.clock import monotonic
from jobtide.runtime.redaction import printable, redact
from jobtide.runtime.retry import Retry
from jobtide.scalers.common.concurrency import Explain
from jobtide.triggers import Context, Reading, Trigger, TriggerError
from jobtide.triggers.base import SettingsT

_FIRST_WAIT_S = 1.0
_LONGEST_WAIT_S = 60.0
_LONGEST_CAUSE = 300
_log = structlog.get_logger()


class WakeupWarnings:
    """Why one trigger gets no wake-ups. Each cause is logged once."""

    __slots__ = ("_context", "_logged")

    def __init__(self, context: Context) -> None:
        self._context = context
        self._logged: tuple[str, ...] = ()

    def note(self, cause: str) -> None:
        if cause not in self._logged:
            self._logged += (cause,)
            owner, trigger = self._context.owner.log_fields, self._context.spec.field
            _log.warning("no wake-ups, so polling", **owner, trigger=trigger, cause=cause)


class Wakeups:
    """Runs until the trigger closes. A failure costs only wake-ups, since polling goes on.

    `listen` yields once when the stream is open, which covers what was missed, then at each change.
    It yields whether the server has shown by then that the stream works.
    """

    def __init__(
        self,
        context: Context,
        name: str,
        listen: Callable[[], AsyncGenerator[bool]],
        explain: Explain,
    ) -> None:
        self.live = False
        self._context, self._name, self._listen, self._explain = context, name, listen, explain
        self._failures = WakeupWarnings(context)
        self._cause = ""
        self._opened_at = math.inf
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Call it after each read that succeeds, so that an outage is told once, by the read."""
        if self._task is None:
            self._task = asyncio.create_task(self._run())
            self._context.defer(self._stop)

    def describe(self) -> str:
        if self.live:
            return self._name
        # A stream that the server is about to refuse again is open for a moment too.
        if self._cause and not self._has_lasted(self._context.policy.timeout_s):
            return f"polling only: {self._cause}"
        return f"{self._name}, not confirmed yet"

    def _has_lasted(self, seconds: float) -> bool:
        return monotonic() - self._opened_at > seconds

    async def _run(self) -> None:
        retry = Retry(_FIRST_WAIT_S)
        while True:
            try:
                await self._follow()
                cause = "the server ended it"
            except Exception as error:
                cause = self._in_words(error)
            if self._has_lasted(retry.delay_s):
                retry.reset()
            before = self.describe()
            self.live, self._opened_at = False, math.inf
            if self._task and self._task.cancelling():
                return  # A library has turned the cancellation into an error of its own.
            self._cause = f"{self._name} failed: {cause}"
            self._failures.note(self._cause)
            if self.describe() != before:
                # A change may have been lost with the stream, and the report needs a pass.
                self._signal()
            await retry.sleep(_LONGEST_WAIT_S)

    async def _follow(self) -> None:
        async with contextlib.aclosing(self._listen()) as changes:
            async for works in changes:
                self.live, self._opened_at = works, min(self._opened_at, monotonic())
                self._signal()
                # Buffered changes arrive without a pause for other tasks.
                await asyncio.sleep(0)

    def _signal(self) -> None:
        if self._context.signal:
            self._context.signal()

    def _in_words(self, error: Exception) -> str:
        ours = isinstance(error, TriggerError | NetError | AuthError)
        text = str(error if ours else self._explain(error) or cause_of(error))
        return printable(redact(text, self._context.credentials.secrets()), _LONGEST_CAUSE)

    async def _stop(self) -> None:
        # Again and again, because a library may swallow a cancellation.
        while self._task and self._task.cancel():
            await asyncio.wait([self._task], timeout=0.5)


class ListeningTrigger(Trigger[SettingsT]):
    """The base of triggers whose server can announce changes."""

    wakeups: Wakeups | None = None
    """Set it in `start` if wake-ups are wanted."""

    @abstractmethod
    async def poll(self) -> Reading: ...

    async def read(self) -> Reading:
        reading = await self.poll()
        if self.wakeups:
            self.wakeups.start()
        return reading

    @property
    def signals(self) -> bool:
        return bool(self.wakeups and self.wakeups.live)

    @property
    def wakeup(self) -> str:
        return self.wakeups.describe() if self.wakeups else super().wakeup
