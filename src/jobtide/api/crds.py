"""The CustomResourceDefinitions, generated from the types that jobtide checks manifests with."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import msgspec

from jobtide.api.authentication import AuthenticationSpec
from jobtide.api.groups import GROUPS, VERSION
from jobtide.api.scaledjob.schema import MAX_NAME_LENGTH, SpecFields
from jobtide.manifests.values import Manifest

OWN_CRD_LABEL = ("app.kubernetes.io/part-of", "jobtide")
"""Tells jobtide's `keda.sh` CRDs from KEDA's. Helm rewrites `managed-by`, so that cannot."""

_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
_KEPT = ("description", "enum", "minimum", "maximum", "minLength", "minItems", "maxItems")
_COUNTS = {
    "backlog": "The work that the triggers report. Absent while that is unknown.",
    "starting": "Jobs whose pods do not run yet.",
    "running": "Jobs with a running pod.",
    "terminating": "Jobs whose pods are ending, and still hold their slots.",
    "outdated": "Those of the starting, running and terminating Jobs that have an old template.",
}


def crds(groups: Iterable[str] = GROUPS) -> list[Manifest]:
    scaled_job = _schema_of(SpecFields)
    scaled_job["properties"]["jobTargetRef"] |= _ANYTHING
    del scaled_job["properties"]["jobTargetRef"]["additionalProperties"]
    auth = _schema_of(AuthenticationSpec)
    auth_columns = [
        _column("PodIdentity", ".spec.podIdentity.provider"),
        _column("Secret", ".spec.secretTargetRef[*].name"),
        _column("Env", ".spec.env[*].name"),
        _column("VaultAddress", ".spec.hashiCorpVault.address"),
    ]
    columns = [
        _column("Min", ".spec.minReplicaCount", "integer"),
        _column("Max", ".spec.maxReplicaCount", "integer"),
        *(
            _column(name, f'.status.conditions[?(@.type=="{name}")].status')
            for name in ("Ready", "Active", "Paused")
        ),
        *(_column(name.title(), f".status.{name}", "integer") for name in _COUNTS),
        _column("Triggers", ".status.triggersTypes"),
        _column("Authentications", ".status.authenticationsTypes"),
    ]
    name_rule = {
        "rule": f"size(self.metadata.name) <= {MAX_NAME_LENGTH}",
        "message": f"metadata.name becomes a label value: use at most {MAX_NAME_LENGTH} characters",
    }
    return [
        crd
        for group in groups
        for crd in (
            _crd(group, "ScaledJob", ["sj"], scaled_job, columns, [name_rule]),
            _crd(group, "TriggerAuthentication", ["ta", "triggerauth"], auth, auth_columns),
            _crd(
                group,
                "ClusterTriggerAuthentication",
                ["cta", "clustertriggerauth"],
                auth,
                auth_columns,
            ),
        )
    ]


def _column(name: str, path: str, kind: str = "string") -> Manifest:
    return {"name": name, "type": kind, "jsonPath": path}


def _crd(
    group: str,
    kind: str,
    short_names: list[str],
    spec: Manifest,
    columns: list[Manifest],
    rules: list[Manifest] | None = None,
) -> Manifest:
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
    if rules:
        root["x-kubernetes-validations"] = rules
    if kind == "ScaledJob":
        root["properties"]["status"]["properties"] = {
            name: {"type": "integer", "description": text} for name, text in _COUNTS.items()
        }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "labels": dict([OWN_CRD_LABEL])},
        "spec": {
            "group": group,
            "scope": "Cluster" if kind.startswith("Cluster") else "Namespaced",
            "names": {
                "kind": kind,
                "listKind": f"{kind}List",
                "plural": plural,
                "singular": kind.lower(),
                "shortNames": short_names,
            },
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": root},
                    "additionalPrinterColumns": [
                        *columns,
                        _column("Age", ".metadata.creationTimestamp", "date"),
                    ],
                }
            ],
        },
    }


def _schema_of(struct: type[msgspec.Struct]) -> Manifest:
    schema = msgspec.json.schema(struct)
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
