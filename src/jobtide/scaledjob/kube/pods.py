"""The few fields of a Pod that jobtide reads, and what they say of its worker."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

import msgspec
from msgspec.structs import replace

from jobtide.scaledjob.kube.containers import ContainerStatus
from jobtide.scaledjob.kube.objects import (
    LONGEST_MESSAGE,
    Condition,
    Container,
    Metadata,
    Slim,
    seconds,
)
from jobtide.scaledjob.planner.crashes import crash_loop, loop_ends_at
from jobtide.scaledjob.planner.jobs import Crash, Pod, Stuck

# A live kubelet confirms a deletion within moments of its deadline.
_OVERDUE_S = 60
# A pod that is still there this long after its deadline is on a dead node.
_DEAD_NODE_S = 300
# Other containers may have results to upload once the worker is done.
_WINDING_DOWN_S = 300

_PHASES: Mapping[str, Literal["Running", "Succeeded", "Failed"]] = {
    "Running": "Running",
    # A node that has gone quiet reports Unknown, and its pod may well be running.
    "Unknown": "Running",
    "Succeeded": "Succeeded",
    "Failed": "Failed",
}

Candidates = Mapping[str, Pod]
"""A pod as it would be judged with each of its containers for the worker, by container name."""


def choose(candidates: Candidates, *names: str) -> Pod:
    """By the first of these names that the pod has a container of, or else by its first."""
    for name in names:
        if name in candidates:
            return candidates[name]
    return next(iter(candidates.values()))


class _Spec(Slim):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    restart_policy: str = "OnFailure"
    host_network: bool = False
    node_name: str = ""
    scheduling_gates: tuple[Slim, ...] = ()


class _Status(Slim):
    phase: str = "Pending"
    reason: str = ""
    pod_ip: str = msgspec.field(default="", name="podIP")
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    """Sorted by name, and not as in the spec."""
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class PodObject(Slim):
    metadata: Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)

    @property
    def job_identity(self) -> tuple[str, str]:
        """The uid and name of its Job. The labels outlast an orphaning; owners cover the rest."""
        labels, owner = self.metadata.labels, self.metadata.controller
        if owner and owner.kind == "Job":
            return owner.uid, owner.name
        return labels.job_uid, labels.job_name

    @property
    def first_container(self) -> str:
        return self.spec.containers[0].name if self.spec.containers else ""

    @property
    def is_over(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def disrupted(self) -> bool:
        """A pod that ran, and is `Evicted` with no such condition, passed its own storage limit."""
        status = self.status
        if any(c.type == "DisruptionTarget" and c.status == "True" for c in status.conditions):
            return True
        if status.reason == "Evicted":
            return not any(container.has_run for container in status.container_statuses)
        return status.reason in ("Preempting", "NodeShutdown")

    def judge(self, now: float, before: Candidates | None = None) -> tuple[Candidates, float]:
        """Also returns when time alone may change the answer, which is infinity for most pods.

        The pod does not say which container is its worker, and may be seen before its Job.
        """
        judge, before = _Judge(self, now), before or {}
        candidates = {
            sys.intern(container.name): judge.pod(container, before.get(container.name))
            for container in self.spec.containers or (Container(),)
        }
        return candidates, judge.changes_at


class _Judge:
    """One pod at one moment."""

    __slots__ = ("_conditions", "_created_at", "_found", "_now", "_phase", "changes_at")

    def __init__(self, found: PodObject, now: float) -> None:
        self._found, self._now, self.changes_at = found, now, math.inf
        self._created_at = created_at = found.metadata.creation_timestamp.timestamp()
        self._phase: Literal["Pending", "Running", "Succeeded", "Failed"]
        self._phase = _PHASES.get(found.status.phase, "Pending")
        self._conditions = tuple(
            (sys.intern(c.type), seconds(c.last_transition_time, created_at))
            for c in found.status.conditions
            if c.status == "True"
        )

    def pod(self, container: Container, before: Pod | None) -> Pod:
        found, phase = self._found, self._phase
        live, terminating = phase in ("Pending", "Running"), found.metadata.deletion_timestamp
        listed = found.status.container_statuses
        if worker := next((c for c in listed if c.name == container.name), None):
            ran = worker.has_run
        else:
            # With no word of the worker, any sign of life may be its own.
            ran = phase in ("Running", "Succeeded") or any(c.has_run for c in listed)
            worker = ContainerStatus()
        policy = container.restart_policy or found.spec.restart_policy
        policy = "Never" if terminating or not live else policy
        down = live and worker.awaits_restart(policy)
        restarts = worker.restarts(policy) if live else worker.restart_count
        restarts = max(restarts, before.restarts if before else 0)
        same_run = before.running_since if before and before.restarts == restarts else None
        running_since = same_run or self._start_of(worker) if ran and not down else None
        exited = live and not down and worker.state.terminated is not None

        stuck, was = None, before.stuck if before else None
        if live:
            stuck = self._crash_loop(worker, restarts, was) if not exited else None
            if not stuck and (phase == "Pending" or down):
                stuck = self._why_not_started(was) or (None if ran else self._init_crash_loop(was))
            if not stuck and exited:
                stuck = self._outlived(worker)
        started = ran or phase == "Succeeded" or self._initialising(stuck)
        pod = Pod(
            uid=found.metadata.uid,
            name=found.metadata.name,
            address="" if found.spec.host_network else found.status.pod_ip,
            phase=phase,
            has_node=bool(found.spec.node_name) or started,
            gated=bool(found.spec.scheduling_gates),
            began_at=(before and before.began_at) or (self._first_start() if started else None),
            started=started,
            running_since=running_since,
            restarts=restarts,
            exited=exited,
            conditions=self._conditions,
            terminating=terminating is not None,
            stuck=stuck,
            crash=self._fatal_crash(worker) if phase == "Failed" else None,
        )
        return self._unconfirmed(pod, terminating.timestamp()) if terminating and live else pod

    def _passed(self, time: float) -> bool:
        if self._now < time:
            self.changes_at = min(self.changes_at, time)
        return self._now >= time

    def _start_of(self, worker: ContainerStatus) -> float:
        run = worker.latest_run
        began = seconds(
            (run.started_at if run else None) or self._found.status.start_time, self._now
        )
        # Timestamps are cut to the second, and a node's clock may be ahead of ours.
        return min(self._now, max(began, self._created_at) + 1)

    def _first_start(self) -> float:
        """No later than the truth, as far as the node's clock is right."""
        status = self._found.status
        ran = [
            c for c in (*status.init_container_statuses, *status.container_statuses) if c.has_run
        ]
        starts = [container.first_start for container in ran] or [None]
        accepted_at = seconds(status.start_time, self._created_at)
        return min(self._now, *[seconds(start, accepted_at) for start in starts])

    def _is_sidecar(self, name: str) -> bool:
        listed = self._found.spec.init_containers
        return any(c.name == name and c.restart_policy == "Always" for c in listed)

    def _initialising(self, stuck: Stuck | None) -> bool:
        """Whether an init container may have taken work that the pod can still finish."""
        for container in self._found.status.init_container_statuses:
            counts = container.state.running or (container.has_run and not stuck)
            if counts and not self._is_sidecar(container.name):
                return True
        return False

    def _crash_loop(
        self, container: ContainerStatus, count: int, was: Stuck | None
    ) -> Stuck | None:
        if not count or not (last := container.crash(self._created_at)):
            return None
        running_since = self._start_of(container) if container.state.running else None
        over = self._passed(loop_ends_at(last, count, running_since))
        return None if over else crash_loop(last, was)

    def _init_crash_loop(self, was: Stuck | None) -> Stuck | None:
        for container in self._found.status.init_container_statuses:
            policy = (
                "Always" if self._is_sidecar(container.name) else self._found.spec.restart_policy
            )
            going = container.state.running or container.awaits_restart(policy)
            if going and (stuck := self._crash_loop(container, container.restarts(policy), was)):
                return stuck
        return None

    def _why_not_started(self, was: Stuck | None) -> Stuck | None:
        status = self._found.status
        for condition in status.conditions:
            if condition.type == "PodScheduled" and condition.reason == "Unschedulable":
                since = seconds(condition.last_transition_time, self._created_at)
                return Stuck("Unschedulable", condition.message[:LONGEST_MESSAGE], since)
        since = seconds(status.start_time, self._created_at)
        containers = (*status.init_container_statuses, *status.container_statuses)
        if any(container.has_run for container in containers):
            # They may have worked for long, and nothing dates the first failure.
            since = was.since if was else self._now
        return next((stuck for c in containers if (stuck := c.create_error(since))), None)

    def _outlived(self, worker: ContainerStatus) -> Stuck | None:
        end = worker.crash(self._created_at)
        others = (c.name for c in self._found.status.container_statuses if not c.state.terminated)
        other = next(others, None)
        if not end or other is None or not self._passed(end.at + _WINDING_DOWN_S):
            return None
        message = f"container {end.container} ended with {end.how}, but {other} keeps the pod alive"
        return Stuck("WorkerExited", message, end.at)

    def _fatal_crash(self, worker: ContainerStatus) -> Crash | None:
        found = self._found
        if found.metadata.deletion_timestamp or found.disrupted:
            return None
        inits = (c for c in found.status.init_container_statuses if not self._is_sidecar(c.name))
        for container in (worker, *inits):
            if container.state.terminated and container.state.terminated.exit_code:
                return container.crash(self._created_at)
        return None

    def _unconfirmed(self, pod: Pod, deadline: float) -> Pod:
        if not self._passed(deadline + _OVERDUE_S):
            return pod
        message = f"node {self._found.spec.node_name} has not confirmed the end of pod {pod.name}"
        pod = replace(pod, stuck=Stuck("NodeLost", message, deadline))
        lost = self._passed(deadline + _DEAD_NODE_S)
        return replace(pod, phase="Failed", lost=True, exited=False) if lost else pod
