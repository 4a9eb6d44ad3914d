"""The demo's steps. They only write files; an ordinary runner does the rest."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from jobtide.api.policy import Policy
from jobtide.scaledjob.local.manifests import Manifests
from jobtide.scaledjob.local.runner import Runner
from jobtide.scaledjob.planner.canary import MOST_FAILURES
from jobtide.scaledjob.report import Report
from jobtide.tools.demo.events import Event, Summary
from jobtide.tools.demo.folder import MAXIMUM, Folder

FILES = 40
_FIRST_FILES = 32
_LONGEST_S = 90


class Step(msgspec.Struct, frozen=True):
    """Something that the demo did, or saw the runner do."""

    after_s: float
    version: str
    text: str
    done: int
    """The files that were done by then."""


class Progress(msgspec.Struct, frozen=True, kw_only=True):
    steps: tuple[Step, ...]
    report: Report
    events: list[Event]


class Result(msgspec.Struct, frozen=True, kw_only=True):
    summary: Summary
    jobs_created: int
    seconds: float
    faults: list[str]


class _StalledError(Exception):
    """What the next step waits for will not happen."""


class Demo:
    def __init__(self, path: Path, show: Callable[[Progress], None]) -> None:
        self._folder, self._show = Folder(path), show
        self._steps: list[Step] = []
        self._last_words: dict[str, str] = {}
        """By Job, the last line of its output."""
        self._failed: set[str] = set()
        self._folder.deploy("v1", "sha1")
        manifests = Manifests([str(self._folder.manifest)], lambda sources: ())
        manifests.read()
        self._runner = Runner(manifests, self._folder.state, self._record_output)
        self._started_at = time.monotonic()

    async def run(self) -> Result:
        """However it ends, no worker is left."""
        runner, folder, faults = self._runner, self._folder, []
        folder.add_files(_FIRST_FILES)
        async with runner.running(Policy()):
            try:
                async with asyncio.timeout(_LONGEST_S):
                    await self._run_steps()
            except TimeoutError:
                faults.append(f"it did not finish within {_LONGEST_S} s")
            except _StalledError as error:
                faults.append(str(error))
            finally:
                await runner.terminate()
                while runner.in_use():
                    await asyncio.sleep(0.05)
            right = folder.right_results()
            return Result(
                summary=Summary(folder.events(), right, files=FILES, maximum=MAXIMUM),
                jobs_created=sum(report.totals.created for report in runner.reports()),
                seconds=time.monotonic() - self._started_at,
                faults=faults,
            )

    async def _run_steps(self) -> None:
        self._step("v1", f"{_FIRST_FILES} files arrive, and v1 works on them with sha1")
        await self._until(lambda report: report.totals.succeeded >= MAXIMUM, "v1 did no work")

        await self._deploy("v2", "sha265", "v2 is deployed with a typo: sha265")
        report = await self._until(_is_given_up, "v2 was not turned back")
        assert report.plan.canary
        self._step("v2", f"jobtide turns v2 back to v1: {report.plan.canary.why}")

        await self._deploy("v3", "sha256", "v3 is deployed with the fix: sha256")
        self._folder.add_files(FILES - _FIRST_FILES)
        self._step("", f"{FILES - _FIRST_FILES} more files arrive")
        await self._until(lambda report: not report.plan.canary, "v3 was not proven")
        self._step("v3", "jobtide finds v3 proven, and gives it all new Jobs")
        await self._until(lambda _: self._is_idle(), "")

    async def _deploy(self, version: str, algorithm: str, text: str) -> None:
        self._folder.deploy(version, algorithm)
        await self._until(lambda report: f"v{report.generation}" == version, "")
        self._step(version, text)

    async def _until(self, holds: Callable[[Report], bool], if_idle: str) -> Report:
        """Raises _StalledError, with the words `if_idle` if it needs work and there is none."""
        while True:
            await asyncio.sleep(0.1)
            is_idle = self._is_idle()
            for report in self._runner.reports():
                self._note_failures(report)
                steps, events = tuple(self._steps), self._folder.events()
                self._show(Progress(steps=steps, report=report, events=events))
                if fault := report.not_ready or report.create_failure:
                    raise _StalledError(fault.message)
                if len(self._failed) > MOST_FAILURES:
                    raise _StalledError(f"more than {MOST_FAILURES} Jobs failed")
                if holds(report):
                    return report
                if is_idle and if_idle:
                    raise _StalledError(if_idle)

    def _is_idle(self) -> bool:
        return self._runner.faults_once_idle() is not None and not self._folder.has_waiting_files()

    def _note_failures(self, report: Report) -> None:
        for job in report.jobs:
            if job.outcome == "failed" and job.name not in self._failed:
                self._failed.add(job.name)
                version, why = f"v{job.generation}", self._last_words.get(job.name, "no output")
                self._step(version, f"a Job of {version} fails: {why}")

    def _step(self, version: str, text: str) -> None:
        done = sum(event.is_done for event in self._folder.events())
        self._steps.append(Step(time.monotonic() - self._started_at, version, text, done))

    def _record_output(self, job: str, lines: list[str]) -> None:
        self._last_words[job] = lines[-1]


def _is_given_up(report: Report) -> bool:
    return report.plan.canary is not None and report.plan.canary.phase == "Failed"
