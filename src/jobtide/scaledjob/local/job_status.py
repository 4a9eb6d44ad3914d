"""What a supervisor writes of its Job, and the same in the terms that Kubernetes would use."""

from __future__ import annotations

import re
import signal
from typing import Literal

import msgspec

from jobtide.api.scaledjob.parse import START_CONDITIONS
from jobtide.scaledjob.local.supervisor import NO_RETRIES, PAST_DEADLINE
from jobtide.scaledjob.planner.failed_run import FailedRun
from jobtide.scaledjob.planner.jobs import Crash, Job, Pod

_ENDED = re.compile(r"(exit code|signal) (\d+)")
_SIGNALS = {number.value: number.name for number in signal.Signals}


class Worker(msgspec.Struct, frozen=True):
    number: int
    pid: int
    started_at: float
    terminating: bool


class Status(msgspec.Struct, frozen=True):
    workers: tuple[Worker, ...] = ()
    succeeded: int = 0
    failed: int = 0
    crash: Crash | None = None
    """Of the last worker to fail, other than those that the supervisor ended."""
    crashed: int = 0
    """That worker's number."""
    crash_output: tuple[int, int] = (0, 0)
    """The part of the log that was written while it ran."""
    crashes: int = 0
    """Since the last success."""
    outcome: Literal["succeeded", "failed"] | None = None
    reason: str = ""
    finished_at: float | None = None
    leaving: bool = False
    """The supervisor was told to end, as at a shutdown, so no failure is the worker's fault."""
    over: bool = False
    lost_bytes: int = 0

    @property
    def failure_reason(self) -> str:
        if self.outcome != "failed":
            return ""
        if NO_RETRIES in self.reason:
            return "BackoffLimitExceeded"
        return "DeadlineExceeded" if self.reason == PAST_DEADLINE else "SupervisorEnded"

    def failed_run(self, job: Job) -> FailedRun | None:
        if crash := self.crash:
            how, at, container = crash.how, crash.at, crash.container
        elif NO_RETRIES in self.reason:
            # A stored status may name its last failure in the reason alone.
            how, at, container = self.reason, self.finished_at or job.created_at, ""
        else:
            return None
        code, reason = None, "StartError"
        if ended := _ENDED.match(how):
            code, reason = int(ended[2]), "Error"
            if ended[1] == "signal":
                code, reason = 128 + code, _SIGNALS.get(code, reason)
        pod = f"{job.name}-{self.crashed}" if self.crashed else ""
        return FailedRun(at=at, pod=pod, container=container, exit_code=code, reason=reason)

    def pods(self, job: Job, *, deleted: bool) -> tuple[Pod, ...]:
        """The last worker to fail, and those that run.

        A retry is a new worker, as it is a new pod under `restartPolicy: Never`.
        """
        running = tuple(
            Pod(
                uid=f"{job.uid}-{worker.number}",
                name=f"{job.name}-{worker.number}",
                phase="Running",
                started=True,
                running_since=worker.started_at,
                conditions=tuple((name, worker.started_at) for name in START_CONDITIONS),
                terminating=worker.terminating or deleted,
            )
            for worker in self.workers
        )
        if not (crash := self.crash):
            return running
        ran = _ENDED.match(crash.how) is not None
        failed = Pod(
            uid=f"{job.uid}-{self.crashed}",
            name=f"{job.name}-{self.crashed}",
            phase="Failed",
            started=ran,
            running_since=crash.at - crash.ran_s if ran else None,
            crash=None if self.leaving else crash,
        )
        return (failed, *running)
