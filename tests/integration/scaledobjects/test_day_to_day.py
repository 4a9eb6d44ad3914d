"""`jobtide pause`, `resume` and `retry` on ScaledObjects."""

import pytest

from tests.support.applied import Applied
from tests.support.caller import Caller
from tests.support.waiting import eventually
from tests.support.workloads import scaled_object

pytestmark = pytest.mark.usefixtures("operator")


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
def test_a_wait_succeeds_only_once_the_pods_have_ended(
    control_plane, namespace, kube, kubelet, deploy, queue, group
):
    target, user = deploy(replicas=2), Caller(control_plane, namespace)
    user.allow("get patch", f"scaledobjects.{group}")
    user.allow("get", "deployments/scale.apps")
    user.allow("list", "pods")
    work = Applied(kube, scaled_object(queue.trigger(), group=group, minReplicaCount=2))
    work.wait_for("Ready")

    told = user.fails("pause", "work", "--wait")
    assert "Deployment work goes on working at a count of 2; add --replicas 0" in told
    assert user.says("pause", "work", "--wait", "--replicas", 2)[-1].endswith("at a count of 2")

    kubelet.ignore_sigterm = True
    with user.begin("pause", "work", "--wait", "--replicas", "0") as command:
        command.hear("2 pods to end")
        first, last = kubelet.live()
        kubelet.finish(first)
        command.hear(f"1 pod to end: {last.name}")
        kubelet.finish(last)
        assert command.wait() == 0
    assert command.lines[-1] == f"scaledobject.{group}/work has no running pods"

    user.says("resume", "work")
    target.wait_for(2)


def test_a_retry_ends_the_wait_for_another_writer(control_plane, namespace, kube, deploy, queue):
    target = deploy(replicas=2)
    work = Applied(kube, scaled_object(queue.trigger(), minReplicaCount=2))
    work.wait_for("Ready")
    for _ in range(3):
        eventually(target.replicas, 2)
        target.scale(1)
    work.wait_for("Ready", "False", saying="waits its turn")

    Caller.admin(control_plane, namespace).says("retry", "work")

    target.wait_for(2)
    work.wait_for("Ready")
