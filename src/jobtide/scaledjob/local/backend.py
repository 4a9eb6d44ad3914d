"""The `Backend` whose Jobs are processes."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import structlog

from jobtide.api.cluster import Cluster
from jobtide.api.ref import ref_of
from jobtide.manifests.problems import Problem, SpecError
from jobtide.manifests.values import Manifest
from jobtide.runtime.failures import BackendError, Refused
from jobtide.runtime.tasks import Background
from jobtide.scaledjob.backend import Verdict, worker_named_by
from jobtide.scaledjob.local import record_file
from jobtide.scaledjob.local.job_folder import JobFolder
from jobtide.scaledjob.local.launch import ignored_fields, launch_of
from jobtide.scaledjob.local.supervisor import OUTPUT
from jobtide.scaledjob.local.tail import Tail
from jobtide.scaledjob.names import JobNames
from jobtide.scaledjob.planner.jobs import Job, Pod

log = structlog.get_logger()

Output = Callable[[str, list[str]], None]
"""Takes a Job's name and some lines that its workers wrote. It must not wait."""

_POLL_S = 0.1
_HURRIED_POLL_S = 0.001
# Ended Jobs whose output may wait for a slow reader. Each keeps its folder meanwhile.
_MOST_WAITING = 100


class LocalBackend:
    """A ScaledJob's Jobs are in the folder under `root` that is named by its uid."""

    def __init__(
        self,
        root: Path,
        cluster: Cluster,
        output: Output,
        output_is_behind: Callable[[], bool] = lambda: False,
    ) -> None:
        self._root, self._cluster = root, cluster
        self._output, self._output_is_behind = output, output_is_behind
        self.followed: dict[str, LocalJobs] = {}
        """By the ScaledJob's uid."""

    def follow(self, scaled_job: Manifest, changed: Callable[[], None]) -> LocalJobs:
        uid = scaled_job["metadata"]["uid"]
        jobs = LocalJobs(
            self._root / uid,
            scaled_job,
            self._cluster,
            self._output,
            self._output_is_behind,
            changed,
        )
        self.followed[uid] = jobs
        return jobs


class LocalJobs:
    def __init__(
        self,
        path: Path,
        scaled_job: Manifest,
        cluster: Cluster,
        output: Output,
        output_is_behind: Callable[[], bool],
        changed: Callable[[], None],
    ) -> None:
        self._worker_name = worker_named_by(scaled_job)
        self.failures = 0
        self.last_end_at = 0.0
        """When a Job was last seen to give up its slot."""
        self._path, self._cluster, self._output, self._changed = path, cluster, output, changed
        self._output_is_behind = output_is_behind
        self._ref = ref_of(scaled_job)
        self._names = JobNames(self._ref.name, path.name)
        self._folders: dict[str, JobFolder] = {}
        self._tails: dict[str, Tail] = {}
        """One for each Job that runs, or whose output is still to be passed on."""
        self._running: set[str] = set()
        """The Jobs whose end is still to be told."""
        self._jobs: tuple[Job, ...] | None = None
        self._following = Background()
        self._following.start(self._follow)

    @property
    def has_output(self) -> bool:
        """Whether a Job that has ended wrote more than has been passed on."""
        return len(self._tails) > len(self._running)

    def jobs(self) -> tuple[Job, ...] | None:
        return self._jobs

    def set_worker(self, name: str) -> None:
        self._worker_name = name

    def unused_names(self) -> Iterator[str]:
        return self._names.unused()

    async def dry_run(self, job: Manifest, *, strict: bool) -> Verdict:
        """An unknown field is one more that is ignored."""
        try:
            await launch_of(job, self._worker_name, self._cluster)
        except SpecError as error:
            return Verdict(errors=error.problems)
        if ignored := ", ".join(ignored_fields(job, self._worker_name)):
            message = f"ignored on this machine: {ignored}"
            return Verdict(warnings=(Problem("spec.jobTargetRef", message),))
        return Verdict()

    async def dry_run_pod(self, job: Manifest) -> Verdict:
        return await self.dry_run(job, strict=False)

    async def create(self, job: Manifest) -> bool:
        path = self._path / job["metadata"]["name"]
        try:
            launch = await launch_of(job, self._worker_name, self._cluster)
        except SpecError as error:
            raise Refused(str(error)) from None
        with _as_backend_error():
            fresh = not path.exists()
            if fresh:
                try:
                    JobFolder.start(path, job, launch)
                except OSError as error:
                    raise Refused(f"{self._path}: {error.strerror}") from None
            if fresh or path.name not in self._folders:
                self._add(JobFolder(path), fresh=fresh)
        self._show()
        return fresh

    async def delete(self, job: Job, *, foreground: bool = False) -> bool:
        """Either way the Job is shown until its workers have ended."""
        if folder := self._find(job):
            with _as_backend_error():
                folder.delete()
                self._settle(folder)
            self._show()
        return folder is not None

    async def fresh_pods(self, job: Job) -> tuple[Pod, ...]:
        if folder := self._find(job):
            with _as_backend_error():
                folder.refresh()
        return folder.job.pods if folder else ()

    async def annotate(self, job: Job, values: Mapping[str, str | None]) -> None:
        if folder := self._find(job):
            with _as_backend_error():
                folder.annotate(values)
            self._show()

    async def co_own(self, jobs: Sequence[Job]) -> None:
        """Both API groups share one folder here, so no Job needs a second owner."""

    async def load_record(self) -> bytes | None:
        with _as_backend_error():
            return record_file.load_record(self._path)

    async def save_record(self, data: bytes) -> None:
        with _as_backend_error():
            await asyncio.to_thread(record_file.save_record, self._path, data)

    async def aclose(self) -> None:
        await self._following.aclose()

    def _find(self, job: Job) -> JobFolder | None:
        folder = self._folders.get(job.name)
        return folder if folder and folder.job.uid == job.uid else None

    def _add(self, folder: JobFolder, *, fresh: bool) -> None:
        name = folder.path.name
        if fresh or not folder.over:
            self._tails[name] = Tail(folder.path / OUTPUT, from_end=not fresh)
            self._running.add(name)
        self._folders[name] = folder
        self._names.seen(name)

    async def _follow(self) -> None:
        told = ""
        while True:
            try:
                if self._jobs is None:
                    self._list()
                for folder in [f for name, f in self._folders.items() if name in self._tails]:
                    folder.refresh()
                    self._settle(folder)
                self._show()
                told = ""
            except OSError as error:
                if told != (told := str(error)):
                    log.warning("cannot follow the Jobs", scaledjob=str(self._ref), error=told)
            hurry = self.has_output and not told and not self._output_waits()
            await asyncio.sleep(_HURRIED_POLL_S if hurry else _POLL_S)

    def _list(self) -> None:
        for path in sorted(self._path.iterdir()):
            if path.is_dir() and not path.name.startswith("."):
                self._add(JobFolder(path), fresh=False)
        self._names.listed(self._folders)
        for folder in list(self._folders.values()):
            self._settle(folder)
        if count := len(self._running):
            log.info("found Jobs still running", scaledjob=str(self._ref), count=count)

    def _settle(self, folder: JobFolder) -> None:
        """Pass on a Job's output, tell of its end, and clear it away if it was deleted."""
        job = folder.job
        if (tail := self._tails.get(job.name)) and not self._output_waits():
            if lines := tail.lines(finished=folder.over):
                self._output(job.name, lines)
            if folder.over and tail.at_end:
                del self._tails[job.name]
        if folder.over and job.name in self._running:
            self._running.remove(job.name)
            self.last_end_at = time.time()
            self.failures += job.outcome == "failed"
            tell = log.warning if job.outcome == "failed" else log.info
            why = {"why": folder.reason} if folder.reason else {}
            tell(f"Job {job.outcome or 'ended'}", scaledjob=str(self._ref), job=job.name, **why)
            if lost := folder.lost_bytes:
                log.warning("some output could not be stored", job=job.name, bytes=lost)
        if folder.over and job.deleted and job.name not in self._tails:
            folder.remove()
            del self._folders[job.name]

    def _output_waits(self) -> bool:
        return self._output_is_behind() and len(self._tails) - len(self._running) <= _MOST_WAITING

    def _show(self) -> None:
        jobs = tuple(f.job for f in self._folders.values() if not (f.over and f.job.deleted))
        if jobs != self._jobs:
            self._jobs = jobs
            self._changed()


@contextlib.contextmanager
def _as_backend_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BackendError(str(error)) from None
