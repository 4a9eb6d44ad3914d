"""The last failures of a ScaledObject's pods in `jobtide explain`."""

import pytest

from tests.support.manifests import redis_trigger
from tests.support.viewer import Viewer
from tests.support.workloads import scaled_object


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_only_the_targets_pods_are_listed(control_plane, namespace, kube, kubelet, deploy, kind):
    [name] = deploy(kind, replicas=1).pods()
    deploy(name="other", replicas=1)
    kube.apply(scaled_object(redis_trigger(), kind=kind))
    for pod in kubelet.running():
        kubelet.crash(pod, 137, "OOMKilled")
        kubelet.start(pod)
    viewer = Viewer(control_plane, namespace)

    [item] = viewer.json("explain", "work")["items"]
    assert [(f["pod"], f["exitCode"], f["reason"]) for f in item["failures"]] == [
        (name, 137, "OOMKilled")
    ]
    assert "FAILED POD" in viewer.run("explain", "work").stdout
