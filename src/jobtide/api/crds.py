"""The CustomResourceDefinitions, generated from the types that jobtide checks manifests with."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import msgspec

from jobtide.api.authentication import AuthenticationSpec
from jobtide.api.cloudevents import (
    EVENTING_GROUPS,
    ONE_FILTER,
    SOURCE_KINDS,
    CloudEventSourceFields,
)
from jobtide.api.common import MAX_NAME_LENGTH
from jobtide.api.groups import GROUPS, JOBTIDE, KEDA, VERSION, Group
from jobtide.api.jobpool import POOL_KIND, JobPoolFields, JobPoolStatus
from jobtide.api.scaledjob.schema import SpecFields
from jobtide.api.scaledobject.schema import ScaledObjectFields
from jobtide.manifests.values import Manifest

OWN_CRD_LABEL = ("app.kubernetes.io/part-of", "jobtide")
"""Tells jobtide's `keda.sh` CRDs from KEDA's. Helm rewrites `managed-by`, so that cannot."""

_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
_KEPT = ("description", "enum", "minimum", "maximum", "minLength", "minItems", "maxItems")
_SHORT_NAMES = {
    "ScaledJob": ["sj"],
    "ScaledObject": ["so"],
    "TriggerAuthentication": ["ta", "triggerauth"],
    "ClusterTriggerAuthentication": ["cta", "clustertriggerauth"],
}
_SPECS: dict[str, type[msgspec.Struct]] = {
    "ScaledJob": SpecFields,
    "ScaledObject": ScaledObjectFields,
}
SPEC_TYPES: dict[str, type[msgspec.Struct]] = {
    **_SPECS,
    "TriggerAuthentication": AuthenticationSpec,
    "ClusterTriggerAuthentication": AuthenticationSpec,
    **dict.fromkeys(SOURCE_KINDS, CloudEventSourceFields),
    POOL_KIND: JobPoolFields,
}
"""Each kind that jobtide serves, and the type of its `spec`."""
CLUSTER_KINDS = ("ClusterTriggerAuthentication", "ClusterCloudEventSource", POOL_KIND)
_NAME_RULE = {
    "rule": f"size(self.metadata.name) <= {MAX_NAME_LENGTH}",
    "message": f"metadata.name becomes a label value: use at most {MAX_NAME_LENGTH} characters",
}
_BOUNDS_RULE = {
    "rule": "!has(self.minReplicaCount)"
    " || self.minReplicaCount <= (has(self.maxReplicaCount) ? self.maxReplicaCount : 100)",
    "message": "minReplicaCount is above maxReplicaCount, whose default is 100: lower it",
}
_FILTER_RULE = {
    "rule": "!has(self.includedEventTypes) || size(self.includedEventTypes) == 0"
    " || !has(self.excludedEventTypes) || size(self.excludedEventTypes) == 0",
    "message": ONE_FILTER,
}
_REPLICA_COUNTS = {
    "replicas": "The target's replica count.",
    "busy": "The target's pods that are known to hold work.",
    "backlog": "The work that the triggers report. Absent while that is unknown.",
}
_JOB_COUNTS = {
    "backlog": "The work that the triggers report. Absent while that is unknown.",
    "starting": "Jobs whose pods do not run yet.",
    "running": "Jobs with a running pod.",
    "terminating": "Jobs whose pods are ending, and still hold their slots.",
    "outdated": "Those of the starting, running and terminating Jobs that have an old template.",
}
_COUNTS = {"ScaledJob": _JOB_COUNTS, "ScaledObject": _REPLICA_COUNTS}
_USERS = {
    f"{kind.lower()}s": {"type": "string", "description": f"The {kind}s that use it."}
    for kind in _SPECS
}


def crds(groups: Iterable[str] = GROUPS) -> list[Manifest]:
    kinds = (*_SHORT_NAMES, *SOURCE_KINDS, POOL_KIND)
    return [_crd(group, kind) for group in groups for kind in kinds if group in groups_of(kind)]


def groups_of(kind: str) -> dict[str, Group]:
    """The API groups that have the kind, each by that of the ScaledJobs that go with it."""
    if kind == POOL_KIND:
        return {JOBTIDE.name: JOBTIDE}
    return EVENTING_GROUPS if kind in SOURCE_KINDS else GROUPS


def _column(name: str, path: str, kind: str = "string") -> Manifest:
    return {"name": name, "type": kind, "jsonPath": path}


def _condition_column(name: str) -> Manifest:
    return _column(name, f'.status.conditions[?(@.type=="{name}")].status')


def _columns(kind: str) -> list[Manifest]:
    if kind in SOURCE_KINDS:
        return [_condition_column("Active")]
    if kind == POOL_KIND:
        return [
            _column("Max", ".spec.maxJobs", "integer"),
            _column("Used", ".status.used", "integer"),
            _column("Waiting", ".status.waiting", "integer"),
            _condition_column("Ready"),
            _column("Shares", ".status.shares"),
        ]
    if kind not in _SPECS:
        return [
            _column("PodIdentity", ".spec.podIdentity.provider"),
            _column("Secret", ".spec.secretTargetRef[*].name"),
            _column("Env", ".spec.env[*].name"),
            _column("VaultAddress", ".spec.hashiCorpVault.address"),
        ]
    scales = kind == "ScaledObject"
    target = [
        _column("ScaleTargetKind", ".status.scaleTargetKind"),
        _column("ScaleTargetName", ".spec.scaleTargetRef.name"),
    ]
    return [
        *(target if scales else ()),
        _column("Min", ".spec.minReplicaCount", "integer"),
        _column("Max", ".spec.maxReplicaCount", "integer"),
        *map(_condition_column, ("Ready", "Active", *["Fallback"] * scales, "Paused")),
        *(_column(name.title(), f".status.{name}", "integer") for name in _COUNTS[kind]),
        _column("Triggers", ".status.triggersTypes"),
        _column("Authentications", ".status.authenticationsTypes"),
    ]


def _crd(group: str, kind: str) -> Manifest:
    spec = _schema_of(SPEC_TYPES[kind])
    plural = f"{kind.lower()}s"
    root: Manifest = {
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": spec,
            "status": {"type": "object", **_ANYTHING},
        },
    }
    if kind == "ScaledJob":
        spec["properties"]["jobTargetRef"] |= _ANYTHING
        del spec["properties"]["jobTargetRef"]["additionalProperties"]
    if kind == "ScaledObject":
        spec["x-kubernetes-validations"] = [_BOUNDS_RULE]
    if kind in SOURCE_KINDS:
        group = EVENTING_GROUPS[group].name
        spec["properties"]["eventSubscription"]["x-kubernetes-validations"] = [_FILTER_RULE]
    if kind in _SPECS:
        root["x-kubernetes-validations"] = [_NAME_RULE]
        root["properties"]["status"]["properties"] = {
            name: {"type": "integer", "description": text} for name, text in _COUNTS[kind].items()
        }
    elif kind == POOL_KIND:
        root["x-kubernetes-validations"] = [_NAME_RULE]
        root["properties"]["status"]["properties"] = _schema_of(JobPoolStatus)["properties"]
    elif kind.endswith("Authentication"):
        root["properties"]["status"]["properties"] = _USERS
    if (group, kind) == (KEDA.name, "ScaledObject"):
        _admit_what_keda_stores(root)
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "labels": dict([OWN_CRD_LABEL])},
        "spec": {
            "group": group,
            "scope": "Cluster" if kind in CLUSTER_KINDS else "Namespaced",
            "names": {
                "kind": kind,
                "listKind": f"{kind}List",
                "plural": plural,
                "singular": kind.lower(),
                **({"shortNames": _SHORT_NAMES[kind]} if kind in _SHORT_NAMES else {}),
            },
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": root},
                    "additionalPrinterColumns": [
                        *_columns(kind),
                        _column("Age", ".metadata.creationTimestamp", "date"),
                    ],
                }
            ],
        },
    }


def _admit_what_keda_stores(root: Manifest) -> None:
    """Drop the rules that KEDA's CRD lacks, and leave them to the parser.

    A stored object that broke one could not be edited, nor lose its finalizer.
    """
    del root["x-kubernetes-validations"]
    spec = root["properties"]["spec"]["properties"]
    del spec["triggers"]["maxItems"]
    hpa = spec["advanced"]["properties"]["horizontalPodAutoscalerConfig"]
    pending = [spec["triggers"]["items"]["properties"]["metricType"], hpa]
    for node in pending:
        for rule in ("enum", "minimum", "maximum"):
            node.pop(rule, None)
        pending.extend(node.get("items", node).get("properties", {}).values())


def _schema_of(fields: type[msgspec.Struct]) -> Manifest:
    schema = msgspec.json.schema(fields)
    return _structural(schema, schema["$defs"])


def _structural(node: Manifest, definitions: Manifest) -> Manifest:
    """JSON Schema in the form Kubernetes takes: no references, no unions, every node typed.

    Defaults are left out, so that the stored spec equals the applied one.
    """
    own: dict[str, Any] = {key: node[key] for key in _KEPT if key in node}
    if "$ref" in node:
        return _structural(definitions[node["$ref"].rsplit("/", 1)[1]], definitions) | own
    if "anyOf" in node:
        options = [option for option in node["anyOf"] if option.get("type") != "null"]
        if len(options) == 1:
            return _structural(options[0], definitions) | own
        if {option.get("type") for option in options} == {"integer", "string"}:
            return {"x-kubernetes-int-or-string": True} | own
        return _ANYTHING | own
    if "enum" in node:
        choices = [choice for choice in node["enum"] if choice]
        return own | {"type": "string", "enum": [*choices, ""]}
    if "type" not in node:
        return _ANYTHING | own
    own["type"] = node["type"]
    if "properties" in node:
        own["properties"] = {k: _structural(v, definitions) for k, v in node["properties"].items()}
        if node.get("required"):
            own["required"] = node["required"]
    elif node["type"] == "object":
        own["additionalProperties"] = _structural(node.get("additionalProperties", {}), definitions)
    elif node["type"] == "array":
        own["items"] = _structural(node.get("items", {}), definitions)
    return own
