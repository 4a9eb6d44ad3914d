"""Jobs that do not start are named, and with a deadline replaced."""

from tests.support.applied import Applied
from tests.support.manifests import IMAGE, scaled_job
from tests.support.waiting import consistently, eventually


def test_status_says_why_each_job_has_not_started(kube, kubelet, queue, operator):
    kubelet.manual = True
    queue.push(3)
    work = Applied(kube, scaled_job(queue.trigger()))
    eventually(lambda: len(kubelet.pending()), 3)
    no_room, no_image, fine = kubelet.pending()

    kubelet.unschedulable(no_room)
    kubelet.fail_image_pull(no_image)
    kubelet.schedule(fine)

    waits = work.wait_for("WaitingForCapacity", saying="0/1 nodes are available")
    stuck = work.wait_for("Stuck", saying=f"Job {no_image.job}: ImagePull: cannot pull {IMAGE}")
    assert no_room.job in waits["message"]
    assert fine.job not in stuck["message"]
    assert no_room.job not in stuck["message"]
    eventually(lambda: "ScaledJobStuck" in work.reasons())
    for pod in (no_room, no_image):
        kubelet.start(pod)
    work.wait_for("Stuck", "False")
    assert len(kubelet.pods()) == 3


def test_a_deadline_replaces_only_the_job_that_has_not_started(kube, kubelet, queue, operator):
    kubelet.manual = True
    queue.push(2)
    work = Applied(kube, scaled_job(queue.trigger(includesHeld="true"), pollingInterval=3600))
    eventually(lambda: len(kubelet.pending()), 2)
    started, stuck = kubelet.pending()
    kubelet.start(started)
    kubelet.fail_image_pull(stuck)
    kubelet.manual = False

    work.edit(scalingStrategy={"startDeadline": "5s"})

    eventually(work.slots, (0, 2, 0))
    assert work.job_names() & {started.job, stuck.job} == {started.job}
    assert (kubelet.signalled, kubelet.peak) == ([], 2)
    eventually(lambda: "StuckJobsDeleted" in work.reasons())


def test_a_pod_that_admission_refuses_is_explained(kube, kubelet, queue, operator):
    def enforce(level):
        labels = {"pod-security.kubernetes.io/enforce": level}
        kube.patch("Namespace", {"metadata": {"labels": labels}}, name=kube.namespace)

    enforce("restricted")
    queue.push(2)
    work = Applied(kube, scaled_job(queue.trigger()))

    stuck = work.wait_for("Stuck", saying='violates PodSecurity "restricted')
    assert all(f"Job {name}: PodRefused" in stuck["message"] for name in work.job_names())
    assert work.slots() == (2, 0, 0)

    enforce("baseline")
    eventually(work.slots, (0, 2, 0))
    work.wait_for("Stuck", "False")
    assert len(work.jobs()) == 2


def test_a_job_that_kueue_holds_is_starting_and_never_stuck(kube, queue, operator):
    queue.push(2)
    strategy = {"startDeadline": "1s", "startupGrace": "1s"}
    held = {"suspended": {"suspend": True}, "remote": {"managedBy": "kueue.x-k8s.io/multikueue"}}
    settings = {"pollingInterval": 1, "scalingStrategy": strategy}
    works = [
        Applied(kube, scaled_job(queue.trigger(), name=name, jobTargetRef=job_spec, **settings))
        for name, job_spec in held.items()
    ]
    eventually(lambda: [work.slots() for work in works], [(2, 0, 0)] * 2)
    names = [work.job_names() for work in works]

    consistently(lambda: [work.job_names() for work in works], names, seconds=3)
    for work in works:
        work.wait_for("Stuck", "False")


def test_the_deadline_of_a_suspended_job_runs_from_its_resumption(
    control_plane, kube, kubelet, queue, operator
):
    queue.push()
    settings = {"scalingStrategy": {"startDeadline": "8s"}, "jobTargetRef": {"suspend": True}}
    work = Applied(kube, scaled_job(queue.trigger(), **settings))
    eventually(lambda: [len(job["status"].get("conditions", ())) for job in work.jobs()], [1])
    (name,) = work.job_names()

    # Only the Job controller dates a resumption, and it may be slow to.
    control_plane.controller_manager.freeze()
    try:
        kube.patch("Job", {"spec": {"suspend": False}}, name=name)
        consistently(work.job_names, {name}, seconds=9)
    finally:
        control_plane.controller_manager.thaw()

    eventually(work.slots, (0, 1, 0))
    assert work.job_names() == {name}


def test_a_job_that_starts_while_its_deletion_is_throttled_is_spared(
    kube, kubelet, queue, proxy, start_operator, operator_kubeconfig
):
    start_operator(kubeconfig=proxy.kubeconfig(operator_kubeconfig))
    kubelet.manual = True
    queue.push()
    with proxy.refuse(429, retry_after=7, method="DELETE", times=1) as throttle:
        work = Applied(kube, scaled_job(queue.trigger(), scalingStrategy={"startDeadline": "2s"}))
        eventually(lambda: (throttle.hits, len(kubelet.pending())), (1, 1))
    kubelet.start(pod := kubelet.pending()[0])

    consistently(work.job_names, {pod.job}, seconds=9)
