"""What a kubelet says of one container."""

from __future__ import annotations

import sys
from datetime import datetime

import msgspec

from jobtide.scaledjob.kube.objects import LONGEST_MESSAGE, Slim, seconds
from jobtide.scaledjob.planner.failed_run import how_it_ended
from jobtide.scaledjob.planner.jobs import Crash, Stuck

_PULL_FAILURES = (
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "ImageInspectError",
    "RegistryUnavailable",
)
_CONFIG_FAILURES = ("CreateContainerConfigError", "CreateContainerError")
# While a container waits for one of these reasons, `restartCount` already counts the coming run.
_BEING_MADE = ("", "ContainerCreating", "PodInitializing")


class _State(Slim):
    reason: str = ""
    message: str = ""
    exit_code: int = 0
    started_at: datetime | None = None
    finished_at: datetime | None = None


class _States(Slim):
    waiting: _State | None = None
    running: _State | None = None
    terminated: _State | None = None


class ContainerStatus(Slim):
    name: str = ""
    image: str = ""
    state: _States = msgspec.field(default_factory=_States)
    last_state: _States = msgspec.field(default_factory=_States)
    restart_count: int = 0

    @property
    def latest_run(self) -> _State | None:
        return self.state.running or self.last_end

    @property
    def last_end(self) -> _State | None:
        return self.state.terminated or self.last_state.terminated

    @property
    def has_run(self) -> bool:
        return bool(self.latest_run or self.restart_count)

    @property
    def first_start(self) -> datetime | None:
        """None once a restart has replaced it."""
        run = self.latest_run
        return run.started_at if run and not self.restart_count else None

    def awaits_restart(self, policy: str) -> bool:
        if end := self.state.terminated:
            return policy == "Always" or (policy == "OnFailure" and end.exit_code != 0)
        return self.state.waiting is not None and self.has_run

    def restarts(self, policy: str) -> int:
        """Unlike `restartCount`, this rises when a run ends, and not when the next begins."""
        counted = self.state.waiting is not None and self.state.waiting.reason in _BEING_MADE
        return self.restart_count + (self.awaits_restart(policy) and not counted)

    def crash(self, default_at: float) -> Crash | None:
        """How the last run ended. Its termination message is left out, as it may hold anything."""
        if (end := self.last_end) is None:
            return None
        at = seconds(end.finished_at, default_at)
        # A command that could not be started is dated to the epoch.
        began = seconds(end.started_at, 0) or at
        how = sys.intern(how_it_ended(end.exit_code, end.reason))
        return Crash(sys.intern(self.name), how, at, max(at - began, 0))

    def create_error(self, since: float) -> Stuck | None:
        """Why the kubelet cannot make the container."""
        if (waiting := self.state.waiting) is None:
            return None
        # The reason and its text alternate with every retry, so neither is quoted.
        if waiting.reason in _PULL_FAILURES:
            return Stuck("ImagePull", f"cannot pull {self.image}", since)
        if waiting.reason in _CONFIG_FAILURES:
            return Stuck("ContainerConfig", waiting.message[:LONGEST_MESSAGE], since)
        return None
