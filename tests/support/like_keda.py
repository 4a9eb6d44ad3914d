"""What KEDA leaves in a cluster: CRDs that drop whatever they do not list, its Jobs and HPAs."""

from datetime import UTC, datetime

from jobtide.api.groups import GENERATION_ANNOTATION, KEDA, KEDA_FINALIZER
from tests.support.manifests import job

_TEXT, _NUMBER, _FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
_NAME_LABEL = "scaledobject.keda.sh/name"
_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def pruning_crds():
    """Four `keda.sh` kinds, with no field of jobtide's in spec or status."""
    login = _fields("", secretTargetRef=_list_of(_fields("parameter name key")))
    users = _fields("scaledjobs scaledobjects")
    return [
        _scaled_job_crd(),
        _scaled_object_crd(),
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
    metadata = {
        "name": None,
        "generateName": f"{work.name}-",
        "labels": labels | {"app.kubernetes.io/managed-by": "keda-operator"},
        "annotations": {GENERATION_ANNOTATION: str(generation)},
        "ownerReferences": [_owner(work)],
    }
    return work.kube.create(job(metadata=metadata, template={"metadata": {"labels": labels}}))


def confirm_pause(work):
    paused = {"type": "Paused", "status": "True", "reason": "ScaledJobPaused"}
    work.kube.patch(work.manifest, {"status": {"conditions": [paused]}}, subresource="status")


def scale(work, metrics, *, active=True, falling_back=False):
    """Leave an `Applied` ScaledObject of a Deployment as KEDA does while it scales it.

    `metrics` has each trigger's target by the name of its metric. Returns that HPA.
    """
    kube, spec, label = work.kube, work.manifest["spec"], {_NAME_LABEL: work.name}
    advanced = {"scalingModifiers": {}} | spec["advanced"] if "advanced" in spec else None
    metadata = {"labels": label, "finalizers": [KEDA_FINALIZER]}
    kube.patch(work.manifest, {"metadata": metadata, "spec": {"advanced": advanced}})
    hpa = kube.create(_hpa(work, metrics))
    states = [
        ("Ready", "True", "ScaledObjectReady"),
        ("Active", "True", "ScalerActive") if active else ("Active", "False", "ScalerCooldown"),
        ("Fallback", str(falling_back), "FallbackExists" if falling_back else "NoFallbackFound"),
        ("Paused", "False"),
        ("HPAActive", "True", "HPAActive"),
    ]
    kind = {"group": "apps", "version": "v1", "kind": "Deployment", "resource": "deployments"}
    status = {
        "conditions": [dict(zip(("type", "status", "reason"), c, strict=False)) for c in states],
        "hpaName": hpa["metadata"]["name"],
        "externalMetricNames": list(metrics),
        "triggersActivity": {name: {"isActive": active} for name in metrics},
        "triggersTypes": "redis",
        "authenticationsTypes": "",
        "lastActiveTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "originalReplicaCount": 0,
        "scaleTargetKind": "apps/v1.Deployment",
        "scaleTargetGVKR": kind,
    }
    if falling_back:
        status["health"] = {name: {"numberOfFailures": 54, "status": "Failing"} for name in metrics}
    kube.patch(work.manifest, {"status": status}, subresource="status")
    return hpa


def _hpa(work, metrics):
    spec, label = work.manifest["spec"], {_NAME_LABEL: work.name}
    config = spec.get("advanced", {}).get("horizontalPodAutoscalerConfig", {})
    name = config.get("name", f"keda-hpa-{work.name}")
    marks = {"name": name, "part-of": work.name, "version": "2.20.2", "managed-by": "keda-operator"}
    labels = {f"app.kubernetes.io/{key}": text for key, text in marks.items()}
    labels |= work.manifest["metadata"].get("labels", {}) | label
    if modifiers := spec.get("advanced", {}).get("scalingModifiers"):
        metrics = {"composite-metric": modifiers["target"]}
    sources = [
        {
            "metric": {"name": metric, "selector": {"matchLabels": label}},
            "target": {"type": "AverageValue", "averageValue": target},
        }
        for metric, target in metrics.items()
    ]
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": name, "labels": labels, "ownerReferences": [_owner(work)]},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment"}
            | spec["scaleTargetRef"],
            "minReplicas": spec.get("minReplicaCount") or 1,
            "maxReplicas": spec.get("maxReplicaCount", 100),
            "metrics": [{"type": "External", "external": source} for source in sources],
            "behavior": config.get("behavior"),
        },
    }


def _owner(work):
    owner = {"apiVersion": KEDA.api_version, "kind": work.manifest["kind"], "name": work.name}
    return owner | {"uid": work.uid, "controller": True, "blockOwnerDeletion": True}


def _scaled_job_crd():
    counts = "pollingInterval minReplicaCount maxReplicaCount"
    counts += " successfulJobsHistoryLimit failedJobsHistoryLimit"
    spec = _fields(
        "envSourceContainerName rolloutStrategy",
        jobTargetRef=_OPEN,
        triggers=_triggers(),
        rollout=_fields("strategy propagationPolicy"),
        scalingStrategy=_fields("strategy multipleScalersCalculation"),
        **dict.fromkeys(counts.split(), _NUMBER),
    )
    return _crd("ScaledJob", "Namespaced", spec, _status())


def _scaled_object_crd():
    counts = "pollingInterval cooldownPeriod initialCooldownPeriod"
    counts += " minReplicaCount maxReplicaCount idleReplicaCount"
    spec = _fields(
        "",
        scaleTargetRef=_fields("apiVersion kind name envSourceContainerName"),
        triggers=_triggers(metricType=_TEXT, useCachedMetrics=_FLAG),
        fallback=_fields(
            "", behavior=_TEXT | {"default": "static"}, failureThreshold=_NUMBER, replicas=_NUMBER
        ),
        advanced=_fields(
            "",
            horizontalPodAutoscalerConfig=_fields("name", behavior=_OPEN),
            restoreToOriginalReplicaCount=_FLAG,
            scalingModifiers=_fields("formula target activationTarget metricType"),
        ),
        **dict.fromkeys(counts.split(), _NUMBER),
    )
    parts = "group version kind resource"
    status = _status(
        "scaleTargetKind hpaName compositeScalerName",
        scaleTargetGVKR=_fields(parts) | {"required": parts.split()},
        originalReplicaCount=_NUMBER,
        pausedReplicaCount=_NUMBER,
        externalMetricNames=_list_of(_TEXT),
        resourceMetricNames=_list_of(_TEXT),
        health=_map_of(_fields("status", numberOfFailures=_NUMBER)),
    )
    return _crd("ScaledObject", "Namespaced", spec, status)


def _triggers(**others):
    login = _fields("name kind")
    trigger = _fields("type name", metadata=_map_of(_TEXT), authenticationRef=login, **others)
    return _list_of(trigger | {"required": ["type", "metadata"]})


def _status(texts="", **others):
    condition = _fields("type status reason message") | {"required": ["type", "status"]}
    return _fields(
        f"triggersTypes authenticationsTypes {texts}",
        lastActiveTime=_TEXT | {"format": "date-time"},
        conditions=_list_of(condition),
        triggersActivity=_map_of(_fields("", isActive=_FLAG)),
        **others,
    )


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
