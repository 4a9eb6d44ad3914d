"""What a `keda.sh` ScaledObject's HPA, status and events look like. No HPA needs a metric here."""

import pytest

from jobtide.api.scaledobject import names
from tests.support.applied import Applied
from tests.support.waiting import eventually
from tests.support.workloads import scaled_object

pytestmark = pytest.mark.usefixtures("operator")

CPU = {"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}}
REQUESTS = {"resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}}


def keda(*triggers, **spec):
    return scaled_object(*triggers, group="keda.sh", **spec)


def bounds(work):
    spec = (work.hpa() or {}).get("spec", {})
    return spec.get("minReplicas"), spec.get("maxReplicas")


def test_the_hpa_and_status_are_as_on_keda(kube, deploy, queue):
    deploy(replicas=2, container=REQUESTS)
    metadata = {
        "labels": {"team": "media", "cost": "high"},
        "annotations": {names.HPA_EXCLUDED_LABELS_ANNOTATION: "cost", "note": "copied"},
    }
    triggers = CPU, queue.trigger(listLength="5")
    work = Applied(kube, keda(*triggers, metadata=metadata, minReplicaCount=2, maxReplicaCount=9))

    hpa, metric = eventually(work.hpa), f"s1-redis-{queue.name}"
    assert hpa["metadata"]["name"] == "keda-hpa-work"
    assert hpa["metadata"]["annotations"]["note"] == "copied"
    labels = hpa["metadata"]["labels"]
    assert labels.pop("app.kubernetes.io/version")
    assert labels == {
        "app.kubernetes.io/name": "keda-hpa-work",
        "app.kubernetes.io/part-of": "work",
        "app.kubernetes.io/managed-by": "keda-operator",
        names.NAME_LABEL: "work",
        "team": "media",
    }
    external, resource = hpa["spec"]["metrics"]
    assert external["external"] == {
        "metric": {"name": metric, "selector": {"matchLabels": {names.NAME_LABEL: "work"}}},
        "target": {"type": "AverageValue", "averageValue": "5"},
    }
    assert resource["resource"]["target"] == {"type": "Utilization", "averageUtilization": 60}
    assert bounds(work) == (2, 9)

    work.wait_for("HPAActive", "False")
    expected = {
        "scaleTargetKind": "apps/v1.Deployment",
        "scaleTargetGVKR": {
            "group": "apps",
            "version": "v1",
            "kind": "Deployment",
            "resource": "deployments",
        },
        "originalReplicaCount": 2,
        "externalMetricNames": [metric],
        "resourceMetricNames": ["cpu"],
        "hpaName": "keda-hpa-work",
        "triggersTypes": "cpu,redis",
        "triggersActivity": {metric: {"isActive": False}},
    }
    assert {key: work.status[key] for key in expected} == expected
    assert work.conditions()["Ready"] == ("True", "ScaledObjectReady")
    assert work.stored["metadata"]["labels"][names.NAME_LABEL] == "work"
    eventually(lambda: {"ScaledObjectReady", "KEDAScalersStarted"} <= work.reasons())


def test_the_hpa_follows_edits_and_is_put_right_when_it_is_changed_or_deleted(kube, deploy, queue):
    deploy()
    work = Applied(kube, keda(queue.trigger(), metadata={"labels": {"team": "media"}}))
    first = eventually(work.hpa)

    work.edit(maxReplicaCount=7, metadata={"labels": {"team": None}})
    eventually(lambda: bounds(work), (1, 7))
    eventually(lambda: "team" not in work.hpa()["metadata"]["labels"])
    kube.patch(first, {"spec": {"maxReplicas": 50}})
    eventually(lambda: bounds(work), (1, 7))
    kube.delete(first)
    eventually(lambda: (hpa := work.hpa()) and hpa["metadata"]["uid"] != first["metadata"]["uid"])

    work.edit(advanced={"horizontalPodAutoscalerConfig": {"name": "renamed"}})
    listed = lambda: [hpa["metadata"]["name"] for hpa in kube.list("HorizontalPodAutoscaler")]  # noqa: E731
    eventually(listed, ["renamed"])
    kube.delete(work.manifest)
    eventually(listed, [])


def test_an_object_that_was_never_active_goes_to_zero_after_the_initial_cooldown(
    kube, deploy, queue
):
    target = deploy(replicas=2)
    work = Applied(kube, keda(queue.trigger(), initialCooldownPeriod=3600))
    eventually(lambda: work.conditions().get("Active"), ("False", "ScalerCooldown"))
    assert target.replicas() == 2

    work.edit(initialCooldownPeriod=0)

    target.wait_for(0)


def test_activation_needs_more_than_the_activation_value_or_the_annotation(kube, deploy, queue):
    target = deploy()
    queue.push(2)
    work = Applied(kube, keda(queue.trigger(activationListLength="2"), cooldownPeriod=0))
    work.wait_for("Active", "False")
    assert target.replicas() == 0

    queue.push()
    target.wait_for(1)
    queue.pop()
    target.wait_for(0)
    work.edit(metadata={"annotations": {names.FORCE_ACTIVATION_ANNOTATION: "true"}})
    target.wait_for(1)


def test_the_hpa_is_held_at_an_idle_count_above_zero(kube, deploy, queue):
    target = deploy(replicas=3)
    work = Applied(kube, keda(queue.trigger(), idleReplicaCount=1, minReplicaCount=3))
    target.wait_for(1)
    assert bounds(work) == (1, 1)

    queue.push()

    target.wait_for(3)
    assert bounds(work) == (3, 100)


def test_cpu_needs_a_request_or_a_default_for_one(kube, deploy):
    deploy(replicas=1)
    work = Applied(kube, keda(CPU, minReplicaCount=1))
    work.wait_for("Ready", "False", saying="set its resources.requests.cpu")

    limits = {"limits": [{"type": "Container", "default": {"cpu": "1"}}]}
    kube.create(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "all"}, "spec": limits}
    )
    work.edit(maxReplicaCount=5)

    work.wait_for("Ready")
    assert work.conditions()["Active"][0] == "True"


def test_under_jobtide_sh_the_queue_steers_the_minimum_of_an_hpa_for_cpu(kube, deploy, queue):
    target = deploy(container=REQUESTS)
    work = Applied(kube, scaled_object(CPU, queue.trigger()))
    queue.push(4)

    target.wait_for(4)

    assert bounds(work) == (4, 100)
    assert [metric["type"] for metric in work.hpa()["spec"]["metrics"]] == ["Resource"]


def test_an_edit_that_is_not_valid_leaves_the_count_and_the_hpa(kube, deploy, queue):
    target = deploy(replicas=2)
    queue.push()
    work = Applied(kube, keda(queue.trigger() | {"name": "near"}))
    uid = eventually(work.hpa)["metadata"]["uid"]

    work.edit(advanced={"scalingModifiers": {"formula": "naer + 1", "target": "1"}})

    assert work.wait_for("Ready", "False", saying="naer")["reason"] == "ScaledObjectCheckFailed"
    assert (target.replicas(), work.hpa()["metadata"]["uid"]) == (2, uid)
    assert work.status["hpaName"] == "keda-hpa-work"


def test_an_authentication_names_the_scaled_objects_that_use_it(kube, deploy, queue):
    deploy()
    authentication = kube.create(
        {
            "apiVersion": "keda.sh/v1alpha1",
            "kind": "TriggerAuthentication",
            "metadata": {"name": "login"},
            "spec": {},
        }
    )
    work = Applied(kube, keda(queue.trigger() | {"authenticationRef": {"name": "login"}}))

    eventually(lambda: kube.get(authentication).get("status"), {"scaledobjects": "work"})
    eventually(lambda: work.status.get("authenticationsTypes"), "login")
    kube.delete(work.manifest)
    eventually(lambda: kube.get(authentication).get("status"), {"scaledobjects": ""})
    eventually(lambda: "ScaledObjectDeleted" in work.reasons())
