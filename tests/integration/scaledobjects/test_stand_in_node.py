"""The real workload controllers accept the stand-in node's pods."""

import pytest

from tests.support.waiting import eventually


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_pods_become_ready_and_finish_terminating(kube, deploy, kind):
    target = deploy(kind, replicas=3)
    target.scale(1)
    (survivor,) = target.wait_for(1)
    eventually(lambda: [pod["metadata"]["name"] for pod in kube.list("Pod")], [survivor])
