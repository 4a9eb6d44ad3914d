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
        self._latest: Event | None = None
        self._storing, self._summing = Background(), Background()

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

    async def aclose(self) -> None:
        await self._summing.aclose()
        await self._storing.aclose()

    def _log(self, event: Event) -> None:
        tell = log.warning if event.type == "Warning" else log.info
        tell(event.reason, **self._ref.log_fields, message=event.message)

    def _store_in_turn(self, event: Event) -> None:
        async def take_turns() -> None:
            while latest := self._latest:
                self._latest, self._count = None, 0
                self._store(latest)
                await asyncio.sleep(_SUM_GAP_S)

        self._latest = event
        self._summing.start(take_turns)

    def _store(self, event: Event) -> None:
        if writer := self._writer:
            self._waiting = [*self._waiting, event][-_MOST_WAITING:]
            self._storing.start(lambda: self._store_all(writer))

    async def _store_all(self, writer: Writer) -> None:
        while self._waiting:
            # An event is not worth a retry: the log has it too.
            with self._failures.catching(str(self._ref)):
                await writer.record_event(self._ref, self._uid, self._waiting.pop(0))
