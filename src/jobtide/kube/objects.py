"""The few fields of Jobs and Pods that jobtide reads, and what they mean to the planner."""

from __future__ import annotations

import sys
from datetime import datetime

import msgspec
from msgspec.structs import replace

from jobtide.planner.snapshot import Job, Pod, Stuck
from jobtide.spec import groups

_PULL_FAILURES = (
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "ImageInspectError",
    "RegistryUnavailable",
)
_CONFIG_FAILURES = ("CreateContainerConfigError", "CreateContainerError")
_LONGEST_MESSAGE = 300
_JOB_CONTROLLER = "kubernetes.io/job-controller"


class _Slim(msgspec.Struct, rename="camel", gc=False):
    pass


class Owner(_Slim):
    uid: str
    name: str = ""
    kind: str = ""
    controller: bool = False


class Labels(_Slim):
    keda: str = msgspec.field(default="", name=groups.KEDA.name_label)
    jobtide: str = msgspec.field(default="", name=groups.JOBTIDE.name_label)
    trigger: str = msgspec.field(default="", name=groups.TRIGGER_LABEL)
    job_uid: str = msgspec.field(default="", name="batch.kubernetes.io/controller-uid")
    job_name: str = msgspec.field(default="", name="batch.kubernetes.io/job-name")

    def scaled_job(self, group: groups.Group) -> str:
        return self.keda if group is groups.KEDA else self.jobtide


class Annotations(_Slim):
    generation: str = msgspec.field(default="", name=groups.GENERATION_ANNOTATION)
    revision: str = msgspec.field(default="", name=groups.REVISION_ANNOTATION)
    spared_by: str = msgspec.field(default="", name=groups.SPARED_ANNOTATION)
    ended_by: str = msgspec.field(default="", name=groups.ENDED_ANNOTATION)
    immediate_at: str = msgspec.field(default="", name=groups.IMMEDIATE_ANNOTATION)
    silent: str = msgspec.field(default="", name=groups.SILENT_ANNOTATION)
    adopted_by: str = msgspec.field(default="", name=groups.ADOPTED_ANNOTATION)


class Metadata(_Slim):
    name: str
    uid: str
    creation_timestamp: datetime
    namespace: str = ""
    deletion_timestamp: datetime | None = None
    labels: Labels = msgspec.field(default_factory=Labels)
    annotations: Annotations = msgspec.field(default_factory=Annotations)
    owner_references: tuple[Owner, ...] = ()

    @property
    def controller(self) -> Owner | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class _Condition(_Slim):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class _JobSpec(_Slim):
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    managed_by: str = _JOB_CONTROLLER


class _Uncounted(_Slim):
    failed: tuple[str, ...] = ()


class _JobStatus(_Slim):
    conditions: tuple[_Condition, ...] = ()
    start_time: datetime | None = None
    succeeded: int = 0
    failed: int = 0
    uncounted_terminated_pods: _Uncounted = msgspec.field(default_factory=_Uncounted)
    """A pod can be gone before `failed` counts it."""


class JobObject(_Slim):
    metadata: Metadata
    spec: _JobSpec = msgspec.field(default_factory=_JobSpec)
    status: _JobStatus = msgspec.field(default_factory=_JobStatus)

    def job(self) -> Job:
        metadata, status = self.metadata, self.status
        marks = metadata.annotations
        ends = (c for c in status.conditions if c.type in ("Complete", "Failed"))
        end = next((condition for condition in ends if condition.status == "True"), None)
        created_at = metadata.creation_timestamp.timestamp()
        stamped = marks.generation.isdecimal() and len(marks.generation) < 20
        return Job(
            name=metadata.name,
            uid=metadata.uid,
            created_at=created_at,
            # With no generation to compare, the Job is adopted afresh and so cannot be outdated.
            revision=sys.intern(marks.revision) if stamped else "",
            generation=int(marks.generation) if stamped else 0,
            spared_by=marks.spared_by,
            ended_by=marks.ended_by,
            immediate_at=sys.intern(marks.immediate_at),
            silent=bool(marks.silent),
            trigger=sys.intern(metadata.labels.trigger),
            outcome=None if end is None else "succeeded" if end.type == "Complete" else "failed",
            finished_at=None if end is None else _seconds(end.last_transition_time, created_at),
            deleted=metadata.deletion_timestamp is not None,
            suspended=self._is_held(),
            resumed_at=_seconds(status.start_time, created_at),
            parallelism=self.spec.parallelism,
            completions=self.spec.completions,
            succeeded=status.succeeded,
            failed=status.failed + len(status.uncounted_terminated_pods.failed),
        )

    def _is_held(self) -> bool:
        """Whether to expect no pod here, as when MultiKueue runs the Job in another cluster."""
        if self.spec.suspend or self.spec.managed_by != _JOB_CONTROLLER:
            return True
        # Until the Job controller clears this, `startTime` does not date the resumption.
        return any(c.type == "Suspended" and c.status == "True" for c in self.status.conditions)


class _State(_Slim):
    reason: str = ""
    message: str = ""
    started_at: datetime | None = None


class _States(_Slim):
    waiting: _State | None = None
    running: _State | None = None
    terminated: _State | None = None


class _Container(_Slim):
    image: str = ""
    state: _States = msgspec.field(default_factory=_States)
    restart_count: int = 0

    @property
    def has_run(self) -> bool:
        return bool(self.state.running or self.state.terminated or self.restart_count)


class _PodStatus(_Slim):
    phase: str = "Pending"
    reason: str = ""
    start_time: datetime | None = None
    conditions: tuple[_Condition, ...] = ()
    container_statuses: tuple[_Container, ...] = ()
    init_container_statuses: tuple[_Container, ...] = ()


class PodObject(_Slim):
    metadata: Metadata
    status: _PodStatus = msgspec.field(default_factory=_PodStatus)

    @property
    def job_identity(self) -> tuple[str, str]:
        """The uid and name of its Job. The labels outlast an orphaning; owners cover the rest."""
        labels, owner = self.metadata.labels, self.metadata.controller
        if owner and owner.kind == "Job":
            return owner.uid, owner.name
        return labels.job_uid, labels.job_name

    @property
    def disrupted(self) -> bool:
        conditions = self.status.conditions
        targeted = any(c.type == "DisruptionTarget" and c.status == "True" for c in conditions)
        return targeted or self.status.reason in ("Evicted", "Preempting", "NodeShutdown")

    def pod(self, now: float, before: Pod | None = None) -> Pod:
        status = self.status
        created_at = self.metadata.creation_timestamp.timestamp()
        stuck = self._stuck(created_at) if status.phase == "Pending" else None
        initialised = any(container.has_run for container in status.init_container_statuses)
        if stuck and initialised:
            # Init containers may have worked for long, and nothing dates the first failure.
            stuck = replace(stuck, since=before.stuck.since if before and before.stuck else now)
        ran = [container for container in status.container_statuses if container.has_run]
        # A node that has gone quiet reports Unknown, and its pod may well be running.
        running = status.phase in ("Running", "Unknown")
        started = running or bool(ran) or status.phase == "Succeeded"
        running_since = before.running_since if before else None
        if started and running_since is None:
            states = (c.state.running or c.state.terminated for c in ran)
            starts = [state.started_at for state in states if state and state.started_at]
            # Timestamps are cut to the second, and a node's clock may be ahead of ours.
            running_since = min(now, _seconds(max(starts, default=status.start_time), now) + 1)
        return Pod(
            uid=self.metadata.uid,
            phase="Running"
            if running
            else "Succeeded"
            if status.phase == "Succeeded"
            else "Failed"
            if status.phase == "Failed"
            else "Pending",
            started=started or (initialised and not stuck),
            running_since=running_since,
            conditions=tuple(
                (sys.intern(c.type), _seconds(c.last_transition_time, created_at))
                for c in status.conditions
                if c.status == "True"
            ),
            terminating=self.metadata.deletion_timestamp is not None,
            stuck=stuck,
        )

    def _stuck(self, created_at: float) -> Stuck | None:
        status = self.status
        for condition in status.conditions:
            if condition.type == "PodScheduled" and condition.reason == "Unschedulable":
                since = _seconds(condition.last_transition_time, created_at)
                return Stuck("Unschedulable", condition.message[:_LONGEST_MESSAGE], since)
        since = _seconds(status.start_time, created_at)
        for container in (*status.init_container_statuses, *status.container_statuses):
            waiting = container.state.waiting or _State()
            # The reason and its text alternate with every retry, so neither is quoted.
            if waiting.reason in _PULL_FAILURES:
                return Stuck("ImagePull", f"cannot pull {container.image}", since)
            if waiting.reason in _CONFIG_FAILURES:
                return Stuck("ContainerConfig", waiting.message[:_LONGEST_MESSAGE], since)
        return None


def _seconds(time: datetime | None, default: float) -> float:
    return time.timestamp() if time else default
