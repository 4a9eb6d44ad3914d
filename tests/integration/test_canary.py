"""Canary rollouts on the real control plane, with a real Redis list."""

from collections import Counter

import pytest

from jobtide.api.groups import RECORD_LABEL
from tests.support.applied import Applied
from tests.support.canary import CANARY, GOOD, Workers, proven
from tests.support.manifests import IMAGE, merged
from tests.support.waiting import consistently, eventually


@pytest.fixture
def workers(kubelet, queue):
    return Workers(kubelet, queue)


def test_a_bad_image_costs_three_messages_and_a_good_one_takes_over(kube, queue, workers, operator):
    work = proven(kube, workers, rollout=CANARY)
    workers.deploy(work, "broken")
    queue.push(40)

    eventually(workers.counts, {"broken": 3, IMAGE: 37})
    failed = work.wait_for("Canary", "False", saying="container worker ended with exit code 1")
    assert failed["reason"] == "CanaryFailed"
    assert "Backoff" not in {kind for kind, (s, _) in work.conditions().items() if s == "True"}

    workers.deploy(work, GOOD)
    queue.push(40)

    eventually(lambda: workers.counts().total(), 40)
    assert workers.counts()[GOOD] >= 30
    (record,) = kube.list("ControllerRevision", labelSelector=f"{RECORD_LABEL}={work.uid}")
    (container,) = record["data"]["proven"]["jobTargetRef"]["template"]["spec"]["containers"]
    assert container["image"] == GOOD

    kube.delete(work.manifest)
    eventually(lambda: kube.list("ControllerRevision"), [])


def test_arrivals_do_not_pass_for_a_canarys_takes_under_kedas_strategies(
    kube, kubelet, queue, workers, operator
):
    work = proven(kube, workers, rollout=CANARY, scalingStrategy={"strategy": "default"})
    workers.deploy(work, "lazy")
    usual = kubelet.worker
    # The list grows while each canary runs, which a bare length cannot tell from a take.
    kubelet.worker = lambda pod: queue.push() and 0 if pod.image == "lazy" else usual(pod)
    work.edit(maxReplicaCount=1)
    queue.push()

    work.wait_for("Canary", "False", saying="without taking any of the work")
    eventually(lambda: len(queue), 0)


def test_a_wrong_tag_costs_no_message(kube, kubelet, queue, workers, operator):
    work = proven(kube, workers, rollout=CANARY)
    kubelet.missing_images, kubelet.ago = {"typo"}, 18
    workers.deploy(work, "typo")
    queue.push(40)

    work.wait_for("Canary", "False", saying="cannot pull typo")
    eventually(workers.counts, {IMAGE: 40})
    eventually(lambda: set(work.images()), {IMAGE})


def test_under_on_failure_the_first_restart_fails_a_canary(kube, kubelet, queue, workers, operator):
    on_failure = {"backoffLimit": 6, "template": {"spec": {"restartPolicy": "OnFailure"}}}
    work = proven(kube, workers, rollout=CANARY, jobTargetRef=on_failure)
    kubelet.crashing_images = {"crashing"}
    workers.deploy(work, "crashing")
    queue.push(40)

    work.wait_for("Canary", "False", saying="exit code 1")
    eventually(workers.counts, {IMAGE: 40})
    assert Counter(pod.image for pod in kubelet.pods())["crashing"] == 3
    eventually(lambda: set(work.images()), {IMAGE})
    consistently(lambda: kubelet.signalled, [], seconds=1)


def test_a_move_from_keda_sh_keeps_the_proven_template(kube, queue, workers, start_operator):
    start_operator("--groups", "jobtide.sh,keda.sh")
    old = proven(kube, workers, group="keda.sh", rollout=CANARY, maxReplicaCount=1)
    workers.deploy(old, "broken")
    queue.push(4)
    eventually(workers.counts, {"broken": 3, IMAGE: 1})

    moved = {"apiVersion": "jobtide.sh/v1alpha1", "spec": {"maxReplicaCount": 4}}
    new = Applied(kube, merged(old.manifest, moved))
    old.pause()
    new.wait_for("Canary", "False", saying="exit code 1")
    kube.delete(old.manifest)
    queue.push(8)

    eventually(workers.counts, {"broken": 3, IMAGE: 9})
