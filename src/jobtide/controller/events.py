"""Log one object's events at once, and store them in the background, in order."""

from __future__ import annotations

import asyncio
import sys

import structlog

from jobtide.api.ref import Ref
from jobtide.api.status import Event
from jobtide.controller.context import ControllerContext
from jobtide.runtime.failures import FailureLog
from jobtide.runtime.tasks import Background

log = structlog.get_logger()

_MOST_WAITING = 20
_SUM_GAP_S = 10


class EventRecorder:
    __slots__ = (
        *("_context", "_count", "_failures", "_in_line", "_latest", "_pause", "_ref", "_stopped"),
        *("_storing", "_uid", "_waiting"),
    )

    def __init__(self, ref: Ref, uid: str, context: ControllerContext) -> None:
        self._ref, self._uid, self._context = ref, uid, context
        self._failures = FailureLog("cannot record events", sys.intern(ref.kind.lower()))
        self._waiting: tuple[Event, ...] = ()
        self._in_line = self._stopped = False
        self._count = 0
        self._latest: Event | None = None
        self._storing = Background()
        self._pause: asyncio.TimerHandle | None = None

    def record(self, event: Event) -> None:
        self._log(event)
        self._store(event)

    def record_latest(self, event: Event) -> None:
        """For the one thing that happens all the time. Of a quick series, the last is stored."""
        self._log(event)
        self._store_in_turn(event)

    def count(self, reason: str, message: str, amount: int) -> None:
        """Likewise, but the sum of a quick series fills the `{}` in `message`."""
        self._count += amount
        self._store_in_turn(Event("Normal", reason, message.format(self._count)))

    def stop(self) -> None:
        self._waiting, self._stopped = (), True
        self._storing.cancel()
        if self._pause:
            self._pause.cancel()

    async def aclose(self) -> None:
        self.stop()
        await self._storing.aclose()

    def _log(self, event: Event) -> None:
        tell = log.warning if event.type == "Warning" else log.info
        tell(event.reason, **self._ref.log_fields, message=event.message)

    def _store_in_turn(self, event: Event) -> None:
        self._latest = event
        if not self._pause:
            self._store_latest()

    def _store_latest(self) -> None:
        latest, self._latest, self._count, self._pause = self._latest, None, 0, None
        if latest:
            self._store(latest)
            self._pause = asyncio.get_running_loop().call_later(_SUM_GAP_S, self._store_latest)

    def _store(self, event: Event) -> None:
        if self._stopped:
            return
        self._context.tell(self._ref, event)
        if self._context.writer:
            self._waiting = (*self._waiting, event)[-_MOST_WAITING:]
            if not (self._in_line or self._storing.running):
                self._in_line = True
                self._context.event_writes.admit(self._begin)

    def _begin(self) -> asyncio.Task[None] | None:
        self._in_line = False
        return self._storing.start(self._store_all) if self._waiting else None

    async def _store_all(self) -> None:
        while self._waiting and (writer := self._context.writer):
            event, self._waiting = self._waiting[0], self._waiting[1:]
            # An event is not worth a retry: the log has it too.
            with self._failures.catching(str(self._ref)):
                await writer.record_event(self._ref, self._uid, event)
