"""The output of the Jobs in a state folder. No runner need be going."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from jobtide.scaledjob.local.job_folder import JobFolder
from jobtide.scaledjob.local.state import as_state_error
from jobtide.scaledjob.local.supervisor import OUTPUT
from jobtide.scaledjob.local.tail import go_to_last_lines, next_lines
from jobtide.tools.local.folders import Stored, job_folders, job_paths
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


class _Jobs:
    def __init__(self, folders: Sequence[Path], request: Request, sink: Sink) -> None:
        self._folders, self._request, self._sink = folders, request, sink
        self._listed: set[Path] = set()
        self._open: dict[JobFolder, BinaryIO] = {}
        """Each file stays open, so that none of it is lost when a runner removes the Job."""
        self.shown = False

    def pass_on(self, tail: int = -1) -> None:
        """`tail` is for the Jobs that this call finds."""
        for folder, file in list(self._open.items()):
            self._pass_on(folder, file)
        before = self._listed
        self._listed = {path for each in self._folders for path in job_paths(each)}
        for folder in job_folders(self._listed - before):
            try:
                self._open[folder] = file = (folder.path / OUTPUT).open("rb")
            except FileNotFoundError:
                self._sink.note(f"Job {folder.job.name} is gone, and its output with it")
                continue
            if tail >= 0:
                go_to_last_lines(file, tail)
            self._pass_on(folder, file)

    def close(self) -> None:
        for file in self._open.values():
            file.close()

    def _pass_on(self, folder: JobFolder, file: BinaryIO) -> None:
        folder.refresh()
        job, finished = folder.job, folder.over or not self._request.follow
        # A folder that has just been removed reads as a Job that lost its supervisor.
        has_failed = job.failed_run or (job.outcome == "failed" and folder.path.exists())
        if has_failed or not self._request.failed:
            # No further than this, or a worker that outruns the reader would be the only one shown.
            self.shown, size = True, os.fstat(file.fileno()).st_size
            while lines := next_lines(file, finished=finished)[0]:
                self._sink.lines(job.name, lines)
                if file.tell() >= size:
                    break
            if self._request.failed and folder.over and folder.reason:
                self._sink.note(f"Job {job.name} has failed: {folder.reason}")
        if finished:
            self._open.pop(folder).close()
