"""How many replicas a `jobtide.sh` ScaledObject gives its target, and with how many writes."""

import pytest

from tests.support.applied import Applied
from tests.support.manifests import redis_trigger
from tests.support.process import free_port
from tests.support.waiting import eventually
from tests.support.workloads import NO_WINDOW, Workload, scaled_object, workload

pytestmark = pytest.mark.usefixtures("operator")


@pytest.fixture
def scale_writes(control_plane, operator):
    def count():
        resources = ("deployments/scale", "statefulsets/scale")
        return control_plane.audit.count(operator.user, verb="patch", resource=resources, code=200)

    return count


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_burst_takes_one_write_and_one_more_message_one_more_replica(
    kube, deploy, queue, scale_writes, kind
):
    target = deploy(kind, replicas=1)
    # No poll falls within the test, so only the push can have been the cause.
    spec = {"minReplicaCount": 1, "pollingInterval": 3600}
    work = Applied(kube, scaled_object(queue.trigger(), kind=kind, **spec))
    work.wait_for("Ready")

    queue.push(20)
    eventually(target.replicas, 20)
    eventually(scale_writes, 1)
    queue.push()
    eventually(target.replicas, 21)

    eventually(scale_writes, 2)
    eventually(lambda: work.status["replicas"], 21)
    assert work.hpa() is None
    assert "finalizers" not in work.stored["metadata"]


def test_it_goes_from_zero_and_back_after_the_cooldown(kube, deploy, queue):
    target = deploy()
    work = Applied(kube, scaled_object(queue.trigger(), cooldownPeriod=3600, maxReplicaCount=2))
    work.wait_for("Ready")
    queue.push(5)
    target.wait_for(2)
    assert work.wait_for("Limited")["reason"] == "MaxReplicaCount"

    queue.client.delete(queue.name)
    eventually(lambda: work.conditions()["Active"], ("False", "ScalerCooldown"))
    assert target.replicas() == 2
    work.edit(cooldownPeriod=1)

    target.wait_for(0)
    eventually(lambda: {"KEDAScaleTargetActivated", "KEDAScaleTargetDeactivated"} <= work.reasons())


def test_a_new_object_keeps_its_replicas_for_one_cooldown(kube, deploy, queue):
    target = deploy(replicas=3)
    work = Applied(kube, scaled_object(queue.trigger(), advanced=NO_WINDOW))
    assert work.wait_for("Limited")["reason"] == "NewObject"
    assert target.replicas() == 3


def test_the_idle_count_is_reached_once_and_then_nothing_is_written(
    control_plane, kube, deploy, queue, operator, scale_writes
):
    target = deploy(replicas=3)
    spec = {"idleReplicaCount": 1, "minReplicaCount": 3, "cooldownPeriod": 0, "pollingInterval": 1}
    work = Applied(kube, scaled_object(queue.trigger(), **spec))
    target.wait_for(1)
    eventually(lambda: work.status.get("replicas"), 1)
    eventually(lambda: "KEDAScaleTargetDeactivated" in work.reasons())

    since = control_plane.audit.mark()
    reads = queue.client.info("commandstats")["cmdstat_llen"]["calls"]
    eventually(lambda: queue.client.info("commandstats")["cmdstat_llen"]["calls"] >= reads + 2)
    writes = ("patch", "update", "delete")
    assert not control_plane.audit.requests(operator.user, since=since, verb=writes)
    assert scale_writes() == 1

    queue.push()
    target.wait_for(3)


def test_it_falls_back_when_the_queue_is_down_from_the_start(kube, deploy):
    target, down = deploy(), redis_trigger(f"127.0.0.1:{free_port()}")
    fallback = {"failureThreshold": 1, "replicas": 4}
    work = Applied(kube, scaled_object(down, fallback=fallback, pollingInterval=1))

    target.wait_for(4)

    work.wait_for("Fallback")
    assert work.conditions()["Ready"] == ("Unknown", "PartialTriggerError")
    assert list(work.status["health"].values()) == [{"numberOfFailures": 2, "status": "Failing"}]
    eventually(lambda: "ScaledObjectFallbackActivated" in work.reasons())


def test_nothing_is_removed_while_a_trigger_is_unknown(kube, deploy, queue):
    target, down = deploy(replicas=3), redis_trigger(f"127.0.0.1:{free_port()}")
    queue.push()
    work = Applied(kube, scaled_object(queue.trigger(), down, cooldownPeriod=0, advanced=NO_WINDOW))
    work.wait_for("Ready", "Unknown")
    assert target.replicas() == 3

    queue.push(4)
    target.wait_for(5)


def test_a_formula_combines_two_queues(kube, deploy, queue):
    other = queue.trigger(listName=f"{queue.name}-other")
    modifiers = {"formula": "near + 2 * far", "target": "2"}
    triggers = queue.trigger() | {"name": "near"}, other | {"name": "far"}
    target = deploy()
    work = Applied(kube, scaled_object(*triggers, advanced={"scalingModifiers": modifiers}))

    queue.push(3)
    queue.client.rpush(f"{queue.name}-other", "a", "b")

    target.wait_for(4)
    assert work.status["compositeScalerName"] == "composite-metric"


def test_a_trigger_reads_the_environment_of_the_target_as_it_changes(
    kube, deploy, queue, redis_server
):
    target = deploy(container={"env": [{"name": "REDIS", "value": f"127.0.0.1:{free_port()}"}]})
    trigger = queue.trigger(addressFromEnv="REDIS")
    del trigger["metadata"]["address"]
    work = Applied(kube, scaled_object(trigger))
    queue.push(2)
    work.wait_for("Ready", "False")

    (container,) = target.manifest["spec"]["template"]["spec"]["containers"]
    container["env"][0]["value"] = redis_server.address
    kube.patch(target.manifest, {"spec": {"template": {"spec": {"containers": [container]}}}})

    target.wait_for(2)


def test_a_target_may_come_late_and_be_made_anew(kube, kubelet, queue):
    work = Applied(kube, scaled_object(queue.trigger()))
    queue.push(2)
    work.wait_for("Ready", "False", saying="there is no Deployment work")
    first = Workload(kube, workload())
    first.wait_for(2)

    kube.delete(first.manifest)
    work.wait_for("Ready", "False", saying="there is no Deployment work")
    kube.create(first.manifest)

    eventually(first.replicas, 2)
    assert work.wait_for("Ready") and work.conditions()["Warning"][0] == "False"
