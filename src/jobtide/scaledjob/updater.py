"""Carry out a plan's deletions and annotations in the background, so that creates never wait."""

from __future__ import annotations

import asyncio
import math
import random
from collections.abc import Callable

import structlog

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.controller.polls import Retry
from jobtide.runtime.clock import Clock
from jobtide.runtime.errors import BackendError
from jobtide.scaledjob.backend import Event, JobSet
from jobtide.scaledjob.planner.decision import Annotation, Deletion, Plan
from jobtide.scaledjob.planner.stuck import still_warranted

log = structlog.get_logger()

_MOST_IN_FLIGHT = 4
_WARNINGS = {
    "stuck": ("StuckJobsDeleted", "Jobs that never started"),
    "crashing": ("CrashLoopingJobsDeleted", "outdated Jobs whose workers kept crashing"),
    "lost": ("LostJobsDeleted", "Jobs whose pods were on a dead node"),
}

Chore = Deletion | Annotation


class Chores:
    __slots__ = ("_announce", "_clock", "_done", "_job_set", "_retry", "_task", "_wake", "error")

    def __init__(
        self,
        job_set: JobSet,
        clock: Clock,
        wake: Callable[[], None],
        announce: Callable[[Event], None],
    ) -> None:
        self._job_set = job_set
        self._clock = clock
        self._wake = wake
        self._announce = announce
        self._done: dict[str, object] = {}
        """The gist of each, by Job uid. Plans repeat a chore until the watch shows its effect."""
        self._task: asyncio.Task[None] | None = None
        self._retry = Retry()
        self.error = ""

    @property
    def due_at(self) -> float:
        return self._retry.at if self.error and not self._task else math.inf

    def start(self, scaled_job: ScaledJob, plan: Plan, current: Callable[[], bool]) -> None:
        """Chores stop when the plan is no longer `current`."""
        if self._task or not (plan.delete or plan.annotate or self._done or self.error):
            return
        asked: list[Chore] = [*plan.annotate, *plan.delete]
        done = self._done
        self._done = {c.job.uid: _gist(c) for c in asked if done.get(c.job.uid) == _gist(c)}
        chores = [chore for chore in asked if chore.job.uid not in self._done]
        if not chores:
            self.error = ""
            self._retry.reset()
        elif self._clock() >= self._retry.at:
            if self.error:
                # A few that always fail must not keep the rest from their turn.
                random.shuffle(chores)
            self._task = asyncio.create_task(self._run(scaled_job, chores, current))

    async def aclose(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])

    async def _run(
        self, scaled_job: ScaledJob, chores: list[Chore], current: Callable[[], bool]
    ) -> None:
        queue = iter(chores)
        deleted: list[Deletion] = []
        errors: list[str] = []

        async def work() -> None:
            for chore in queue:
                if not current():
                    return
                try:
                    if isinstance(chore, Annotation):
                        await self._job_set.annotate(chore.job, chore.values)
                    elif await self._delete(scaled_job, chore):
                        deleted.append(chore)
                except BackendError as error:
                    verb = "annotate" if isinstance(chore, Annotation) else "delete"
                    errors.append(f"cannot {verb} Job {chore.job.name}: {error}")
                    return
                self._done[chore.job.uid] = _gist(chore)

        outdated = sum(isinstance(c, Deletion) and c.reason == "rollout" for c in chores)
        if outdated and not self.error:
            message = f"jobTargetRef changed; ending {outdated} outdated Jobs"
            self._announce(Event("Normal", "ScaledJobRolloutCleanupStarted", message))
        try:
            async with asyncio.TaskGroup() as group:
                for _ in chores[:_MOST_IN_FLIGHT]:
                    group.create_task(work())
        finally:
            self._task = None
        error = min(errors, default="")
        if error and not self.error:
            log.warning("upkeep failed", scaledjob=str(scaled_job.ref), error=error)
            if outdated:
                self._announce(Event("Warning", "ScaledJobRolloutCleanupFailed", error))
        self.error = error
        if error:
            self._retry.failed(self._clock())
        else:
            self._retry.reset()
        self._tell(deleted)
        self._wake()

    async def _delete(self, scaled_job: ScaledJob, deletion: Deletion) -> bool:
        if deletion.needs_fresh_pods:
            pods = await self._job_set.fresh_pods(deletion.job)
            if not still_warranted(deletion, pods):
                return False
        foreground = deletion.reason == "rollout" and scaled_job.propagation == "foreground"
        return await self._job_set.delete(deletion.job, foreground=foreground)

    def _tell(self, deleted: list[Deletion]) -> None:
        if count := sum(deletion.reason == "rollout" for deletion in deleted):
            message = f"Deleted {count} outdated Jobs; their pods hold slots until they end"
            self._announce(Event("Normal", "ScaledJobRolloutCleanupCompleted", message))
        for reason, (name, which) in _WARNINGS.items():
            if jobs := [deletion.job.name for deletion in deleted if deletion.reason == reason]:
                message = f"Deleted {len(jobs)} {which}, such as {jobs[0]}"
                self._announce(Event("Warning", name, message))


def _gist(chore: Chore) -> object:
    """A backend declines to delete a Job that is not as it was seen, so a new view is a new try."""
    if isinstance(chore, Annotation):
        return chore.values
    if chore.needs_fresh_pods:
        return chore
    job = chore.job
    return chore.reason, job.generation, job.spared_by, job.suspended, job.started
