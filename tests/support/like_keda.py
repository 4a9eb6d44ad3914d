"""What KEDA leaves in a cluster: CRDs that drop whatever they do not list, and its Jobs."""

from jobtide.api.groups import GENERATION_ANNOTATION, KEDA, KEDA_FINALIZER
from tests.support.manifests import job

_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def pruning_crds():
    """The three `keda.sh` kinds, with no field of jobtide's in spec or status."""
    trigger = _fields(
        "type name", metadata=_map_of(_TEXT), authenticationRef=_fields("name kind")
    ) | {"required": ["type", "metadata"]}
    counts = "pollingInterval minReplicaCount maxReplicaCount"
    counts += " successfulJobsHistoryLimit failedJobsHistoryLimit"
    spec = _fields(
        "envSourceContainerName rolloutStrategy",
        jobTargetRef=_OPEN,
        triggers=_list_of(trigger),
        rollout=_fields("strategy propagationPolicy"),
        scalingStrategy=_fields("strategy multipleScalersCalculation"),
        **dict.fromkeys(counts.split(), _NUMBER),
    )
    condition = _fields("type status reason message") | {"required": ["type", "status"]}
    status = _fields(
        "triggersTypes authenticationsTypes",
        lastActiveTime=_TEXT | {"format": "date-time"},
        conditions=_list_of(condition),
        triggersActivity=_map_of(_fields("", isActive={"type": "boolean"})),
    )
    login = _fields("", secretTargetRef=_list_of(_fields("parameter name key")))
    users = _fields("scaledjobs scaledobjects")
    return [
        _crd("ScaledJob", "Namespaced", spec, status),
        _crd("TriggerAuthentication", "Namespaced", login, users),
        _crd("ClusterTriggerAuthentication", "Cluster", login, users),
    ]


def source_status():
    """All that a CloudEventSource's status may hold."""
    return _fields("", conditions=_list_of(_fields("type status reason message")))


def add_finalizer(kube, manifest, *others):
    kube.patch(manifest, {"metadata": {"finalizers": [KEDA_FINALIZER, *others]}})


def create_job(work, generation=1):
    """One Job for an `Applied` ScaledJob, marked as KEDA marks it."""
    labels = {KEDA.name_label: work.name}
    owner = {"apiVersion": KEDA.api_version, "kind": "ScaledJob", "name": work.name}
    metadata = {
        "name": None,
        "generateName": f"{work.name}-",
        "labels": labels | {"app.kubernetes.io/managed-by": "keda-operator"},
        "annotations": {GENERATION_ANNOTATION: str(generation)},
        "ownerReferences": [
            owner | {"uid": work.uid, "controller": True, "blockOwnerDeletion": True}
        ],
    }
    return work.kube.create(job(metadata=metadata, template={"metadata": {"labels": labels}}))


def confirm_pause(work):
    paused = {"type": "Paused", "status": "True", "reason": "ScaledJobPaused"}
    work.kube.patch(work.manifest, {"status": {"conditions": [paused]}}, subresource="status")


def _fields(texts, /, **others):
    return {"type": "object", "properties": dict.fromkeys(texts.split(), _TEXT) | others}


def _list_of(item):
    return {"type": "array", "items": item}


def _map_of(value):
    return {"type": "object", "additionalProperties": value}


def _crd(kind, scope, spec, status):
    plural = f"{kind.lower()}s"
    version = {
        "name": "v1alpha1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": _fields("", spec=spec, status=status)},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{KEDA.name}"},
        "spec": {
            "group": KEDA.name,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        },
    }
