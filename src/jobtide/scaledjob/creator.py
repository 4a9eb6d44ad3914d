"""Create Jobs, and keep counting those whose fate is unknown."""

from __future__ import annotations

import asyncio
import itertools
import math
from collections.abc import Iterator

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import Clock, monotonic
from jobtide.runtime.failures import BackendError, FailureLog, Refused
from jobtide.runtime.limits import BatchLimiter
from jobtide.runtime.retry import Retry
from jobtide.runtime.tasks import Cancellation
from jobtide.scaledjob.backend import JobSet
from jobtide.scaledjob.names import names_in_window
from jobtide.scaledjob.planner.decision import Creates, Limit
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.window_count import window_of
from jobtide.scaledjob.template import expected, render

# A long batch ends when a poll is due, so that it never works long from an old count. Ending it
# sooner than this would waste the round trips in which the next one widens.
_SHORTEST_BATCH_S = 10


class JobCreator:
    __slots__ = (
        *("_batches", "_clock", "_failures", "_job_set", "_last_failure", "_retry", "_reusable"),
        *("_unconfirmed", "created", "limit", "refusals"),
    )

    def __init__(self, job_set: JobSet, clock: Clock, batches: BatchLimiter) -> None:
        self._job_set = job_set
        self._clock = clock
        self._batches = batches
        self._unconfirmed: dict[str, Job] = {}
        self._reusable: list[str] = []
        """Names whose retry was refused. The first request may yet land, so they are used first."""
        self._retry = Retry()
        self._failures = FailureLog("cannot confirm a new Job", "scaledjob")
        self._last_failure: Limit | None = None
        self.limit: Limit | None = None
        """Why Jobs that are wanted now have not been stored."""
        self.refusals = 0
        self.created: tuple[str, ...] = ()
        """The windows' Jobs that are known to have been stored since `create` was last called."""

    @property
    def due_at(self) -> float:
        """When an attempt that fell short may be repeated."""
        return self._retry.at if self.limit else math.inf

    @property
    def unsettled(self) -> bool:
        return bool(self._unconfirmed)

    def unconfirmed(self) -> tuple[Job, ...]:
        return tuple(self._unconfirmed.values())

    def with_unconfirmed(self, jobs: tuple[Job, ...]) -> tuple[Job, ...]:
        if not self._unconfirmed and not self._reusable:
            return jobs
        shown = {job.name for job in jobs}
        self.created += tuple(filter(window_of, shown & self._unconfirmed.keys()))
        self._reusable = [name for name in self._reusable if name not in shown]
        self._unconfirmed = {n: job for n, job in self._unconfirmed.items() if n not in shown}
        if not self._unconfirmed and self.limit and self.limit.reason == "CreateUnconfirmed":
            self.limit = None
            self._retry.reset()
        return (*jobs, *self._unconfirmed.values())

    def reset_backoff(self) -> None:
        """Try again at once, as after an edit."""
        self._retry.reset()

    async def create(
        self,
        scaled_job: ScaledJob,
        triggers: Creates,
        names: Iterator[str],
        cancellation: Cancellation,
    ) -> int:
        """Settle the unconfirmed, then make a Job for each trigger. Returns how many were stored.

        `names` must be as of the snapshot that the plan was made from. Sending stops at the first
        failure, when the plan is called off, or when it is time for a new one.
        """
        self.created = ()
        if not triggers and not self._unconfirmed:
            self.limit = None
            return 0
        if not self._retry.due:
            self.limit = self._last_failure
            return 0
        first = tuple(self._reusable)
        if triggers.window:
            first, names = (), names_in_window(scaled_job.ref.name, scaled_job.uid, triggers.window)
        taken = {*self._unconfirmed, *first}
        fresh = itertools.chain(first, (n for n in names if n not in taken))
        usual = triggers.proven or scaled_job
        again = [
            (scaled_job if job.revision == scaled_job.revision else usual, job.trigger, job.name)
            for job in self._unconfirmed.values()
        ]
        sources = itertools.chain([scaled_job] * triggers.canary, itertools.repeat(usual))
        queue = itertools.chain(again, zip(sources, triggers, fresh, strict=False))
        ends_at = monotonic() + max(scaled_job.scaling.polling_interval_s, _SHORTEST_BATCH_S)
        self.limit = None
        stored, senders, total = 0, 1, len(again) + len(triggers)

        async def send(group: asyncio.TaskGroup) -> None:
            nonlocal stored, senders
            for source, trigger, name in queue:
                if self.limit or cancellation.requested or monotonic() > ends_at:
                    return
                canary = source is not usual
                job = render(source, name, trigger, triggers.checkpoint, canary=canary)
                created = await self._send(source, job)
                stored += created
                if senders > self._batches.width:
                    senders -= 1
                    return
                # One more for each success doubles the batch with every round trip.
                if not self.limit and senders < min(self._batches.width, total - 1):
                    senders += 1
                    group.create_task(send(group))
                # A backend that never has to wait would keep every other loop from its turn.
                await asyncio.sleep(0)

        with self._batches.one_more():
            async with asyncio.TaskGroup() as group:
                await send(group)
        # An emptied dict would keep its table.
        self._unconfirmed = dict(self._unconfirmed)
        if stored or not self.limit:
            self._retry.reset()
        if self.limit:
            self._last_failure = self.limit
            self._retry.failed(15 if self.limit.reason == "CreateRefused" else 5)
        return stored

    async def _send(self, scaled_job: ScaledJob, job: Manifest) -> bool:
        name = job["metadata"]["name"]
        retried = name in self._unconfirmed or name in self._reusable
        if name in self._reusable:
            self._reusable.remove(name)
        # Recorded first: whatever ends this call early, the Job may have been stored.
        self._unconfirmed.setdefault(name, expected(job, self._clock()))
        try:
            stored = await self._job_set.create(job)
            if window_of(name):
                self.created += (name,)
        except Refused as refusal:
            stored = False
            self.refusals += 1
            if retried:
                self._reusable.append(name)
            self.limit = Limit("CreateRefused", f"the server refuses new Jobs: {refusal}")
        except BackendError as error:
            self._failures.failed(str(scaled_job.ref), error)
            self.limit = self.limit or Limit(
                "CreateUnconfirmed", f"a Job may or may not have been stored, and counts: {error}"
            )
            return False
        self._failures.worked(str(scaled_job.ref))
        self._unconfirmed.pop(name, None)
        return stored
