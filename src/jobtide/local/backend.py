"""The `Backend` whose Jobs are processes."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import structlog

from jobtide.engine.backend import BackendError, Event, Refused, Verdict, worker_named_by
from jobtide.engine.names import JobNames
from jobtide.local.job_folder import OUTPUT, JobFolder
from jobtide.local.launch import ignored_fields, launch_of
from jobtide.local.tail import Tail
from jobtide.planner.snapshot import Job, Pod
from jobtide.spec.cluster import Cluster
from jobtide.spec.model import Manifest
from jobtide.spec.parse import ref_of
from jobtide.spec.problems import Problem, SpecError

log = structlog.get_logger()

Output = Callable[[str, str], None]
"""Takes a Job's name and one line that its workers wrote."""

_POLL_S = 0.1


class LocalBackend:
    """A ScaledJob's Jobs are in the folder under `root` that is named by its uid."""

    def __init__(self, root: Path, cluster: Cluster, output: Output) -> None:
        self._root, self._cluster, self._output = root, cluster, output
        self.followed: dict[str, LocalJobs] = {}
        """By the ScaledJob's uid."""

    def follow(self, scaled_job: Manifest, changed: Callable[[], None]) -> LocalJobs:
        uid = scaled_job["metadata"]["uid"]
        jobs = LocalJobs(self._root / uid, scaled_job, self._cluster, self._output, changed)
        self.followed[uid] = jobs
        return jobs


class LocalJobs:
    def __init__(
        self,
        path: Path,
        scaled_job: Manifest,
        cluster: Cluster,
        output: Output,
        changed: Callable[[], None],
    ) -> None:
        self._worker_name = worker_named_by(scaled_job)
        self.failures = 0
        self.last_end_at = 0.0
        """When a Job was last seen to give up its slot."""
        self._path, self._cluster, self._output, self._changed = path, cluster, output, changed
        self._ref = ref_of(scaled_job)
        self._names = JobNames(self._ref.name, path.name)
        self._folders: dict[str, JobFolder] = {}
        self._tails: dict[str, Tail] = {}
        """One for each Job whose end is still to be told."""
        self._jobs: tuple[Job, ...] | None = None
        self._task = asyncio.create_task(self._follow())

    def jobs(self) -> tuple[Job, ...] | None:
        return self._jobs

    def set_worker(self, name: str) -> None:
        self._worker_name = name

    def unused_names(self) -> Iterator[str]:
        return self._names.unused()

    async def check(self, job: Manifest, *, strict: bool) -> Verdict:
        """An unknown field is one more that is ignored."""
        try:
            await launch_of(job, self._worker_name, self._cluster)
        except SpecError as error:
            return Verdict(errors=error.problems)
        if ignored := ", ".join(ignored_fields(job, self._worker_name)):
            message = f"ignored on this machine: {ignored}"
            return Verdict(warnings=(Problem("spec.jobTargetRef", message),))
        return Verdict()

    async def check_pod(self, job: Manifest) -> Verdict:
        return await self.check(job, strict=False)

    async def create(self, job: Manifest) -> bool:
        path = self._path / job["metadata"]["name"]
        try:
            launch = await launch_of(job, self._worker_name, self._cluster)
        except SpecError as error:
            raise Refused(str(error)) from None
        with _as_backend_error():
            fresh = not path.exists()
            if fresh:
                self._add(JobFolder.start(path, job, launch), fresh=True)
            elif path.name not in self._folders:
                self._add(JobFolder(path), fresh=False)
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

    async def publish(self, status: Manifest) -> None:
        """A file has no status; the runner reads the engine's reports."""

    async def record(self, event: Event) -> None:
        """The engine logs each event, and there is no other place for them."""

    def close(self) -> None:
        self._task.cancel()

    def _find(self, job: Job) -> JobFolder | None:
        folder = self._folders.get(job.name)
        return folder if folder and folder.job.uid == job.uid else None

    def _add(self, folder: JobFolder, *, fresh: bool) -> None:
        name = folder.path.name
        if fresh or not folder.over:
            self._tails[name] = Tail(folder.path / OUTPUT, from_end=not fresh)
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
            await asyncio.sleep(_POLL_S)

    def _list(self) -> None:
        for path in sorted(self._path.iterdir()):
            if path.is_dir() and not path.name.startswith("."):
                self._add(JobFolder(path), fresh=False)
        self._names.listed(self._folders)
        for folder in list(self._folders.values()):
            self._settle(folder)
        if count := len(self._tails):
            log.info("found Jobs still running", scaledjob=str(self._ref), count=count)

    def _settle(self, folder: JobFolder) -> None:
        """Pass on a Job's output, tell of its end, and clear it away if it was deleted."""
        job = folder.job
        if tail := self._tails.get(job.name):
            for line in tail.lines(to_end=folder.over):
                self._output(job.name, line)
        if folder.over and tail:
            del self._tails[job.name]
            self.last_end_at = time.time()
            self.failures += job.outcome == "failed"
            tell = log.warning if job.outcome == "failed" else log.info
            why = {"why": folder.reason} if folder.reason else {}
            tell(f"Job {job.outcome or 'ended'}", scaledjob=str(self._ref), job=job.name, **why)
        if folder.over and job.deleted:
            folder.remove()
            del self._folders[job.name]

    def _show(self) -> None:
        jobs = tuple(folder.job for folder in self._folders.values())
        if jobs != self._jobs:
            self._jobs = jobs
            self._changed()


@contextlib.contextmanager
def _as_backend_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BackendError(str(error)) from None
