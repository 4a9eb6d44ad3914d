"""A target that is neither a Deployment nor a StatefulSet."""

import pytest

from tests.support.applied import Applied
from tests.support.waiting import eventually
from tests.support.workloads import NO_WINDOW, scalable_crd, scaled_object

pytestmark = pytest.mark.usefixtures("operator")

CRD = scalable_crd("sea.example.com", "Octopus", "octopi")


def test_a_custom_kind_is_scaled_once_its_crd_and_the_object_exist(kube, queue):
    target = {"apiVersion": "sea.example.com/v1", "kind": "Octopus"}
    spec = {"scaleTargetRef": target, "pollingInterval": 1, "cooldownPeriod": 0}
    work = Applied(kube, scaled_object(queue.trigger(), **spec))
    work.wait_for("Ready", "False", saying="install its CRD")
    kube.apply(CRD)
    work.wait_for("Ready", "False", saying="there is no Octopus work")
    octopus = kube.create(target | {"metadata": {"name": "work"}, "spec": {"size": 0}})

    queue.push(3)
    eventually(lambda: kube.get(octopus)["spec"]["size"], 3)
    eventually(lambda: work.status.get("scaleTargetGVKR", {}).get("resource"), "octopi")
    queue.client.delete(queue.name)
    eventually(lambda: kube.get(octopus)["spec"]["size"], 0)


def test_busy_pods_are_found_by_the_selector_of_the_scale(kube, deploy, queue):
    target = deploy("ReplicaSet", replicas=4)
    busy = sorted(target.pods())[::2]
    target.mark_busy(*busy)
    spec = {"kind": "ReplicaSet", "cooldownPeriod": 0, "advanced": NO_WINDOW}

    Applied(kube, scaled_object(queue.trigger(), **spec))

    assert target.wait_for(2) == busy


def test_a_kind_with_no_scale_is_named(kube, queue):
    work = Applied(kube, scaled_object(queue.trigger(), kind="DaemonSet"))
    work.wait_for("Ready", "False", saying="a DaemonSet cannot be scaled")
