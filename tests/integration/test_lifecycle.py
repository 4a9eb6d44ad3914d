"""Pause, history limits and the minimum."""

from jobtide.api.groups import PAUSED_ANNOTATION
from tests.support.applied import Applied
from tests.support.manifests import IMAGE, IMMEDIATE, merged, scaled_job
from tests.support.waiting import consistently, eventually

NO_RETRY = {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never"}}}


def test_a_pause_stops_scaling_rollout_and_pruning_and_leaves_jobs_running(
    kube, kubelet, queue, operator
):
    queue.push(2)
    settings = {"pollingInterval": 1, "successfulJobsHistoryLimit": 0}
    work = Applied(
        kube, scaled_job(queue.trigger(), group="keda.sh", rollout=IMMEDIATE, **settings)
    )
    eventually(work.slots, (0, 2, 0))

    work.pause("yes please")
    assert work.wait_for("Paused")["reason"] == "ScaledJobPaused"
    queue.push()
    work.edit_container(image="worker:2")
    kubelet.finish(kubelet.running()[0])

    work.wait_until_observed()
    eventually(lambda: sum(job["status"].get("succeeded", 0) for job in work.jobs()), 1)
    consistently(work.images, [IMAGE] * 2)
    assert kubelet.signalled == []
    work.wait_for("Ready")

    work.pause("false")
    work.wait_for("Paused", "False")
    eventually(work.images, ["worker:2"] * 3)
    told = {"ScaledJobPaused", "ScaledJobUnpaused"}
    eventually(lambda: told - work.reasons(), set())


def test_history_limits_keep_the_newest_of_each_outcome(kube, kubelet, queue, operator):
    limits = {"successfulJobsHistoryLimit": 2, "failedJobsHistoryLimit": 1}
    queue.push(6)
    work = Applied(
        kube, scaled_job(queue.trigger(), group="keda.sh", jobTargetRef=NO_RETRY, **limits)
    )
    eventually(lambda: len(kubelet.running()), 6)
    queue.client.delete(queue.name)
    last, failed, first_failed, *succeeded = kubelet.running()

    kubelet.finish(succeeded[2])
    kubelet.fail(first_failed)
    eventually(work.slots, (0, 4, 0))
    # A Job's end is dated to the second.
    consistently(lambda: len(work.jobs()), 6, seconds=1)
    for pod in succeeded[:2]:
        kubelet.finish(pod)
    kubelet.fail(failed)

    kept = {pod.job for pod in (last, failed, *succeeded[:2])}
    eventually(work.job_names, kept)
    eventually(lambda: len(kube.list("Pod")), len(kept))
    work.edit(successfulJobsHistoryLimit=0, failedJobsHistoryLimit=0)
    eventually(work.job_names, {last.job})


def test_the_minimum_is_spare_workers_unless_it_is_made_a_floor(kube, kubelet, queue, operator):
    def deploy(name, **spec):
        trigger = queue.trigger(includesHeld="true")
        manifest = scaled_job(trigger, name=name, minReplicaCount=2, pollingInterval=1, **spec)
        return Applied(kube, manifest)

    works = [
        deploy("keda", group="keda.sh"),
        deploy("spare"),
        deploy("floor", scalingStrategy={"minReplicaMode": "floor"}),
    ]

    def counts():
        return [len(work.jobs()) for work in works]

    eventually(counts, [2, 2, 2])
    queue.push(3)
    eventually(counts, [5, 5, 3])
    consistently(counts, [5, 5, 3], seconds=1.5)


def test_a_scaled_job_made_again_adopts_the_jobs_that_it_left(kube, kubelet, queue, operator):
    queue.push(2)
    manifest = scaled_job(queue.trigger(), group="keda.sh", rollout=IMMEDIATE, pollingInterval=1)
    first = Applied(kube, manifest)
    eventually(first.slots, (0, 2, 0))
    kube.delete(manifest, propagationPolicy="Orphan")
    eventually(lambda: kube.get(manifest), None)

    second = Applied(kube, manifest)
    queue.push()

    eventually(second.slots, (0, 3, 0))
    assert (len(kubelet.pods()), kubelet.signalled) == (3, [])
    second.edit_container(image="worker:2")
    eventually(second.images, ["worker:2"] * 3)


def test_adopted_jobs_get_their_owner_back_once_it_is_not_paused(kube, kubelet, queue, operator):
    def owners():
        references = (job["metadata"].get("ownerReferences", ()) for job in first.jobs())
        return [[(owner["uid"], owner["controller"]) for owner in each] for each in references]

    queue.push(2)
    manifest = scaled_job(queue.trigger(includesHeld="true"), pollingInterval=1)
    first = Applied(kube, manifest)
    eventually(first.slots, (0, 2, 0))
    kube.delete(manifest, propagationPolicy="Orphan")
    eventually(lambda: kube.get(manifest), None)

    second = Applied(
        kube, merged(manifest, {"metadata": {"annotations": {PAUSED_ANNOTATION: "true"}}})
    )
    second.wait_for("Paused")
    consistently(owners, [[], []])
    second.pause("false")

    eventually(owners, [[(second.uid, True)]] * 2)
    assert kubelet.signalled == []
    kube.delete(manifest)
    eventually(second.jobs, [])
