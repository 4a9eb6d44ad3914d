"""Which edits of a ScaledJob end running work, and which must not."""

import time

import pytest

from jobtide.api.groups import ENDED_ANNOTATION, OPTIONS_ANNOTATION
from tests.support.applied import Applied
from tests.support.manifests import GRADUAL, IMAGE, IMMEDIATE, scaled_job
from tests.support.waiting import consistently, eventually

NEW = "worker:2"


def three_jobs_each(kube, kubelet, queue, variants):
    """The items stay in the one list, so every ScaledJob sees the same backlog."""
    queue.push(3)
    trigger = queue.trigger(includesHeld="true")
    works = [
        Applied(kube, scaled_job(trigger, name=name, pollingInterval=1, **variant))
        for name, variant in variants.items()
    ]
    eventually(lambda: len(kubelet.running()), 3 * len(works))
    return works


def test_a_new_image_spares_running_work_and_reaches_the_next_job(kube, kubelet, queue, operator):
    options = {"annotations": {"jobtide.sh/options": "rollout: {strategy: gradual}"}}
    variants = {
        "nothing-set": {},
        "keda-default": {"group": "keda.sh"},
        "old-spelling": {"group": "keda.sh", "rolloutStrategy": "gradual"},
        "by-annotation": {"group": "keda.sh", "metadata": options, "rollout": IMMEDIATE},
    }
    works = three_jobs_each(kube, kubelet, queue, variants)

    for work in works:
        work.edit_container(image=NEW)
        work.wait_until_observed()
    queue.push()

    for work in works:
        eventually(work.images, [IMAGE, IMAGE, IMAGE, NEW])
    consistently(lambda: kubelet.signalled, [], seconds=1)


def test_the_default_rollout_flag_yields_to_a_manifest(kube, kubelet, queue, start_operator):
    start_operator("--default-rollout", "gradual")
    policy = {"propagationPolicy": "foreground"}
    variants = {
        "unset": {"group": "keda.sh", "rollout": policy},
        "set": {"group": "keda.sh", "rollout": IMMEDIATE},
    }
    unset, immediate = three_jobs_each(kube, kubelet, queue, variants)

    for work in (unset, immediate):
        work.edit_container(image=NEW)
        work.wait_until_observed()

    eventually(immediate.images, [NEW] * 3)
    assert unset.images() == [IMAGE] * 3


def test_no_edit_outside_the_template_kills_anything(kube, kubelet, queue, operator):
    variants = {
        "keda-default": {"group": "keda.sh"},
        "keda-immediate": {"group": "keda.sh", "rollout": IMMEDIATE},
        "jobtide-default": {},
        "jobtide-immediate": {"rollout": IMMEDIATE},
    }
    works = three_jobs_each(kube, kubelet, queue, variants)
    names = [work.job_names() for work in works]

    for edit in (
        {"maxReplicaCount": 1},
        {"pollingInterval": 2},
        {"triggers": [queue.trigger(includesHeld="true", listLength="2")]},
    ):
        for work in works:
            work.edit(**edit)
        for work in works:
            work.wait_until_observed()

    consistently(lambda: [work.job_names() for work in works], names)
    assert kubelet.signalled == []


def test_a_switch_to_immediate_spares_what_gradual_spared(kube, kubelet, queue, operator):
    (work,) = three_jobs_each(kube, kubelet, queue, {"work": {}})
    work.edit_container(image=NEW)
    spared_by = "scaledjob.jobtide.sh/spared-by"
    eventually(lambda: all(spared_by in job["metadata"]["annotations"] for job in work.jobs()))

    work.edit(rollout=IMMEDIATE)

    work.wait_until_observed()
    consistently(work.images, [IMAGE] * 3, seconds=1)
    work.edit_container(image="worker:3")
    eventually(work.images, ["worker:3"] * 3)


def test_a_propagation_policy_alone_is_immediate_only_under_keda(kube, kubelet, queue, operator):
    policy = {"rollout": {"propagationPolicy": "foreground"}}
    variants = {"kedas": {"group": "keda.sh", **policy}, "ours": policy}
    kedas, ours = three_jobs_each(kube, kubelet, queue, variants)

    for work in (ours, kedas):
        work.edit_container(image=NEW)
        work.wait_until_observed()

    eventually(kedas.images, [NEW] * 3)
    assert ours.images() == [IMAGE] * 3


@pytest.mark.parametrize("when", ["at once", "paused", "down"])
def test_only_the_rollout_that_came_with_the_template_ends_jobs(
    kube, kubelet, queue, operator, when
):
    def annotated(strategy):
        return {"annotations": {OPTIONS_ANNOTATION: f"rollout: {{strategy: {strategy}}}"}}

    variants = {
        "by-spec": {"rollout": GRADUAL},
        "by-annotation": {"metadata": annotated("gradual")},
        "unmasked": {"metadata": annotated("gradual"), "rollout": IMMEDIATE},
        "standing": {"rollout": IMMEDIATE},
    }
    works = three_jobs_each(kube, kubelet, queue, variants)
    by_spec, by_annotation, unmasked, standing = works
    if when == "down":
        operator.kill()
    for work in works if when == "paused" else ():
        work.pause()
        work.wait_for("Paused")

    for work, switch in (
        (by_spec, {"rollout": IMMEDIATE}),
        (by_annotation, {"metadata": annotated("immediate")}),
        (unmasked, {"metadata": {"annotations": {OPTIONS_ANNOTATION: None}}}),
    ):
        work.edit_container(image=NEW)
        work.edit(**switch)
    standing.edit_container(image=NEW)
    if when == "down":
        operator.start()
    for work in works if when == "paused" else ():
        work.pause("false")
        work.wait_for("Paused", "False")

    eventually(standing.images, [NEW] * 3)
    eventually(lambda: [work.status.get("outdated") for work in works], [3, 3, 3, 0])
    consistently(lambda: [work.images() for work in works[:3]], [[IMAGE] * 3] * 3, seconds=1)
    assert len(kubelet.signalled) == 3


def test_one_edit_of_image_and_rollout_outlasts_a_pause_and_a_restart(
    kube, kubelet, queue, operator
):
    (work,) = three_jobs_each(kube, kubelet, queue, {"work": {}})
    work.pause()
    work.wait_for("Paused")

    work.edit(jobTargetRef=scaled_job(image=NEW)["spec"]["jobTargetRef"], rollout=IMMEDIATE)
    eventually(lambda: all(ENDED_ANNOTATION in j["metadata"]["annotations"] for j in work.jobs()))
    operator.kill()
    operator.start()
    assert kubelet.signalled == []
    work.pause("false")

    eventually(work.images, [NEW] * 3)


def test_a_new_default_rollout_ends_no_job_of_an_earlier_deploy(
    kube, kubelet, queue, start_operator
):
    operator = start_operator()
    (work,) = three_jobs_each(kube, kubelet, queue, {"work": {"group": "keda.sh"}})
    operator.kill()
    work.edit_container(image=NEW)

    start_operator("--default-rollout", "immediate")

    eventually(lambda: work.status.get("outdated"), 3)
    consistently(work.images, [IMAGE] * 3, seconds=1)
    work.edit_container(image="worker:3")
    eventually(work.images, ["worker:3"] * 3)


def test_a_rollout_waits_until_the_new_pod_would_be_admitted(kube, kubelet, queue, operator):
    (work,) = three_jobs_each(kube, kubelet, queue, {"work": {"rollout": IMMEDIATE}})
    old, priority = work.job_names(), kube.namespace

    work.edit_pod(priorityClassName=priority)

    assert work.wait_for("Ready", "False", saying=priority)["reason"] == "RolloutHeld"
    assert (work.job_names(), kubelet.signalled) == (old, [])
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    kube.create(kind | {"metadata": {"name": priority}, "value": 1})
    eventually(lambda: len(kubelet.signalled), 3)
    work.wait_for("Ready")


def test_gradual_replaces_an_outdated_job_that_cannot_pull(kube, kubelet, queue, operator):
    kubelet.manual = True
    queue.push(2)
    work = Applied(kube, scaled_job(queue.trigger(includesHeld="true")))
    eventually(lambda: len(kubelet.pending()), 2)
    lucky, unlucky = kubelet.pending()
    kubelet.start(lucky)
    kubelet.fail_image_pull(unlucky, ago=120)
    work.wait_for("Stuck", saying=unlucky.job)

    work.edit_container(image=NEW)

    eventually(work.images, [IMAGE, NEW])
    assert lucky.job in work.job_names()


def test_however_often_it_is_edited_a_scaled_job_has_one_loop(control_plane, kube, operator):
    def polls(since):
        lists = control_plane.audit.requests(operator.user, since=since, verb="list")
        return sum("polled" in request.uri for request in lists)

    trigger = {"type": "kubernetes-workload", "metadata": {"podSelector": "polled", "value": "1"}}
    work = Applied(kube, scaled_job(trigger, group="keda.sh", pollingInterval=1))
    for number in range(2, 30):
        work.edit_container(image=f"worker:{number}", volumeMounts=[{"name": "a"}] * (number % 2))
    work.edit_container(volumeMounts=None)
    work.wait_until_observed()
    work.wait_for("Ready")

    since, began = control_plane.audit.mark(), time.monotonic()
    eventually(lambda: polls(since) >= 5)
    assert polls(since) <= time.monotonic() - began + 2
