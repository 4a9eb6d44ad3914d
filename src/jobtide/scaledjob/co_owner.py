"""Become a second owner of a `keda.sh` namesake's Jobs, so that pruning it spares them."""

from __future__ import annotations

from collections.abc import Callable

from jobtide.api.ref import Ref
from jobtide.runtime.failures import FailureLog
from jobtide.runtime.retry import Retry
from jobtide.runtime.tasks import Background
from jobtide.scaledjob.backend import JobSet
from jobtide.scaledjob.planner.jobs import Job

_LONGEST_RETRY_S = 5


class CoOwner(Background):
    __slots__ = ("_done", "_job_set", "_ref", "_wake")

    def __init__(self, ref: Ref, job_set: JobSet, wake: Callable[[], None]) -> None:
        super().__init__()
        self._ref, self._job_set, self._wake = ref, job_set, wake
        self._done: tuple[str, ...] = ()
        """The uids of the Jobs whose new owner the watch has yet to show."""

    def pending(self) -> list[Job]:
        jobs = [job for job in self._job_set.jobs() or () if job.needs_owner]
        if not (jobs or self._done):
            return jobs
        done = set(self._done)
        self._done = tuple([job.uid for job in jobs if job.uid in done])
        return [job for job in jobs if job.uid not in done]

    async def run(self) -> None:
        retry, failures = Retry(), FailureLog("cannot become an owner of Jobs", "scaledjob")
        while jobs := self.pending():
            with failures.catching(str(self._ref)):
                await self._job_set.co_own(jobs)
                self._done += tuple([job.uid for job in jobs])
                continue
            await retry.sleep(_LONGEST_RETRY_S)
        self._wake()
