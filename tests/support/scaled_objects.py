"""ScaledObjects that KEDA accepts and those that its webhook refuses, as changes to a plain one."""

from tests.support.manifests import merged, redis_trigger
from tests.support.workloads import scaled_object

HPA = "spec.advanced.horizontalPodAutoscalerConfig"
MODIFIERS = "spec.advanced.scalingModifiers"

QUEUE = redis_trigger("redis.queues:6379") | {"name": "queue"}
CPU = {"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}}
MEMORY = {"type": "memory", "metricType": "AverageValue", "metadata": {"value": "512Mi"}}
CRON = {
    "type": "cron",
    "metadata": {
        "timezone": "UTC",
        "start": "0 8 * * *",
        "end": "0 18 * * *",
        "desiredReplicas": "2",
    },
}
FALLBACK = {"failureThreshold": 3, "replicas": 2}


def changed(group="jobtide.sh", **changes):
    return scaled_object(QUEUE, group=group, **changes)


def modifiers(**fields):
    return {"advanced": {"scalingModifiers": fields}}


def formula(text="queue * 2", **fields):
    return modifiers(**merged({"formula": text, "target": "2"}, fields))


def hpa(**fields):
    return {"advanced": {"horizontalPodAutoscalerConfig": fields}}


def scale_down(**rules):
    return hpa(behavior={"scaleDown": rules})


def annotated(annotations):
    return {"metadata": {"annotations": annotations}}


def autoscaler(name="old", target="work", **metadata):
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": name} | metadata,
        "spec": {"scaleTargetRef": reference, "maxReplicas": 3},
    }


def limit_range(**requests):
    return {
        "apiVersion": "v1",
        "kind": "LimitRange",
        "metadata": {"name": "defaults"},
        "spec": {"limits": [{"type": "Container", "defaultRequest": requests}]},
    }


ACCEPTED = {
    "nothing but a target and a trigger": {},
    "every count": {"minReplicaCount": 2, "maxReplicaCount": 2, "idleReplicaCount": 0},
    "an idle count of 0 with a written minimum of 0": {"minReplicaCount": 0, "idleReplicaCount": 0},
    "no cooldown": {"pollingInterval": 1, "cooldownPeriod": 0, "initialCooldownPeriod": 0},
    "empty parts": {"advanced": {"scalingModifiers": {}, "horizontalPodAutoscalerConfig": {}}},
    "empty words": {"scaleTargetRef": {"apiVersion": "", "kind": "", "envSourceContainerName": ""}},
    "a custom kind": {"scaleTargetRef": {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}},
    "a core kind": {"scaleTargetRef": {"apiVersion": "v1", "kind": "ReplicationController"}},
    "cpu and memory alone": {"triggers": [CPU, MEMORY], "minReplicaCount": 1},
    "cpu beside a queue, from zero": {"triggers": [CPU, QUEUE], "fallback": FALLBACK},
    "a cached value": {"triggers": [QUEUE | {"metricType": "Value", "useCachedMetrics": True}]},
    "a fallback to nothing": {"fallback": {"failureThreshold": 0, "replicas": 0}},
    "a formula": formula(activationTarget="-1.5", metricType="Value", target="0.5"),
    "a formula that falls back": formula("queue ?? 8")
    | {"fallback": FALLBACK | {"behavior": "scalingModifiers"}},
    "a whole behavior": scale_down(
        stabilizationWindowSeconds=3600,
        selectPolicy="Min",
        tolerance="50m",
        policies=[{"type": "Percent", "value": 100, "periodSeconds": 1800}],
    ),
    "a long name with a short one for the HPA": {"name": "a" * 63} | hpa(name="short"),
    "restoring": {"advanced": {"restoreToOriginalReplicaCount": True}},
}

REFUSED = {
    "a long name": ({"name": "a" * 64} | hpa(name="short"), "metadata.name"),
    "a long name for the HPA": (hpa(name="a" * 64) | {"triggers": [QUEUE, CPU]}, f"{HPA}.name"),
    "a name that makes the HPA's long": (
        {"name": "a" * 55, "triggers": [QUEUE, CPU]},
        f"{HPA}.name",
    ),
    "min above max": ({"minReplicaCount": 3, "maxReplicaCount": 2}, "spec.minReplicaCount"),
    "min above the default max": ({"minReplicaCount": 101}, "spec.minReplicaCount"),
    "idle at min": ({"minReplicaCount": 2, "idleReplicaCount": 2}, "spec.idleReplicaCount"),
    "idle with no min": ({"idleReplicaCount": 0}, "spec.idleReplicaCount"),
    "idle above min 0": ({"minReplicaCount": 0, "idleReplicaCount": 1}, "spec.idleReplicaCount"),
    "max 0": ({"maxReplicaCount": 0}, "spec.maxReplicaCount"),
    "no polling": ({"pollingInterval": 0}, "spec.pollingInterval"),
    "no triggers": ({"triggers": []}, "spec.triggers"),
    "no target": ({"scaleTargetRef": None}, "spec.scaleTargetRef"),
    "a target with no name": ({"scaleTargetRef": {"name": ""}}, "spec.scaleTargetRef.name"),
    "two triggers of one name": ({"triggers": [QUEUE, QUEUE]}, "spec.triggers[1].name"),
    "cached cron": (
        {"triggers": [CRON | {"useCachedMetrics": True}]},
        "spec.triggers[0].useCachedMetrics",
    ),
    "cached cpu": (
        {"triggers": [QUEUE, CPU | {"useCachedMetrics": True}]},
        "spec.triggers[1].useCachedMetrics",
    ),
    "cpu alone, from zero": ({"triggers": [CPU]}, "spec.minReplicaCount"),
    "cpu alone, with a fallback": (
        {"triggers": [CPU], "minReplicaCount": 1, "fallback": FALLBACK},
        "spec.fallback",
    ),
    "a fallback below zero": ({"fallback": FALLBACK | {"replicas": -1}}, "spec.fallback.replicas"),
    "a fallback to no formula": (
        {"fallback": FALLBACK | {"behavior": "scalingModifiers"}},
        "spec.fallback.behavior",
    ),
    "a target with no formula": (modifiers(target="2"), f"{MODIFIERS}.formula"),
    "a formula with no target": (formula(target=None), f"{MODIFIERS}.target"),
    "a target of zero": (formula(target="0"), f"{MODIFIERS}.target"),
    "a target that is no number": (formula(target="1_0"), f"{MODIFIERS}.target"),
    "a formula as a percentage": (formula(metricType="Utilization"), f"{MODIFIERS}.metricType"),
    "a formula that does not parse": (formula("queue +"), f"{MODIFIERS}.formula"),
    "a formula of an unknown name": (formula("other"), f"{MODIFIERS}.formula"),
    "a formula of cpu": (
        formula("load") | {"triggers": [QUEUE, CPU | {"name": "load"}]},
        f"{MODIFIERS}.formula",
    ),
}
"""Each with the field at fault."""

STORED_BY_KEDA = {
    "a long name": ({"name": "a" * 64} | hpa(name="short"), "metadata.name"),
    "an unknown metricType": (
        {"triggers": [QUEUE | {"metricType": "averageValue"}]},
        "spec.triggers[0].metricType",
    ),
    "an unknown selectPolicy": (
        scale_down(selectPolicy="max"),
        f"{HPA}.behavior.scaleDown.selectPolicy",
    ),
    "a long window": (
        scale_down(stabilizationWindowSeconds=7200),
        f"{HPA}.behavior.scaleDown.stabilizationWindowSeconds",
    ),
    "a policy of nothing": (
        scale_down(policies=[{"type": "Pods", "value": 0, "periodSeconds": 60}]),
        f"{HPA}.behavior.scaleDown.policies[0].value",
    ),
    "very many triggers": ({"triggers": [CRON] * 101}, "spec.triggers"),
}
"""KEDA's CRD lets these into a cluster, though jobtide cannot serve them."""
