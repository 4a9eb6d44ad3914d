"""What people and their tools read: conditions, events and kubectl's columns."""

from tests.support.applied import Applied
from tests.support.audit import WRITES
from tests.support.kubectl import kubectl
from tests.support.manifests import authentication, scaled_job, signed_in
from tests.support.waiting import consistently, eventually


def conditions(work):
    return {c["type"]: (c["status"], c["reason"]) for c in work.status["conditions"]}


def test_conditions_and_events_follow_the_work_in_kedas_words(kube, kubelet, queue, operator):
    work = Applied(kube, scaled_job(queue.trigger(), group="keda.sh", pollingInterval=1))
    work.wait_for("Ready")
    assert conditions(work).items() >= {
        ("Ready", ("True", "ScaledJobReady")),
        ("Active", ("False", "ScalerNotActive")),
        ("Paused", ("False", "ScaledJobUnpaused")),
        ("Fallback", ("Unknown", "")),
    }
    assert "lastActiveTime" not in work.status

    queue.push(2)
    assert work.wait_for("Active")["reason"] == "ScalerActive"
    assert work.status["triggersActivity"] == {f"s0-redis-{queue.name}": {"isActive": True}}
    assert work.status["lastActiveTime"]
    queue.client.delete(queue.name)
    work.wait_for("Active", "False")
    eventually(lambda: "ScaledJobInactive" in work.reasons())
    kube.delete(work.manifest)

    eventually(
        lambda: sorted((event["type"], event["reason"]) for event in work.events()),
        [
            ("Normal", "KEDAJobsCreated"),
            ("Normal", "KEDAScalersStarted"),
            ("Normal", "ScaledJobActive"),
            ("Normal", "ScaledJobInactive"),
            ("Normal", "ScaledJobReady"),
            ("Warning", "ScaledJobDeleted"),
            # A list leaves held work out, which does not suit the default strategy.
            ("Warning", "ScaledJobWarning"),
        ],
    )
    assert "Created 2 jobs" in [event["message"] for event in work.events()]
    eventually(work.jobs, [])


def test_kubectl_waits_for_ready_and_shows_the_slots(control_plane, kube, kubelet, queue, operator):
    def run(*arguments):
        return kubectl(control_plane, "--namespace", kube.namespace, *arguments)

    kubelet.manual = kubelet.ignore_sigterm = True
    queue.push(9)
    trigger = signed_in(queue.trigger(), kube.apply(authentication()))
    work = Applied(kube, scaled_job(trigger, minReplicaCount=1, maxReplicaCount=6))
    run("wait", "sj/work", "--for=condition=Ready", "--timeout=60s")
    eventually(lambda: len(kubelet.pending()), 6)
    pods = kubelet.pending()
    for pod in pods[:3]:
        kubelet.start(pod)
    kube.delete("Job", pods[0].job)
    eventually(work.slots, (3, 2, 1))

    header, row = (" ".join(line.split()) for line in run("get", "sj").splitlines())

    slots = "BACKLOG STARTING RUNNING TERMINATING OUTDATED"
    assert header == f"NAME MIN MAX READY ACTIVE PAUSED {slots} TRIGGERS AUTHENTICATIONS AGE"
    assert row.startswith("work 1 6 True True False 9 3 2 1 0 redis login ")
    assert work.wait_for("Limited")["reason"] == "MaxReplicaCount"

    work.edit(envSourceContainerName="nobody")
    run("wait", "sj/work", "--for=condition=Ready=False", "--timeout=60s")
    assert {condition["observedGeneration"] for condition in work.status["conditions"]} == {2}


def test_status_counts_jobs_of_an_old_template_even_while_paused(kube, kubelet, queue, operator):
    def outdated():
        return work.status.get("outdated")

    queue.push(2)
    work = Applied(kube, scaled_job(queue.trigger(includesHeld="true")))
    eventually(work.slots, (0, 2, 0))
    assert outdated() == 0
    work.pause()

    work.edit_container(image="worker:2")
    eventually(outdated, 2)
    kubelet.finish(kubelet.running()[0])
    eventually(outdated, 1)
    work.pause("false")
    eventually(work.slots, (0, 2, 0))
    assert outdated() == 1


def test_an_idle_scaled_job_causes_no_write(control_plane, kube, queue, operator):
    work = Applied(kube, scaled_job(queue.trigger(), pollingInterval=1))
    eventually(work.reasons, {"ScaledJobReady", "KEDAScalersStarted"})

    def writes():
        return control_plane.audit.count(operator.user, verb=WRITES, dry_run=False)

    eventually(writes, 3)
    consistently(writes, 3, seconds=3)


def test_a_status_that_someone_overwrites_is_put_right(kube, queue, operator):
    work = Applied(kube, scaled_job(queue.trigger()))
    work.wait_for("Ready")

    kube.patch(work.manifest, {"status": None}, subresource="status")

    assert work.wait_for("Ready")["reason"] == "ScaledJobReady"


def test_pausing_hides_neither_a_stuck_job_nor_a_refused_template(kube, kubelet, queue, operator):
    kubelet.missing_images.add("nowhere")
    queue.push()
    work = Applied(kube, scaled_job(queue.trigger(), image="nowhere"))
    work.wait_for("Stuck")
    work.edit_container(volumeMounts=[{"name": "media", "mountPath": "/media"}])
    work.wait_for("Ready", "False")

    work.pause()

    work.wait_for("Paused")
    work.wait_for("Ready", "False", saying="volumeMounts")
    work.wait_for("Stuck", saying="cannot pull nowhere")
