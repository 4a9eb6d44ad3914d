"""Log one ScaledJob's events at once, and store them in the background, in order."""

from __future__ import annotations

import asyncio

import structlog

from jobtide.api.ref import Ref
from jobtide.runtime.errors import BackendError
from jobtide.runtime.failures import FailureLog
from jobtide.scaledjob.backend import Event, JobSet

log = structlog.get_logger()

_MOST_WAITING = 20


class Announcer:
    """Its task exists only while it has work."""

    __slots__ = ("_failures", "_job_set", "_ref", "_task", "_waiting")

    def __init__(self, ref: Ref, job_set: JobSet) -> None:
        self._ref, self._job_set = ref, job_set
        self._failures = FailureLog("cannot record events", "scaledjob")
        self._waiting: list[Event] = []
        self._task: asyncio.Task[None] | None = None

    def announce(self, event: Event) -> None:
        if event.reason != "KEDAJobsCreated":
            tell = log.warning if event.type == "Warning" else log.info
            tell(event.reason, scaledjob=str(self._ref), message=event.message)
        self._waiting = [*self._waiting, event][-_MOST_WAITING:]
        if not self._task:
            self._task = asyncio.create_task(self._run())

    async def aclose(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])

    async def _run(self) -> None:
        try:
            while self._waiting:
                try:
                    await self._job_set.record(self._waiting.pop(0))
                    self._failures.worked(str(self._ref))
                except BackendError as error:
                    # An event is not worth a retry: the log has it too.
                    self._failures.failed(str(self._ref), error)
        finally:
            self._task = None
