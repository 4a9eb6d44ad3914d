"""A fault affects its own ScaledJob alone, is named, and heals by itself."""

import pytest

from tests.support.applied import Applied
from tests.support.kube_client import ApiError
from tests.support.manifests import redis_trigger, scaled_job
from tests.support.process import free_port
from tests.support.redis_queue import RedisQueue
from tests.support.servers import RedisServer
from tests.support.waiting import consistently, eventually


def test_each_fault_is_named_while_running_jobs_and_neighbours_go_on(
    kube, kubelet, queue, operator
):
    good, nowhere = queue.trigger(), f"127.0.0.1:{free_port()}"
    secret_ref = {"secretKeyRef": {"name": "absent", "key": "password"}}
    faults = {
        "container": ({"envSourceContainerName": "nobody"}, ["spec.envSourceContainerName"]),
        "type": ({"triggers": [good | {"type": "reddis"}]}, ["reddis", "redis"]),
        "not-built": ({"triggers": [good | {"type": "zzz"}]}, ["zzz", "external"]),
        "local-only": (
            {"triggers": [{"type": "directory", "metadata": {"path": "inbox"}}]},
            ["directory", "jobtide run"],
        ),
        "value": ({"triggers": [queue.trigger(listLength="ten")]}, ["listLength", "ten"]),
        "down": (
            {"triggers": [redis_trigger(nowhere) | {"name": "uploads"}]},
            ["uploads", nowhere, "refused"],
        ),
        "secret": (
            {"triggers": [queue.trigger(passwordFromEnv="PASSWORD")]},
            ["redis", f"Secret {kube.namespace}/absent", "does not exist"],
        ),
    }
    container = {"env": [{"name": "PASSWORD", "valueFrom": secret_ref}]}
    settings = {"group": "keda.sh", "container": container, "pollingInterval": 1}
    queue.push()
    works = {name: Applied(kube, scaled_job(good, name=name, **settings)) for name in faults}
    neighbour = Applied(kube, scaled_job(good, **settings))
    eventually(lambda: len(kubelet.running()), len(works) + 1)

    for name, (edit, _) in faults.items():
        works[name].edit(**edit)
    for name, (_, words) in faults.items():
        for word in words:
            works[name].wait_for("Ready", "False", saying=word)
    queue.push()
    eventually(lambda: len(neighbour.jobs()), 2)
    assert [len(work.jobs()) for work in works.values()] == [1] * len(works)

    for work in works.values():
        work.edit(triggers=[good], envSourceContainerName=None)
    for work in works.values():
        work.wait_for("Ready")
    eventually(lambda: len(kubelet.running()), 2 * (len(works) + 1))
    assert kubelet.signalled == []


def test_a_queue_that_goes_down_and_comes_back_needs_no_edit(kube, kubelet, operator, tmp_path):
    with RedisServer(tmp_path) as server, RedisQueue(server) as queue:
        queue.push()
        work = Applied(kube, scaled_job(queue.trigger(includesHeld="true"), pollingInterval=1))
        eventually(work.slots, (0, 1, 0))

        server.kill()
        assert work.wait_for("Ready", "False", saying=server.address)["reason"] == "TriggerError"
        work.wait_for("Active", "Unknown")
        assert "backlog" not in work.status
        eventually(lambda: "KEDAScalerFailed" in work.reasons())

        server.start()
        queue.push(2)
        work.wait_for("Ready")
        eventually(work.slots, (0, 2, 0))
    assert kubelet.signalled == []


def test_settings_that_cannot_do_what_was_meant_get_a_warning(kube, queue, operator):
    queue.push()
    work = Applied(
        kube,
        scaled_job(
            queue.trigger(listLenght="1"),
            group="keda.sh",
            scalingStrategy={"strategy": "accurate", "pendingPodConditions": ["Terminating"]},
            rolloutStrategy="default",
            rollout={"strategy": "gradual"},
        ),
    )

    for field in ("pendingPodConditions", "spec.rolloutStrategy: overrides", "listLenght"):
        work.wait_for("Warning", saying=field)
    work.wait_for("Ready")
    eventually(lambda: "ScaledJobWarning" in work.reasons())
    assert eventually(work.jobs)

    strategy = {"pendingPodConditions": None}
    work.edit(triggers=[queue.trigger()], scalingStrategy=strategy, rolloutStrategy=None)
    work.wait_for("Warning", "False")


def test_a_full_quota_is_reported_as_a_refusal_and_not_as_jobs(kube, queue, operator):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "jobs"}}
    kube.apply(quota | {"spec": {"hard": {"count/jobs.batch": "2"}}})
    eventually(lambda: kube.get(quota)["status"].get("used"))
    queue.push(5)
    work = Applied(kube, scaled_job(queue.trigger()))

    assert work.wait_for("Limited", saying="exceeded quota")["reason"] == "CreateRefused"
    work.wait_for("Ready")
    eventually(lambda: {"KEDAJobCreateFailed", "KEDAJobsCreated"} - work.reasons(), set())
    told = [event["message"] for event in work.events() if event["reason"] == "KEDAJobsCreated"]
    assert sum(int(message.split()[1]) for message in told) <= 2
    consistently(lambda: len(work.jobs()), 2, seconds=0.5)

    kube.delete(quota)
    eventually(lambda: len(work.jobs()), 5)
    work.wait_for("Limited", "False")


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"triggers": []}, "spec.triggers"),
        ({"pollingInterval": 0}, "spec.pollingInterval"),
        ({"rollout": {"strategy": "slow"}}, "gradual"),
        ({"jobTargetRef": None}, "spec.jobTargetRef"),
    ],
)
def test_the_server_refuses_what_the_crd_can_judge(kube, spec, named):
    with pytest.raises(ApiError, match=f"422.*{named}"):
        kube.create(scaled_job(**spec))
