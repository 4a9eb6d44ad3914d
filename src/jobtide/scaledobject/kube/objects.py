"""The little that is decoded of workloads, pods and HPAs, and kept."""

from __future__ import annotations

import sys
from typing import Any

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledobject import names
from jobtide.api.status import Condition, seconds_of
from jobtide.manifests.values import Manifest, text_at, value_at
from jobtide.scaledobject.hpa import ExternalMetric, external_metrics
from jobtide.scaledobject.planner.snapshot import UNMARKED, Marks, Pod, Stage

Key = tuple[str, str, str, str]
"""A workload's namespace, group, kind and name."""

REPLICA_SET_LABEL = "pod-template-hash"
STATEFUL_SET_LABEL = "statefulset.kubernetes.io/pod-name"
DRAINING_COST, OVERDUE_COST, BUSY_COST = str(1 - 2**31), str(2**31 - 2), str(2**31 - 1)


class _Part(msgspec.Struct, rename="camel", gc=False, omit_defaults=True):
    pass


class _Owner(_Part):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False
    block_owner_deletion: bool = False


class _Named(_Part):
    name: str
    uid: str = ""
    namespace: str = ""
    resource_version: str = ""
    deletion_timestamp: str = ""


class _Metadata(_Named):
    creation_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[_Owner] = []

    @property
    def controller(self) -> _Owner:
        return next((owner for owner in self.owner_references if owner.controller), _Owner())


class _Condition(_Part):
    type: str
    status: str
    reason: str = ""
    message: str = ""


class Cached(msgspec.Struct, frozen=True, gc=False):
    """What every cached object has. Most changes on the server leave `value` equal."""

    key: Key
    """The workload that it is, or belongs to."""
    name: str
    version: str
    value: Any


class _PodSpec(_Part):
    node_name: str = ""


class _PodStatus(_Part, rename={"address": "podIP"}):
    phase: str = "Pending"
    address: str = ""
    conditions: list[_Condition] = []


class PodState(msgspec.Struct, frozen=True, gc=False):
    pod: Pod
    owner_uid: str
    cost: str | None
    """The deletion cost to leave on it once jobtide's marks are gone."""
    marked_by: str


class PodObject(_Part):
    metadata: _Metadata
    spec: _PodSpec = msgspec.field(default_factory=_PodSpec)
    status: _PodStatus = msgspec.field(default_factory=_PodStatus)

    def cached(self) -> Cached:
        """Its value is None unless it is live."""
        metadata, owner = self.metadata, self.metadata.controller
        kind, name = owner.kind, owner.name
        if kind == "ReplicaSet":
            kind = "Deployment"
            name = name.removesuffix(f"-{metadata.labels.get(REPLICA_SET_LABEL)}")
        key = (sys.intern(metadata.namespace), "apps", sys.intern(kind), sys.intern(name))
        is_over = metadata.deletion_timestamp or self.status.phase in ("Succeeded", "Failed")
        state = None if is_over else self._state(sys.intern(owner.uid))
        return Cached(key, metadata.name, metadata.resource_version, state)

    def _state(self, owner_uid: str) -> PodState:
        metadata = self.metadata
        labels, annotations = metadata.labels, metadata.annotations
        since = seconds_of(annotations.get(names.BUSY_SINCE_ANNOTATION))
        cost = stored = annotations.get(names.COST_ANNOTATION)
        marks = Marks(names.DRAINING_LABEL in labels)
        if since is not None:
            marks = Marks(marks.draining, int(since), stored == OVERDUE_COST)
        marked_by = labels.get(names.MARKED_BY_LABEL, "")
        if marked_by and stored in (DRAINING_COST, OVERDUE_COST, BUSY_COST):
            cost = annotations.get(names.OWN_COST_ANNOTATION)
        ordinal = metadata.name.rpartition("-")[2] if STATEFUL_SET_LABEL in labels else ""
        pod = Pod(
            name=metadata.name,
            uid=metadata.uid,
            address=self.status.address,
            stage=self._stage(),
            created_at=seconds_of(metadata.creation_timestamp) or 0,
            ordinal=int(ordinal) if ordinal.isdecimal() else None,
            labelled_busy=labels.get(names.BUSY_LABEL) == "true",
            own_cost=int(cost) if cost and cost.removeprefix("-")[:12].isdecimal() else 0,
            marks=UNMARKED if marks == UNMARKED else marks,
            marks_hold=stored == cost_of(marks, cost) and bool(marked_by) == (marks != UNMARKED),
        )
        return PodState(pod, owner_uid, cost, marked_by)

    def _stage(self) -> Stage:
        if not self.spec.node_name:
            return Stage.UNSCHEDULED
        if self.status.phase != "Running":
            return Stage.UNKNOWN if self.status.phase == "Unknown" else Stage.PENDING
        is_ready = any(c.type == "Ready" and c.status == "True" for c in self.status.conditions)
        return Stage.READY if is_ready else Stage.NOT_READY


def following(old: Cached | None, new: Cached) -> Cached:
    """`new`, with what only a pod's earlier versions can tell."""
    if not (old and isinstance(new.value, PodState) and old.value):
        return new
    was, pod = old.value.pod, new.value.pod
    if not (breaks := was.breaks + (was.labelled_busy and not pod.labelled_busy)):
        return new
    return replace(new, value=replace(new.value, pod=replace(pod, breaks=breaks)))


def cost_of(marks: Marks, own: str | None) -> str | None:
    if marks.draining:
        return DRAINING_COST
    if marks.busy_since is None:
        return own
    return OVERDUE_COST if marks.overdue else BUSY_COST


class _Container(_Part):
    name: str = ""
    env: list[Any] | None = None
    env_from: list[Any] | None = None
    resources: dict[str, Any] | None = None


class _TemplateSpec(_Part):
    service_account_name: str = ""
    containers: list[_Container] = []
    init_containers: list[_Container] = []
    resources: dict[str, Any] | None = None


class _Template(_Part):
    spec: _TemplateSpec = msgspec.field(default_factory=_TemplateSpec)


class _Ordinals(_Part):
    start: int = 0


class _WorkloadSpec(_Part):
    replicas: int = 0
    template: _Template = msgspec.field(default_factory=_Template)
    ordinals: _Ordinals | None = None


class _WorkloadStatus(_Part):
    replicas: int = 0
    updated_replicas: int = 0
    selector: str = ""


class _ReplicasField(_Part, rename={"replicas": "f:replicas"}):
    replicas: dict[str, Any] | None = None


class _SpecField(_Part, rename={"spec": "f:spec"}):
    spec: _ReplicasField | None = None


class _Manager(_Part):
    manager: str = ""
    fields_v1: _SpecField | None = None


class _Managed(_Named):
    managed_fields: list[_Manager] = []

    @property
    def replicas_manager(self) -> str:
        owners = [m for m in self.managed_fields if m.fields_v1 and m.fields_v1.spec]
        found = (m.manager for m in owners if m.fields_v1.spec.replicas is not None)  # type: ignore[union-attr]
        return sys.intern(next(found, ""))


class WorkloadState(msgspec.Struct, frozen=True, gc=False):
    uid: str
    replicas: int
    last_writer: str = ""
    template: bytes = b"{}"
    """Only what triggers and their checks read. Bytes, because a fleet of decoded ones is large."""
    first_ordinal: int = 0
    has_old_pods: bool = False


class WorkloadObject(_Part):
    """A Deployment, a StatefulSet, or the Scale of anything."""

    metadata: _Managed
    spec: _WorkloadSpec = msgspec.field(default_factory=_WorkloadSpec)
    status: _WorkloadStatus = msgspec.field(default_factory=_WorkloadStatus)

    def cached(self, kind: str) -> Cached:
        metadata, spec = self.metadata, self.spec
        state = WorkloadState(
            metadata.uid,
            spec.replicas,
            metadata.replicas_manager,
            msgspec.json.encode(spec.template),
            spec.ordinals.start if spec.ordinals else 0,
            self.status.updated_replicas < self.status.replicas,
        )
        key = (sys.intern(metadata.namespace), "apps", kind, sys.intern(metadata.name))
        value = None if metadata.deletion_timestamp else state
        return Cached(key, key[3], metadata.resource_version, value)


def template_of(manifest: Manifest) -> bytes:
    """Of a kind that may keep anything under `spec.template`."""
    try:
        template = msgspec.convert(value_at(manifest, "spec.template"), _Template)
    except msgspec.ValidationError:
        template = _Template()
    return msgspec.json.encode(template)


class _HpaStatus(_Part):
    conditions: list[_Condition] | None = None


class HpaState(msgspec.Struct, frozen=True, gc=False):
    name: str
    uid: str
    owner: tuple[str, str, str]
    """The API version, kind and name of its controller."""
    name_label: str
    is_exempt: bool
    """Its annotation allows a ScaledObject beside it."""
    written: bytes
    """Its spec, and the metadata that jobtide sets."""
    min_replicas: int
    metrics: tuple[ExternalMetric, ...]
    scaling_active: Condition | None


class HpaObject(_Part):
    metadata: _Metadata
    spec: Manifest = {}
    status: _HpaStatus = msgspec.field(default_factory=_HpaStatus)

    def cached(self) -> Cached:
        metadata, owner = self.metadata, self.metadata.controller
        target = [text_at(self.spec, f"scaleTargetRef.{key}") for key in ("apiVersion", "kind")]
        group, kind = sys.intern(target[0].rpartition("/")[0]), sys.intern(target[1])
        # The HPA controller finds a Deployment whichever old group an HPA names.
        if kind in ("Deployment", "StatefulSet") and group in ("", "extensions"):
            group = "apps"
        key = (
            sys.intern(metadata.namespace),
            group,
            kind,
            text_at(self.spec, "scaleTargetRef.name"),
        )
        parts = {
            "name": metadata.name,
            "labels": metadata.labels,
            "annotations": metadata.annotations,
            "ownerReferences": metadata.owner_references,
        }
        active = (c for c in self.status.conditions or () if c.type == "ScalingActive")
        state = HpaState(
            metadata.name,
            metadata.uid,
            (sys.intern(owner.api_version), sys.intern(owner.kind), owner.name),
            metadata.labels.get(names.NAME_LABEL, ""),
            metadata.annotations.get(names.HPA_OWNERSHIP_ANNOTATION) == "false",
            msgspec.json.encode({"metadata": parts, "spec": self.spec}),
            self.spec.get("minReplicas", 1),
            tuple(external_metrics(self.spec)),
            next(
                ((c.status, c.reason, "" if c.status == "True" else c.message) for c in active),
                None,
            ),
        )
        return Cached(key, metadata.name, metadata.resource_version, state)
