"""A worker that cannot take work is named, earns no twin, and makes way for a fixed template."""

import pytest

from tests.support.applied import Applied
from tests.support.manifests import IMAGE, scaled_job
from tests.support.waiting import consistently, eventually

FIXED = "worker:2"
GRADUAL = {"rollout": {"strategy": "gradual"}, "pollingInterval": 1}
IMPATIENT = GRADUAL | {"scalingStrategy": {"startupGrace": "1s"}}
AID = {"name": "aid", "image": "aid:1"}


def pod_spec(**fields):
    return {"template": {"spec": fields}}


def named(work, cause):
    return work.kube.condition(work.manifest, "Stuck").get("message", "").count(cause)


def crash_twice(kubelet, pod, **how):
    for _ in range(2):
        kubelet.start(pod)
        kubelet.crash(pod, **how)
    kubelet.back_off(pod)


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
def test_a_crash_loop_is_named_earns_no_twin_and_gives_way_to_a_fix(
    kube, kubelet, queue, operator, group
):
    kubelet.crashing_images = {IMAGE}
    queue.push(5)
    settings = GRADUAL | {"scalingStrategy": {"startupGrace": "4s"}}
    work = Applied(kube, scaled_job(queue.trigger(), group=group, **settings))

    eventually(lambda: named(work, "CrashLoop: container worker keeps ending with exit code 1"), 5)
    names = work.job_names()
    consistently(lambda: (len(work.jobs()), named(work, "CrashLoop")), (5, 5), seconds=12)

    work.edit(maxReplicaCount=5)
    work.edit_container(image=FIXED)
    eventually(work.images, [FIXED] * 5)
    assert not work.job_names() & names
    work.wait_for("Stuck", "False")
    eventually(lambda: "CrashLoopingJobsDeleted" in work.reasons())


def test_pods_that_fail_one_after_another_are_a_crash_loop_too(kube, kubelet, queue, operator):
    kubelet.crashing_images = {IMAGE}
    queue.push()
    never = pod_spec(restartPolicy="Never")
    work = Applied(kube, scaled_job(queue.trigger(), maxReplicaCount=1, jobTargetRef=never))
    work.wait_for("Stuck", saying="CrashLoop: container worker keeps ending with exit code 1")

    work.edit_container(image=FIXED)

    eventually(work.images, [FIXED])
    eventually(lambda: "CrashLoopingJobsDeleted" in work.reasons())


def test_a_worker_that_runs_again_unseen_is_spared_until_it_next_crashes(
    kube, kubelet, queue, proxy, start_operator, operator_kubeconfig
):
    start_operator(kubeconfig=proxy.kubeconfig(operator_kubeconfig))
    kubelet.manual = True
    queue.push()
    work = Applied(kube, scaled_job(queue.trigger(), maxReplicaCount=1))
    [pod] = eventually(kubelet.pending)
    crash_twice(kubelet, pod, exit_code=137, reason="OOMKilled")
    work.wait_for("Stuck", saying="exit code 137 (OOMKilled)")

    with proxy.lag_watches(path="/pods"):
        kubelet.start(pod)
        work.edit_container(image=FIXED)
        work.wait_until_observed()
        consistently(work.job_names, {pod.job}, seconds=3)
    kubelet.crash(pod)

    eventually(work.images, [FIXED])
    assert kubelet.signalled == []


@pytest.mark.parametrize("named_worker", [False, True], ids=["the first", "named by an edit"])
def test_a_running_sidecar_does_not_hide_a_missing_image(
    kube, kubelet, queue, operator, named_worker
):
    def containers(image):
        worker = {"name": "worker", "image": image}
        return [AID, worker] if named_worker else [worker, AID]

    kubelet.missing_images = {IMAGE}
    template = pod_spec(containers=containers(IMAGE))
    settings = IMPATIENT | {"maxReplicaCount": 4, "jobTargetRef": template}
    work = Applied(kube, scaled_job(queue.trigger(), **settings))
    work.wait_for("Ready")
    work.edit(envSourceContainerName="worker" if named_worker else None)
    work.wait_until_observed()
    queue.push()

    work.wait_for("Stuck", saying=f"ImagePull: cannot pull {IMAGE}")
    [broken] = kubelet.pods()
    consistently(work.job_names, {broken.job}, seconds=5)

    kubelet.worker = lambda pod: queue.pop() and None
    work.edit_pod(containers=containers(FIXED))
    # The sidecar runs, so the failure has its minute from when the operator first saw it.
    eventually(lambda: len(queue), 0, timeout=120)
    assert broken.job not in work.job_names()


def test_a_failed_mount_is_named_and_gives_way_to_a_fix(kube, kubelet, queue, operator):
    kubelet.missing_secrets, kubelet.ago = {"absent"}, 60
    queue.push(3)
    template = pod_spec(volumes=[{"name": "keys", "secret": {"secretName": "absent"}}])
    work = Applied(kube, scaled_job(queue.trigger(), jobTargetRef=template, **GRADUAL))

    cause = 'MountVolume.SetUp failed for volume "keys" : secret "absent" not found'
    eventually(lambda: named(work, f"ContainerCreating: {cause}"), 3, timeout=120)
    names = work.job_names()
    assert len(names) == 3

    work.edit_pod(volumes=[{"name": "keys", "emptyDir": {}}])
    eventually(work.slots, (0, 3, 0))
    assert not work.job_names() & names
    work.wait_for("Stuck", "False")


def test_a_slow_pull_is_not_stuck_even_after_a_mount_that_failed_at_first(
    kube, kubelet, queue, operator
):
    kubelet.manual = True
    queue.push(3)
    work = Applied(kube, scaled_job(queue.trigger()))
    eventually(lambda: len(kubelet.pending()), 3)
    slow, recovered, no_network = kubelet.pending()
    kubelet.record(recovered, "FailedMount", "failed to sync secret cache")
    for pod in (slow, recovered):
        kubelet.record(pod, "Pulling", f'Pulling image "{IMAGE}"', "Normal")
    kubelet.record(slow, "DNSConfigForming", "Nameserver limits were exceeded")
    kubelet.record(no_network, "FailedCreatePodSandBox", "no IP addresses available")
    for pod in (slow, recovered, no_network):
        kubelet.schedule(pod, ago=100)

    stuck = work.wait_for("Stuck")

    assert stuck["message"] == f"Job {no_network.job}: ContainerCreating: no IP addresses available"
    kubelet.record(no_network, "Pulling", f'Pulling image "{IMAGE}"', "Normal")
    work.wait_for("Stuck", "False")


def test_jobs_that_run_in_another_cluster_are_credited_with_what_they_take(kube, queue, operator):
    queue.push(3)
    remote = {"managedBy": "kueue.x-k8s.io/multikueue"}
    strategy = {"startDeadline": "1s"}
    work = Applied(kube, scaled_job(queue.trigger(), jobTargetRef=remote, scalingStrategy=strategy))
    eventually(work.slots, (3, 0, 0))
    first = work.job_names()
    for name in first:
        kube.patch("Job", {"status": {"active": 1, "ready": 1}}, name=name, subresource="status")
    eventually(work.slots, (0, 3, 0))
    for _ in range(3):
        queue.pop()
    eventually(lambda: work.status["backlog"], 0)

    queue.push(3)

    eventually(work.slots, (3, 3, 0))
    consistently(lambda: (len(work.jobs()), first - work.job_names()), (6, set()))
