"""Whoever else sets the target's count is reported, and not fought."""

import pytest

from jobtide.api.scaledobject.names import TRANSFER_HPA_ANNOTATION
from tests.support.applied import Applied
from tests.support.manifests import merged
from tests.support.waiting import eventually
from tests.support.workloads import scaled_object

pytestmark = pytest.mark.usefixtures("operator")

HPA = {
    "apiVersion": "autoscaling/v2",
    "kind": "HorizontalPodAutoscaler",
    "metadata": {"name": "leftover"},
    "spec": {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "work"},
        "maxReplicas": 5,
    },
}


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
def test_a_leftover_hpa_holds_the_object_until_it_is_gone(kube, deploy, queue, group):
    target = deploy(replicas=1)
    kube.create(HPA)
    work = Applied(kube, scaled_object(queue.trigger(), group=group, minReplicaCount=3))

    assert work.wait_for("Ready", "False", saying="HPA leftover")["reason"] == "OtherWriter"
    assert (target.replicas(), work.hpa()) == (1, None)

    kube.delete(HPA)
    target.wait_for(3)


def test_an_hpa_is_taken_over_when_the_annotation_says_so(kube, deploy, queue):
    deploy(replicas=1)
    uid = kube.create(HPA)["metadata"]["uid"]
    advanced = {"horizontalPodAutoscalerConfig": {"name": "leftover"}}
    spec = {"group": "keda.sh", "minReplicaCount": 1, "advanced": advanced}
    work = Applied(kube, scaled_object(queue.trigger(), **spec))
    work.wait_for("Ready", "False", saying=TRANSFER_HPA_ANNOTATION)

    work.edit(metadata={"annotations": {TRANSFER_HPA_ANNOTATION: "true"}})

    hpa = eventually(work.hpa)
    assert (hpa["metadata"]["uid"], hpa["spec"]["maxReplicas"]) == (uid, 100)
    work.wait_for("Ready")


def test_a_second_scaled_object_waits_until_the_first_is_paused(kube, deploy, queue):
    target = deploy()
    first = Applied(kube, scaled_object(queue.trigger(), minReplicaCount=1))
    rival = {"name": "work-too", "scaleTargetRef": {"name": "work"}, "minReplicaCount": 3}
    second = Applied(kube, scaled_object(queue.trigger(), **rival))

    second.wait_for("Ready", "False", saying="ScaledObject work already scales Deployment work")
    target.wait_for(1)

    first.pause()
    target.wait_for(3)
    second.wait_for("Ready")


def test_a_tool_that_keeps_setting_the_count_is_named_and_left_to_it(kube, deploy, queue):
    target = deploy(replicas=1)
    work = Applied(kube, scaled_object(queue.trigger(), minReplicaCount=3))

    def sync():
        eventually(target.replicas, 3)
        kube.apply(merged(target.manifest, {"spec": {"replicas": 1}}), fieldManager="gitops")

    sync()
    work.wait_for("Warning", saying='"gitops" has set')
    sync()
    sync()

    assert work.wait_for("Ready", "False", saying='"gitops" keeps')["reason"] == "OtherWriter"
    assert target.replicas() == 1
    work.edit(maxReplicaCount=10)
    eventually(target.replicas, 3)
