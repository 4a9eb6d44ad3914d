"""The few fields of a Job that jobtide reads, and what they mean to the planner."""

from __future__ import annotations

import sys
from datetime import datetime

import msgspec

from jobtide.api import groups
from jobtide.api.interning import interned
from jobtide.scaledjob.planner.jobs import Job

LONGEST_MESSAGE = 300
_JOB_CONTROLLER = "kubernetes.io/job-controller"


class Slim(msgspec.Struct, rename="camel", gc=False):
    pass


class Owner(Slim):
    uid: str
    name: str = ""
    kind: str = ""
    controller: bool = False


class Labels(Slim):
    keda: str = msgspec.field(default="", name=groups.KEDA.name_label)
    jobtide: str = msgspec.field(default="", name=groups.JOBTIDE.name_label)
    trigger: str = msgspec.field(default="", name=groups.TRIGGER_LABEL)
    pool: str = msgspec.field(default="", name=groups.POOL_LABEL)
    job_uid: str = msgspec.field(default="", name="batch.kubernetes.io/controller-uid")
    job_name: str = msgspec.field(default="", name="batch.kubernetes.io/job-name")

    def scaled_job(self, group: groups.Group) -> str:
        return self.keda if group is groups.KEDA else self.jobtide


class Annotations(Slim):
    generation: str = msgspec.field(default="", name=groups.GENERATION_ANNOTATION)
    revision: str = msgspec.field(default="", name=groups.REVISION_ANNOTATION)
    spared_by: str = msgspec.field(default="", name=groups.SPARED_ANNOTATION)
    ended_by: str = msgspec.field(default="", name=groups.ENDED_ANNOTATION)
    immediate_at: str = msgspec.field(default="", name=groups.IMMEDIATE_ANNOTATION)
    silent: str = msgspec.field(default="", name=groups.SILENT_ANNOTATION)
    manual: str = msgspec.field(default="", name=groups.MANUAL_ANNOTATION)
    checkpoint: str = msgspec.field(default="", name=groups.CHECKPOINT_ANNOTATION)
    held_ttl: str = msgspec.field(default="", name=groups.HELD_TTL_ANNOTATION)
    adopted_by: str = msgspec.field(default="", name=groups.ADOPTED_ANNOTATION)


class Metadata(Slim):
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
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class Condition(Slim):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class Container(Slim):
    name: str = ""
    restart_policy: str = ""


class _PodSpec(Slim):
    containers: tuple[Container, ...] = ()


class _Template(Slim):
    spec: _PodSpec = msgspec.field(default_factory=_PodSpec)


class _JobSpec(Slim):
    template: _Template = msgspec.field(default_factory=_Template)
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    managed_by: str = _JOB_CONTROLLER


class _Uncounted(Slim):
    succeeded: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()


class _JobStatus(Slim):
    conditions: tuple[Condition, ...] = ()
    start_time: datetime | None = None
    active: int = 0
    ready: int = 0
    succeeded: int = 0
    failed: int = 0
    uncounted_terminated_pods: _Uncounted = msgspec.field(default_factory=_Uncounted)
    """A pod can be gone before `failed` counts it."""


class JobObject(Slim):
    metadata: Metadata
    spec: _JobSpec = msgspec.field(default_factory=_JobSpec)
    status: _JobStatus = msgspec.field(default_factory=_JobStatus)

    @property
    def first_container(self) -> str:
        """Not always its pods' first, since a webhook may put a sidecar ahead of it."""
        containers = self.spec.template.spec.containers
        return sys.intern(containers[0].name) if containers else ""

    @property
    def is_remote(self) -> bool:
        """Whether another controller runs it, as MultiKueue does in another cluster."""
        return self.spec.managed_by != _JOB_CONTROLLER

    @property
    def is_over(self) -> bool:
        return bool(self.metadata.deletion_timestamp or self._end())

    def job(self) -> Job:
        metadata, status = self.metadata, self.status
        marks = metadata.annotations
        end = self._end()
        created_at = interned(metadata.creation_timestamp.timestamp())
        stamped = marks.generation.isdecimal() and len(marks.generation) < 20
        has_ttl = marks.held_ttl.isdecimal() and len(marks.held_ttl) < 10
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
            checkpoint=sys.intern(marks.checkpoint),
            held_ttl_s=int(marks.held_ttl) if has_ttl else None,
            trigger=sys.intern(metadata.labels.trigger),
            pool=sys.intern(metadata.labels.pool),
            manual=bool(marks.manual),
            outcome=None if end is None else "succeeded" if end.type == "Complete" else "failed",
            finished_at=None if end is None else seconds(end.last_transition_time, created_at),
            failure_reason=sys.intern(end.reason) if end and end.type == "Failed" else "",
            deleted=metadata.deletion_timestamp is not None,
            suspended=self._is_held(),
            resumed_at=seconds(status.start_time, created_at),
            parallelism=self.spec.parallelism,
            completions=self.spec.completions,
            succeeded=status.succeeded,
            failed=status.failed + len(status.uncounted_terminated_pods.failed),
        )

    def _end(self) -> Condition | None:
        for condition in self.status.conditions:
            if condition.type in ("Complete", "Failed") and condition.status == "True":
                return condition
        return None

    def _is_held(self) -> bool:
        """Whether to expect no pod here."""
        if self.spec.suspend or self.is_remote:
            return True
        # Until the Job controller clears this, `startTime` does not date the resumption.
        return any(c.type == "Suspended" and c.status == "True" for c in self.status.conditions)


def seconds(time: datetime | None, default: float) -> float:
    return time.timestamp() if time else default
