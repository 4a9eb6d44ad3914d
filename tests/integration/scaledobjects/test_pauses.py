"""Pausing a ScaledObject, and deleting one."""

import pytest

from jobtide.api.scaledobject import names
from tests.support.applied import Applied
from tests.support.waiting import eventually
from tests.support.workloads import NO_WINDOW, scaled_object

RESTORE = {"restoreToOriginalReplicaCount": True}

both_groups = pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])


def annotated(key, value):
    return {"annotations": {key: value}}


@both_groups
def test_a_pause_leaves_the_count_to_people_and_has_no_hpa(kube, deploy, queue, operator, group):
    target, spec = deploy(), {"minReplicaCount": 2, "pollingInterval": 1}
    work = Applied(kube, scaled_object(queue.trigger(), group=group, **spec))
    target.wait_for(2)

    work.pause()
    work.wait_for("Paused")
    eventually(work.hpa, None)
    queue.push(2)
    eventually(lambda: work.conditions()["Active"][0], "True")
    target.scale(1)
    eventually(lambda: (work.status["replicas"], work.status["backlog"]), (1, 2))
    assert (target.replicas(), work.conditions()["Warning"][0]) == (1, "False")

    work.pause("false")
    target.wait_for(2)
    told = {"ScaledObjectPaused", "ScaledObjectUnpaused"}
    eventually(lambda: told <= work.reasons())


@both_groups
def test_paused_replicas_outranks_the_bounds_and_busy_pods(kube, deploy, queue, operator, group):
    target = deploy(replicas=3)
    busy = sorted(target.pods())[:2]
    target.mark_busy(*busy)
    work = Applied(kube, scaled_object(queue.trigger(), group=group, minReplicaCount=3))

    work.edit(metadata=annotated(names.PAUSED_REPLICAS_ANNOTATION, "1"))

    assert target.wait_for(1)[0] in busy
    eventually(lambda: work.status.get("pausedReplicaCount"), 1)
    assert work.hpa() is None


def test_a_one_way_pause_stops_only_that_way(kube, deploy, queue, operator):
    target = deploy(replicas=2)
    paused = annotated(names.PAUSED_SCALE_IN_ANNOTATION, "true")
    spec = {"metadata": paused, "cooldownPeriod": 0, "advanced": NO_WINDOW}
    work = Applied(kube, scaled_object(queue.trigger(), **spec))
    work.wait_for("Limited", saying="scale-in is paused")
    queue.push(3)
    target.wait_for(3)

    flipped = {names.PAUSED_SCALE_IN_ANNOTATION: None, names.PAUSED_SCALE_OUT_ANNOTATION: "true"}
    work.edit(metadata={"annotations": flipped})
    work.wait_for("Paused", saying="no scale-out")
    queue.push(3)
    work.wait_for("Limited", saying="scale-out is paused")
    assert target.replicas() == 3
    queue.client.delete(queue.name)
    target.wait_for(0)


def test_a_one_way_pause_disables_that_way_in_the_hpa(kube, deploy, queue, operator):
    target = deploy(replicas=2)
    paused = annotated(names.PAUSED_SCALE_IN_ANNOTATION, "true")
    work = Applied(kube, scaled_object(queue.trigger(), group="keda.sh", metadata=paused))
    work.wait_for("Paused")
    assert work.hpa()["spec"]["behavior"]["scaleDown"]["selectPolicy"] == "Disabled"
    assert target.replicas() == 2

    work.edit(metadata=annotated(names.PAUSED_SCALE_IN_ANNOTATION, "false"))

    target.wait_for(0)
    assert "behavior" not in work.hpa()["spec"]


@both_groups
def test_the_first_count_comes_back_even_across_a_restart(
    kube, deploy, queue, start_operator, group
):
    target, first = deploy(replicas=1), start_operator()
    spec = {"group": group, "minReplicaCount": 3, "advanced": RESTORE}
    work = Applied(kube, scaled_object(queue.trigger(), **spec))
    target.wait_for(3)
    assert work.stored["metadata"]["finalizers"] == [f"finalizer.{group}"]

    first.kill()
    kube.delete(work.manifest)
    start_operator()

    eventually(lambda: work.stored, None)
    target.wait_for(1)


def test_a_deletion_waits_for_nothing_once_there_is_nothing_to_restore(
    kube, deploy, queue, operator
):
    target = deploy(replicas=1)
    work = Applied(kube, scaled_object(queue.trigger(), minReplicaCount=2, advanced=RESTORE))
    target.wait_for(2)
    work.edit(advanced={"restoreToOriginalReplicaCount": False})
    eventually(lambda: work.stored["metadata"].get("finalizers"), None)

    work.edit(advanced=RESTORE)
    eventually(lambda: work.stored["metadata"].get("finalizers"))
    kube.delete(target.manifest)
    kube.delete(work.manifest)

    eventually(lambda: work.stored, None, timeout=25)
