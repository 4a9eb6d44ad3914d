"""Log one object's events at once, and store them in the background, in order."""

from __future__ import annotations

import asyncio

import structlog

from jobtide.api.ref import Ref
from jobtide.api.status import Event
from jobtide.controller.context import Writer
from jobtide.runtime.failures import FailureLog
from jobtide.runtime.tasks import Background

log = structlog.get_logger()

_MOST_WAITING = 20
_SUM_GAP_S = 10


class EventRecorder:
    def __init__(self, ref: Ref, uid: str, writer: Writer | None) -> None:
        self._ref, self._uid, self._writer = ref, uid, writer
        self._failures = FailureLog("cannot record events", ref.kind.lower())
        self._waiting: list[Event] = []
        self._count = 0
        self._storing, self._summing = Background(), Background()

    def record(self, event: Event) -> None:
        tell = log.warning if event.type == "Warning" else log.info
        tell(event.reason, **self._ref.log_fields, message=event.message)
        self._store(event)

    def count(self, reason: str, message: str, amount: int) -> None:
        """For the one thing that happens all the time. Its sum fills the `{}` in `message`."""

        async def sum_up() -> None:
            while count := self._count:
                self._count = 0
                self._store(Event("Normal", reason, message.format(count)))
                await asyncio.sleep(_SUM_GAP_S)

        self._count += amount
        self._summing.start(sum_up)

    async def aclose(self) -> None:
        await self._summing.aclose()
        await self._storing.aclose()

    def _store(self, event: Event) -> None:
        if writer := self._writer:
            self._waiting = [*self._waiting, event][-_MOST_WAITING:]
            self._storing.start(lambda: self._store_all(writer))

    async def _store_all(self, writer: Writer) -> None:
        while self._waiting:
            # An event is not worth a retry: the log has it too.
            with self._failures.catching(str(self._ref)):
                await writer.record_event(self._ref, self._uid, self._waiting.pop(0))
