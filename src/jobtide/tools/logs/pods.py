"""What a pod's status says of the logs that its node holds."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

import msgspec

from jobtide.scaledjob.kube.objects import Condition, Container, Metadata, Slim, seconds


class _State(Slim):
    container_id: str = msgspec.field(default="", name="containerID")
    reason: str = ""
    exit_code: int = 0
    started_at: datetime | None = None


class _States(Slim):
    waiting: _State | None = None
    running: _State | None = None
    terminated: _State | None = None


class _ContainerStatus(Slim):
    name: str = ""
    container_id: str = msgspec.field(default="", name="containerID")
    restart_count: int = 0
    state: _States = msgspec.field(default_factory=_States)
    last_state: _States = msgspec.field(default_factory=_States)


class _Spec(Slim):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    ephemeral_containers: tuple[Container, ...] = ()
    restart_policy: str = ""


class _Status(Slim):
    phase: str = "Pending"
    reason: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()
    ephemeral_container_statuses: tuple[_ContainerStatus, ...] = ()


class Run(NamedTuple):
    """One life of a container."""

    container: str
    id: str
    number: int
    started_at: float
    exit_code: int | None
    """None while it runs."""
    reason: str
    restarted: bool
    """Another run has followed it, or is about to."""


class Pod(Slim):
    metadata: Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)

    @property
    def containers(self) -> list[str]:
        spec = self.spec
        every = (*spec.containers, *spec.init_containers, *spec.ephemeral_containers)
        return [container.name for container in every]

    @property
    def is_over(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    def may_restart(self, name: str) -> bool:
        every = (*self.spec.containers, *self.spec.init_containers)
        own = next((c.restart_policy for c in every if c.name == name), "")
        return not self.is_over and bool(own or self.spec.restart_policy != "Never")

    def runs(self, name: str) -> list[Run]:
        """Those that can be asked for, the latest first. A node keeps at most two."""
        if not (status := self._status_of(name)):
            return []
        runs: list[Run] = []
        for state in (status.state.running, status.state.terminated, status.last_state.terminated):
            is_running = state is status.state.running
            if state and (run_id := status.container_id if is_running else state.container_id):
                run = Run(
                    container=name,
                    id=run_id,
                    number=status.restart_count - len(runs),
                    started_at=seconds(state.started_at, 0),
                    exit_code=None if is_running else state.exit_code,
                    reason=state.reason,
                    restarted=state is status.last_state.terminated,
                )
                runs.append(run)
        return runs

    def why_not_started(self, name: str) -> str:
        status = self._status_of(name)
        state = status and (status.state.waiting or status.state.terminated)
        unplaced = (c.reason for c in self.status.conditions if c.type == "PodScheduled")
        reasons = (self.status.reason, state.reason if state else "", *unplaced)
        return next(filter(None, reasons), self.status.phase)

    def _status_of(self, name: str) -> _ContainerStatus | None:
        status = self.status
        every = (
            *status.container_statuses,
            *status.init_container_statuses,
            *status.ephemeral_container_statuses,
        )
        return next((each for each in every if each.name == name), None)
