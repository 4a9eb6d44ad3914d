"""Write status in the background when there is something new to say, and announce what changed."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable

import msgspec
import structlog

from jobtide.controller.polls import Retry
from jobtide.manifests.values import Manifest
from jobtide.runtime.errors import BackendError
from jobtide.scaledjob.backend import Event, JobSet
from jobtide.scaledjob.desired import Setting
from jobtide.scaledjob.report import Report
from jobtide.scaledjob.status import departs, events_between, status_of

log = structlog.get_logger()

_GAP_S = 0.5
# For what changes all the time on a busy queue: the backlog, and the count of Jobs created.
_SLOW_GAP_S = 10
_LONGEST_RETRY_S = 5


class Publisher:
    """Its task exists only while it has work."""

    def __init__(
        self,
        job_set: JobSet,
        setting: Setting,
        report: Callable[[], Report | None],
        announce: Callable[[Event], None],
        stored: Manifest,
    ) -> None:
        self._job_set = job_set
        self._clock, self._writers = setting.clock, setting.status_writers
        self._report, self._announce = report, announce
        # Bytes, because a fleet of decoded statuses is large.
        self._sent = msgspec.json.encode(stored)
        self._overwritten = False
        self._shown_meanwhile: list[Manifest] | None = None
        """The statuses that the backend has shown while a write awaits its answer."""
        self._written_at = self._counted_at = -math.inf
        self._created = 0
        self._task: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._again = False
        self._retry = Retry(1)
        self.put_off = False
        """There was no report to be had when one was last wanted."""

    def changed(self) -> None:
        """The report may differ from the last one."""
        self._again = True
        if not self._task:
            self._task = asyncio.create_task(self._run())

    def created(self, count: int) -> None:
        self._created += count
        self.changed()

    def stored(self, status: Manifest) -> None:
        """Take in the status as the backend shows it, which another writer may have changed."""
        if self._shown_meanwhile is not None:
            self._shown_meanwhile.append(status)
        self._overwritten = departs(status, msgspec.json.decode(self._sent))
        if self._overwritten:
            self.changed()

    async def aclose(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])
        if self._timer:
            self._timer.cancel()

    async def _run(self) -> None:
        try:
            while self._again:
                wait_s = max(self._written_at + _GAP_S, self._retry.at) - self._clock()
                await asyncio.sleep(min(wait_s, _LONGEST_RETRY_S))
                await self._publish()
        finally:
            self._task = None

    async def _publish(self) -> None:
        # The report is taken after the wait, so that a crowd of ScaledJobs writes nothing stale.
        async with self._writers.turn():
            self._again = False
            report, now = self._report(), self._clock()
            self.put_off = report is None
            if report is None:
                return
            later = await self._write_status(report, now)
        if self._created and now < self._counted_at + _SLOW_GAP_S:
            later = min(later, self._counted_at + _SLOW_GAP_S)
        elif self._created:
            self._announce(Event("Normal", "KEDAJobsCreated", f"Created {self._created} jobs"))
            self._created, self._counted_at = 0, now
        if self._timer:
            self._timer.cancel()
        if later < math.inf:
            self._timer = asyncio.get_running_loop().call_later(later - now, self.changed)

    async def _write_status(self, report: Report, now: float) -> float:
        """Returns when to come back."""
        before = msgspec.json.decode(self._sent)
        status = status_of(report, before, now)
        failed = self._retry.at > -math.inf
        # A write that failed may have been stored all the same.
        if status == before and not self._overwritten and not failed:
            return math.inf
        minor = status == before | {"backlog": status.get("backlog")} or status == before
        if minor and not failed and now < self._written_at + _SLOW_GAP_S:
            return self._written_at + _SLOW_GAP_S
        shown: list[Manifest] = []
        self._shown_meanwhile = shown
        try:
            await self._job_set.publish(status)
        except BackendError as error:
            if not failed:
                log.warning("cannot write status", scaledjob=str(report.ref), error=str(error))
            self._retry.failed(self._clock(), _LONGEST_RETRY_S)
            self._again = True
            return math.inf
        finally:
            self._shown_meanwhile = None
        self._retry.reset()
        self._sent, self._written_at = msgspec.json.encode(status), now
        # What was shown last may have been stored after this write.
        self._overwritten = bool(shown) and departs(shown[-1], status)
        for event in events_between(before, status):
            self._announce(event)
        return math.inf
