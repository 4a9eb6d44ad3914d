"""The output of the Jobs in a state folder. No runner need be going."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from jobtide.scaledjob.local.job_folder import JobFolder
from jobtide.scaledjob.local.state import as_state_error
from jobtide.scaledjob.local.supervisor import OUTPUT
from jobtide.scaledjob.local.tail import go_to_last_lines, next_lines
from jobtide.tools.local.folders import Stored, job_paths
from jobtide.tools.local.inquiry import inquire
from jobtide.tools.logs.request import Request, Sink

# With no history kept, the folder of the shortest Job lasts little longer than this.
_POLL_S = 0.05
_POLLS_FOR_EACH_INQUIRY = 20


async def show_logs(name: str, found: Sequence[Stored], request: Request, sink: Sink) -> None:
    """Raises StateError."""
    jobs = _Jobs([each.path for each in found], request, sink)
    with as_state_error(found[0].path), contextlib.closing(jobs):
        has_runner = await _has_runner(found, name, sink, before=True)
        jobs.pass_on(request.tail)
        if not jobs.shown:
            nothing = f"no Job of {name} has failed" if request.failed else f"{name} has no Jobs"
            sink.note(nothing + "; waiting" * request.follow)
        while request.follow:
            for _ in range(_POLLS_FOR_EACH_INQUIRY):
                await asyncio.sleep(_POLL_S)
                jobs.pass_on()
            has_runner = await _has_runner(found, name, sink, before=has_runner)


async def _has_runner(found: Sequence[Stored], name: str, sink: Sink, *, before: bool) -> bool:
    now = any([(await inquire(each.path)).has_runner for each in found])
    if before and not now:
        sink.note(f"no runner is going for {name}, so no new Job starts")
    return now


class _Output:
    """The file stays open, so that none of it is lost when a runner removes the Job."""

    def __init__(self, path: Path, tail: int) -> None:
        self.folder = JobFolder(path, passive=True)
        self.file = (path / OUTPUT).open("rb")
        if tail >= 0:
            go_to_last_lines(self.file, tail)


class _Jobs:
    def __init__(self, folders: Sequence[Path], request: Request, sink: Sink) -> None:
        self._folders, self._request, self._sink = folders, request, sink
        self._listed: set[Path] = set()
        self._open: dict[Path, _Output] = {}
        self.shown = False

    def pass_on(self, tail: int = -1) -> None:
        """`tail` is for the Jobs that this call finds."""
        before, paths = self._listed, [path for each in self._folders for path in job_paths(each)]
        self._listed = set(paths)
        for path in dict.fromkeys([*self._open, *paths]):
            if path not in before and path not in self._open:
                try:
                    self._open[path] = _Output(path, tail)
                except FileNotFoundError:
                    self._sink.note(f"Job {path.name} is gone, and its output with it")
            if path in self._open and self._pass_on(self._open[path]):
                self._open.pop(path).file.close()

    def close(self) -> None:
        for output in self._open.values():
            output.file.close()

    def _pass_on(self, output: _Output) -> bool:
        """True when nothing more is to come."""
        folder = output.folder
        folder.refresh()
        job, finished = folder.job, folder.over or not self._request.follow
        # A folder that has just been removed reads as a Job that lost its supervisor.
        has_failed = job.failed_run or (job.outcome == "failed" and folder.path.exists())
        if has_failed or not self._request.failed:
            # No further than this, or a worker that outruns the reader would be the only one shown.
            self.shown, size = True, os.fstat(output.file.fileno()).st_size
            while lines := next_lines(output.file, finished=finished)[0]:
                self._sink.lines(job.name, lines)
                if output.file.tell() >= size:
                    break
            if self._request.failed and folder.over and folder.reason:
                self._sink.note(f"Job {job.name} has failed: {folder.reason}")
        return finished
