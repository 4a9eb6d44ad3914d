"""Change and delete the Jobs that a plan names, in the background, so that creates never wait."""

from __future__ import annotations

import asyncio
import contextlib
import math
import random
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Literal

import structlog

from jobtide.api.ref import Ref
from jobtide.api.status import Event
from jobtide.controller.events import EventRecorder
from jobtide.runtime.failures import BackendError
from jobtide.runtime.retry import Retry
from jobtide.runtime.tasks import Background, Cancellation, run_all
from jobtide.scaledjob.backend import JobSet
from jobtide.scaledjob.planner.decision import Annotation, Deletion, Plan
from jobtide.scaledjob.planner.idle import checkpoint_of
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.stuck import still_warranted
from jobtide.triggers.trigger_set import TriggerSet

log = structlog.get_logger()

_MOST_IN_FLIGHT = 4
# A deletion that a slow API server holds up for longer waits for another read of the triggers.
_FRESH_FOR_S = 2
_EVENTS: Mapping[str, tuple[Literal["Normal", "Warning"], str, str]] = {
    "stuck": ("Warning", "StuckJobsDeleted", "Jobs that never started"),
    "crashing": ("Warning", "CrashLoopingJobsDeleted", "outdated Jobs whose workers kept crashing"),
    "canary": ("Warning", "FailedCanariesDeleted", "failed canaries that would have tried again"),
    "lost": ("Warning", "LostJobsDeleted", "Jobs whose pods were on a dead node"),
    "idle": ("Normal", "IdleJobsReplaced", "outdated Jobs that had taken no work"),
    "surplus": ("Normal", "JobsWithdrawn", "Jobs that had no node and were no longer needed"),
}
_NONE_DELETED: Mapping[str, int] = {}

Update = Deletion | Annotation


class JobUpdater:
    __slots__ = (
        "_done",
        "_events",
        "_job_set",
        "_ref",
        "_retry",
        "_triggers",
        "_wake",
        "_work",
        "deleted",
        "error",
    )

    def __init__(
        self,
        ref: Ref,
        job_set: JobSet,
        events: EventRecorder,
        wake: Callable[[], None],
        triggers: TriggerSet,
    ) -> None:
        self._triggers = triggers
        self._ref, self._job_set, self._events, self._wake = ref, job_set, events, wake
        self._done: dict[str, object] = {}
        """The gist of each, by Job uid. Plans repeat an update until the watch shows its effect."""
        self._work = Background()
        self._retry = Retry()
        self.error = ""
        self.deleted = _NONE_DELETED
        """How many Jobs it has deleted, by `Deletion.reason`."""

    @property
    def due_at(self) -> float:
        return self._retry.at if self.error and not self._work.running else math.inf

    def start(self, plan: Plan, cancellation: Cancellation) -> None:
        asked: list[Update] = [*plan.annotate, *plan.delete]
        if not (asked or self._done or self.error) or self._work.running:
            return
        done = self._done
        self._done = {u.job.uid: _gist(u) for u in asked if done.get(u.job.uid) == _gist(u)}
        updates = [update for update in asked if update.job.uid not in self._done]
        if not updates:
            self.error = ""
            self._retry.reset()
        elif self._retry.due:
            if self.error:
                # A few that always fail must not keep the rest from their turn.
                random.shuffle(updates)
            self._work.start(lambda: self._run(updates, cancellation))

    async def aclose(self) -> None:
        await self._work.aclose()

    async def _run(self, updates: list[Update], cancellation: Cancellation) -> None:
        queue = iter(updates)
        deleted: list[Deletion] = []
        errors: list[str] = []

        async def work() -> None:
            for update in queue:
                if cancellation.requested:
                    return
                try:
                    if isinstance(update, Annotation):
                        await self._job_set.annotate(update.job, update.values)
                    elif await self._delete(update, cancellation):
                        deleted.append(update)
                except BackendError as error:
                    verb = "annotate" if isinstance(update, Annotation) else "delete"
                    errors.append(f"cannot {verb} Job {update.job.name}: {error}")
                    return
                self._done[update.job.uid] = _gist(update)

        outdated = sum(isinstance(u, Deletion) and u.reason == "rollout" for u in updates)
        if outdated and not self.error:
            message = f"jobTargetRef changed; ending {outdated} outdated Jobs"
            self._events.record(Event("Normal", "ScaledJobRolloutCleanupStarted", message))
        await run_all(*(work() for _ in updates[:_MOST_IN_FLIGHT]))
        error = min(errors, default="")
        if error and not self.error:
            log.warning("cannot update Jobs", scaledjob=str(self._ref), error=error)
            if outdated:
                self._events.record(Event("Warning", "ScaledJobRolloutCleanupFailed", error))
        self.error = error
        if error:
            self._retry.failed()
        else:
            self._retry.reset()
        self._record(deleted)
        self._wake()

    async def _delete(self, deletion: Deletion, cancellation: Cancellation) -> bool:
        if deletion.reason == "idle":
            return await self._delete_if_idle(deletion.job, cancellation)
        if deletion.needs_fresh_pods:
            pods = await self._job_set.fresh_pods(deletion.job)
            if not still_warranted(deletion, pods):
                return False
        return await self._job_set.delete(deletion.job, foreground=deletion.foreground)

    async def _delete_if_idle(self, job: Job, cancellation: Cancellation) -> bool:
        """The triggers are read for each Job, since a spare can take work at any moment."""
        fresh = await self._triggers.peek()
        if checkpoint_of(fresh) == job.checkpoint and not cancellation.requested:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FRESH_FOR_S):
                    return await self._job_set.delete(job)
        return False

    def _record(self, deleted: list[Deletion]) -> None:
        if deleted:
            self.deleted = Counter(self.deleted) + Counter(each.reason for each in deleted)
        if count := sum(deletion.reason == "rollout" for deletion in deleted):
            message = f"Deleted {count} outdated Jobs; their pods hold slots until they end"
            self._events.record(Event("Normal", "ScaledJobRolloutCleanupCompleted", message))
        for reason, (kind, name, which) in _EVENTS.items():
            if jobs := [deletion.job.name for deletion in deleted if deletion.reason == reason]:
                message = f"Deleted {len(jobs)} {which}, such as {jobs[0]}"
                self._events.record(Event(kind, name, message))


def _gist(update: Update) -> object:
    """A backend declines to delete a Job that is not as it was seen, so a new view is a new try."""
    if isinstance(update, Annotation):
        return update.values
    if update.needs_fresh_pods or update.reason == "idle":
        return update
    job = update.job
    return update.reason, job.generation, job.spared_by, job.suspended, job.started
