"""A scale-in spares the pods that hold work, by the real ReplicaSet and StatefulSet controllers."""

import pytest

from jobtide.api.scaledobject.names import COST_ANNOTATION, DRAINING_LABEL, MARKED_BY_LABEL
from tests.support.applied import Applied
from tests.support.waiting import eventually
from tests.support.workloads import NO_WINDOW, scaled_object

AT_ONCE = {"cooldownPeriod": 0, "pollingInterval": 1, "advanced": NO_WINDOW}


@pytest.fixture(params=["jobtide.sh", "keda.sh"])
def group(request):
    """With an operator that serves it."""
    starter = "start_metrics_operator" if request.param == "keda.sh" else "start_operator"
    request.getfixturevalue(starter)()
    return request.param


@pytest.mark.parametrize("minimum", [0, 1])
def test_only_the_idle_pods_go_and_the_rest_when_their_label_does(
    kube, deploy, queue, group, minimum
):
    target = deploy(replicas=8)
    queue.push(8)
    work = Applied(
        kube, scaled_object(queue.trigger(), group=group, minReplicaCount=minimum, **AT_ONCE)
    )
    busy = sorted(target.pods())[1::3]
    target.mark_busy(*busy)
    eventually(lambda: work.status.get("busy"), 3)

    queue.client.delete(queue.name)
    eventually(lambda: len(target.pods()), 3)
    assert target.wait_for(3) == busy

    target.mark_idle(*busy[:2])
    assert target.wait_for(1) == busy[2:]
    target.mark_idle(busy[2])
    target.wait_for(minimum)
    eventually(lambda: target.pods(MARKED_BY_LABEL), set())


def test_consumers_that_hold_an_entry_of_a_stream_stay(kube, deploy, queue, redis_server, group):
    target, stream, redis = deploy(replicas=12), queue.name, queue.client
    redis.xgroup_create(stream, "workers", mkstream=True)
    holders = sorted(target.pods())[::3]
    for pod in holders:
        redis.xadd(stream, {"task": pod})
        redis.xreadgroup("workers", pod, {stream: ">"}, count=1)
    metadata = {
        "address": redis_server.address,
        "stream": stream,
        "consumerGroup": "workers",
        "pendingEntriesCount": "4",
    }
    trigger = {"type": "redis-streams", "metadata": metadata}

    Applied(kube, scaled_object(trigger, group=group, **AT_ONCE))

    assert target.wait_for(4) == holders


def test_busy_pods_are_added_to_a_count_that_leaves_their_work_out(kube, deploy, queue, operator):
    target = deploy(replicas=8)
    target.mark_busy(*target.pods())
    work = Applied(kube, scaled_object(queue.trigger()))
    work.wait_for("Ready")

    queue.push(3)

    target.wait_for(11)


def test_a_stateful_set_stops_at_its_highest_busy_pod(kube, deploy, queue, group):
    target = deploy("StatefulSet", replicas=4)
    target.mark_busy("work-1")
    Applied(kube, scaled_object(queue.trigger(), group=group, kind="StatefulSet", **AT_ONCE))
    assert target.wait_for(2) == ["work-0", "work-1"]

    target.mark_idle("work-1")
    target.wait_for(0)


def test_a_scale_in_waits_while_a_busy_pod_is_not_ready(kube, deploy, queue, kubelet, operator):
    target = deploy(replicas=3)
    busy = kubelet.running()[0]
    target.mark_busy(busy.name)
    kubelet.crash(busy)
    kubelet.back_off(busy)
    eventually(lambda: target.stored["status"]["readyReplicas"], 2)

    work = Applied(kube, scaled_object(queue.trigger(), **AT_ONCE))

    assert work.wait_for("Limited")["reason"] == "BusyPodNotReady"
    assert target.replicas() == 3


def test_protection_ends_after_the_busy_timeout(kube, deploy, queue, operator):
    target = deploy(replicas=2)
    target.mark_busy(min(target.pods()))
    work = Applied(kube, scaled_object(queue.trigger(), **AT_ONCE))
    target.wait_for(1)

    work.edit(advanced={"busyTimeout": "1s"})

    target.wait_for(0)


@pytest.mark.parametrize("operator_is_down", [False, True])
def test_a_deleted_object_leaves_no_mark_and_the_pods_own_cost(
    kube, deploy, queue, start_operator, operator_is_down
):
    operator = start_operator("--groups=keda.sh")
    target = deploy(replicas=1, template={"metadata": {"annotations": {COST_ANNOTATION: "7"}}})
    (pod,) = target.pods()
    target.mark_busy(pod)
    work = Applied(kube, scaled_object(queue.trigger(), group="keda.sh"))
    eventually(lambda: target.pods(MARKED_BY_LABEL), {pod})

    if operator_is_down:
        operator.kill()
    kube.delete(work.manifest)
    if operator_is_down:
        start_operator("--groups=keda.sh")

    eventually(lambda: target.pods(MARKED_BY_LABEL), set())
    metadata = kube.get("Pod", pod)["metadata"]
    assert metadata["annotations"] == {COST_ANNOTATION: "7"}
    assert DRAINING_LABEL not in metadata["labels"]
