"""The demo's steps. They only write files; an ordinary runner does the rest."""

from __future__ import annotations

import asyncio
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from jobtide.api.policy import Policy
from jobtide.scaledjob.local.manifests import Manifests
from jobtide.scaledjob.local.runner import Runner
from jobtide.scaledjob.report import Report
from jobtide.tools.demo import worker
from jobtide.tools.demo.events import Event, Summary, read_events

FILES = 30
MAXIMUM = 6
_FIRST_FILES = 22
# Uneven, so that Jobs end one at a time and the two versions mix.
_WORK_S = (1.2, 2.4, 1.6, 2.8, 2.0, 1.4, 2.2)
_LONGEST_S = 90


class Progress(msgspec.Struct, frozen=True, kw_only=True):
    started_at: float
    steps: tuple[tuple[float, str], ...]
    """What the demo has done so far, each with its time."""
    report: Report
    events: list[Event]

    @property
    def finished(self) -> list[Event]:
        return [event for event in self.events if event.kind == "ended" and event.file]


class Result(msgspec.Struct, frozen=True, kw_only=True):
    summary: Summary
    jobs_created: int
    seconds: float
    faults: list[str]


class Demo:
    def __init__(self, folder: Path, show: Callable[[Progress], None]) -> None:
        self._folder, self._show = folder, show
        self._steps: list[tuple[float, str]] = []
        self._faults: list[str] = []
        for name in ("inbox", "working", "done", "state"):
            (folder / name).mkdir()
        (folder / "events").touch()
        manifests = Manifests([str(self._save_manifest("v1"))], lambda sources: ())
        manifests.read()
        self._runner = Runner(manifests, folder / "state", self._record_output)
        self._started_at = time.monotonic()

    async def run(self) -> Result:
        """However it ends, no worker is left."""
        runner = self._runner
        self._add_files(range(_FIRST_FILES))
        async with runner.running(Policy()):
            try:
                async with asyncio.timeout(_LONGEST_S):
                    await self._run_steps()
            except TimeoutError:
                self._faults.append(f"it did not finish within {_LONGEST_S} s")
            finally:
                await runner.terminate()
                while runner.in_use():
                    await asyncio.sleep(0.05)
            return Result(
                summary=Summary(read_events(self._folder / "events"), files=FILES, maximum=MAXIMUM),
                jobs_created=sum(report.totals.created for report in runner.reports()),
                seconds=time.monotonic() - self._started_at,
                faults=self._faults,
            )

    async def _run_steps(self) -> None:
        def is_idle(_: Progress) -> bool:
            return self._runner.faults_once_idle() is not None

        def taken(progress: Progress) -> int:
            return sum(event.kind == "took" for event in progress.events)

        await self._until(lambda progress: taken(progress) >= FILES * 0.4 or is_idle(progress))
        self._save_manifest("v2")
        await self._until(lambda progress: progress.report.generation > 1)
        self._step("the template changes from v1 to v2; running Jobs are left to finish")
        self._add_files(range(_FIRST_FILES, FILES))
        await self._until(lambda progress: is_idle(progress) and taken(progress) >= FILES)
        self._faults += self._runner.faults_once_idle() or ()

    async def _until(self, holds: Callable[[Progress], bool]) -> None:
        """Gives up as soon as something has gone wrong for good."""
        while True:
            await asyncio.sleep(0.1)
            for report in self._runner.reports():
                progress = Progress(
                    started_at=self._started_at,
                    steps=tuple(self._steps),
                    report=report,
                    events=read_events(self._folder / "events"),
                )
                self._show(progress)
                if holds(progress) or self._runner.faults_once_idle():
                    return

    def _step(self, text: str) -> None:
        self._steps.append((time.monotonic(), text))

    def _record_output(self, job: str, lines: list[str]) -> None:
        self._faults += (f"{job} wrote: {line}" for line in lines)

    def _add_files(self, numbers: range) -> None:
        for number in numbers:
            draft = self._folder / f"clip-{number + 1:02}"
            draft.write_text(str(_WORK_S[number % len(_WORK_S)]))
            draft.rename(self._folder / "inbox" / draft.name)
        self._step(f"{len(numbers)}{' more' if numbers.start else ''} files arrive")

    def _save_manifest(self, version: str) -> Path:
        job_name = {"fieldRef": {"fieldPath": "metadata.labels['job-name']"}}
        container = {
            "name": "worker",
            "command": [sys.executable, "-I", "-S", worker.__file__],
            "args": [version],
            "workingDir": str(self._folder),
            "env": [{"name": "JOB", "valueFrom": job_name}],
        }
        spec = {
            "maxReplicaCount": MAXIMUM,
            "pollingInterval": 1,
            "jobTargetRef": {"backoffLimit": 0, "template": {"spec": {"containers": [container]}}},
            "triggers": [{"type": "directory", "metadata": {"path": str(self._folder / "inbox")}}],
        }
        header = {"apiVersion": "jobtide.sh/v1alpha1", "kind": "ScaledJob"}
        path = self._folder / "demo.json"
        path.write_text(json.dumps(header | {"metadata": {"name": "demo"}, "spec": spec}))
        return path
