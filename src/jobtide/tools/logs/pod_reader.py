"""Decide which of a pod's runs to read and when, and say why there is nothing to read."""

from __future__ import annotations

import asyncio
import contextlib

from jobtide.kube.client import ApiClient, ApiError
from jobtide.runtime.redaction import printable
from jobtide.runtime.retry import Retry
from jobtide.scaledjob.planner.failed_run import how_it_ended
from jobtide.tools.logs.pod_log import PodLog
from jobtide.tools.logs.pods import Pod, Run
from jobtide.tools.logs.request import Request, Sink
from jobtide.tools.logs.workers import Workers

_POLL_S = 2
_SHORT_READS = 4
_LONGEST_REMARK = 300
_ON_ITS_WAY = ("Pending", "ContainerCreating", "PodInitializing")


class Shared:
    """What the readers of all pods have in common."""

    def __init__(self, api: ApiClient, namespace: str, request: Request, sink: Sink) -> None:
        self.api, self.namespace, self.request, self.sink = api, namespace, request, sink
        self.streams = asyncio.Semaphore(request.most_streams)
        self.short_reads = asyncio.Semaphore(_SHORT_READS)
        self.backlog = asyncio.Lock()
        """What was there at the start comes one pod after another."""
        self.failed_jobs: set[str] = set()
        """Their uids."""
        self._is_crowded = False

    def note_crowd(self) -> None:
        if not self._is_crowded:
            self._is_crowded = True
            self.sink.note(
                f"more pods run than --max-log-requests ({self.request.most_streams}),"
                f" so the others are read every {_POLL_S} s"
            )


class PodReader:
    """It goes by name, as the API does, so a StatefulSet's next pod has the same reader."""

    def __init__(self, shared: Shared, workers: Workers, pod: Pod, *, is_new: bool) -> None:
        self._shared, self._workers, self._pod = shared, workers, pod
        self._request, self._name = shared.request, pod.metadata.name
        self._log = PodLog(shared.api, shared.namespace, self._name, shared.request, shared.sink)
        self._is_new = is_new
        runs = [] if is_new else pod.runs(self._container)
        self._previous_since = runs[0].started_at if len(runs) > 1 else 0
        self._last = runs[0] if runs else None
        """The latest run that has been read from."""
        self._done: set[str] = set()
        self._streamed = ""
        """The run whose stream the node has ended."""
        self._backlog = set() if is_new else {run.id for run in self._due()}
        self._said: set[str] = set()
        self._changed = asyncio.Event()
        self.is_gone = False

    @property
    def has_something_to_tell(self) -> bool:
        return not self._request.failed or self._has_failed or bool(self._due())

    def update(self, pod: Pod | None = None, *, is_gone: bool = False) -> None:
        self._pod, self.is_gone = pod or self._pod, is_gone
        self._changed.set()

    async def show(self) -> bool:
        """What is there now. False if some of it could not be read. Raises ApiError."""
        try:
            await self._step()
        except ApiError as error:
            self._failed(error)
            return False
        return True

    async def follow(self) -> None:
        """Until the pod is gone. Raises ApiError."""
        retry = Retry()
        while not self.is_gone:
            self._changed.clear()
            replies = self._log.replies
            try:
                await self._step()
                retry.reset()
            except ApiError as error:
                # A stream that breaks is simply opened again.
                if self._log.replies == replies:
                    self._failed(error)
                else:
                    retry.reset()
                await retry.sleep(_POLL_S * 2)
                continue
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _POLL_S if self._due() else None)
        self._log.end()
        if any(run.id != self._streamed for run in self._due()):
            self._say("is gone, and its last lines may be missing")

    @property
    def _container(self) -> str:
        worker, containers = self._workers.container, self._pod.containers
        return self._request.container or (worker if worker in containers else containers[0])

    @property
    def _has_failed(self) -> bool:
        """A ScaledObject's pod that is scaled in often ends as Failed."""
        metadata = self._pod.metadata
        if metadata.deletion_timestamp and not self._workers.are_jobs:
            return False
        return (
            self._pod.status.phase == "Failed"
            or metadata.labels.job_uid in self._shared.failed_jobs
        )

    def _due(self) -> list[Run]:
        """The runs that are wanted and not read to their end, the earliest first."""
        pod = self._pod
        runs = pod.runs(self._container)
        if not self._request.failed:
            runs = runs[:1]
        elif runs or self._request.container:
            runs = [run for run in runs if self._is_failure(run) or self._has_failed]
        else:
            inits = (run for init in pod.spec.init_containers for run in pod.runs(init.name))
            runs = [run for run in inits if run.exit_code]
        return [run for run in reversed(runs) if run.id not in self._done]

    def _is_failure(self, run: Run) -> bool:
        is_stopped = self._pod.metadata.deletion_timestamp and not self._workers.are_jobs
        return run.restarted or bool(run.exit_code and not is_stopped)

    async def _step(self) -> None:
        shared = self._shared
        if not (due := self._due()) and not self._done:
            self._say_why_not()
        for run in due:
            if run.id in self._backlog:
                async with shared.backlog:
                    await self._read(run, tail=self._request.tail)
                self._backlog.remove(run.id)
                self._changed.set()
            elif run.exit_code is None and not shared.streams.locked():
                async with shared.streams:
                    await self._read(run, follow=True)
            else:
                if run.exit_code is None:
                    shared.note_crowd()
                async with shared.short_reads:
                    await self._read(run)

    async def _read(self, run: Run, *, follow: bool = False, tail: int = -1) -> None:
        runs, has_ended = self._pod.runs(run.container), run.exit_code is not None
        # A run that awaits its restart is the previous one both before and after it.
        previous = run.restarted or any(other.number > run.number for other in runs)
        may_have_moved_on = len(runs) > 1 or self._pod.may_restart(run.container)
        catches_up = may_have_moved_on and not previous and run.id not in self._backlog
        self._introduce(run, len(runs))
        try:
            remark = await self._log.read(
                run.container,
                previous=previous,
                follow=follow,
                tail=tail,
                previous_since=self._previous_since if catches_up else None,
            )
        except ApiError as error:
            if error.status not in (400, 404):
                raise
            remark = str(error)
        else:
            self._streamed = run.id if follow and not remark else self._streamed
        if has_ended or not self._request.follow:
            self._log.end()
            self._done = {run.id, *(self._done & {other.id for other in runs})}
        if remark and run.id != self._streamed:
            self._say(f"has no log to read: {printable(remark, _LONGEST_REMARK)}")

    def _introduce(self, run: Run, kept: int) -> None:
        last, self._last = self._last, run
        if self._request.failed:
            if run.exit_code is not None:
                after = f" after restart {run.number}" if run.number > 0 else ""
                how = f"ended with {how_it_ended(run.exit_code, run.reason)}{after}"
                self._say(f"has failed: container {run.container} {how}")
        elif not last or last.id != run.id:
            if (missed := run.number - (last.number if last else -1) - kept) > 0:
                self._say(f"restarted faster than it was read; runs that are missing: {missed}")
            if run.number:
                self._say(f"has restarted container {run.container} (restart {run.number})")

    def _say_why_not(self) -> None:
        pod, container = self._pod, self._container
        why = pod.why_not_started(container)
        if container not in pod.containers:
            self._say(f"has no container {container}")
        elif pod.is_over and self.has_something_to_tell:
            self._say(f"ended with no log of container {container} ({why})")
        elif not self._request.failed and not (self._is_new and why in _ON_ITS_WAY):
            self._say(f"has not started ({why})")

    def _failed(self, error: ApiError) -> None:
        if error.status == 403:
            raise error
        self._say(f"cannot be read{', trying again' * self._request.follow}: {error}")

    def _say(self, words: str) -> None:
        if words not in self._said:
            self._said.add(words)
            self._shared.sink.note(f"pod {self._name} {words}")
