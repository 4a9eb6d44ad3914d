"""Workers that a real kubelet cannot keep running are named, and make way for a fix."""

import pytest

from tests.e2e.workers import items, until_listed, workers
from tests.support.applied import Applied
from tests.support.waiting import consistently, eventually

pytestmark = pytest.mark.timeout(900)


def causes(work):
    return work.kube.condition(work.manifest, "Stuck").get("message", "")


def restart_counts(kube):
    statuses = (pod["status"].get("containerStatuses", ()) for pod in kube.list("Pod"))
    return [container["restartCount"] for listed in statuses for container in listed]


def test_a_crash_loop_is_named_earns_no_twin_and_gives_way_to_a_fix(kube, redis_server, redis):
    messages = [f"message-{number}" for number in range(5)]
    redis.rpush("work", *messages)
    broken = {"command": ["sh", "-c", "exit 3"]}
    work = Applied(kube, workers(redis_server, container=broken, maxReplicaCount=20))

    cause = "CrashLoop: container worker keeps ending with exit code 3"
    eventually(lambda: causes(work).count(cause), 5, timeout=180)
    names, told = work.job_names(), causes(work)
    assert len(names) == 5

    def steady_until_the_third_restart():
        assert (work.job_names(), causes(work)) == (names, told)
        return min(restart_counts(kube)) >= 3

    eventually(steady_until_the_third_restart, timeout=180, interval=0.5)

    work.edit(maxReplicaCount=5)
    work.edit_container(command=None)
    until_listed(redis, "done", [f"{name}@1" for name in messages])
    assert not work.job_names() & names
    assert "CrashLoopingJobsDeleted" in work.reasons()
    work.wait_for("Stuck", "False")


def test_a_missing_secret_volume_is_named_and_gives_way_to_a_fix(kube, redis_server, redis):
    messages = ["one", "two", "three"]
    redis.rpush("work", *messages)
    mounts = {"volumeMounts": [{"name": "keys", "mountPath": "/keys"}]}
    manifest = workers(redis_server, container=mounts)
    pod = manifest["spec"]["jobTargetRef"]["template"]["spec"]
    pod["volumes"] = [{"name": "keys", "secret": {"secretName": "absent"}}]
    work = Applied(kube, manifest)

    cause = 'MountVolume.SetUp failed for volume "keys" : secret "absent" not found'
    eventually(lambda: causes(work).count(f"ContainerCreating: {cause}"), 3, timeout=120)
    names = work.job_names()
    assert len(names) == 3

    work.edit_pod(volumes=[{"name": "keys", "emptyDir": {}}])
    until_listed(redis, "done", [f"{name}@1" for name in messages])
    assert not work.job_names() & names
    work.wait_for("Stuck", "False")


def test_a_running_sidecar_does_not_hide_a_missing_image(kube, redis_server, redis):
    redis.rpush("work", "one")
    manifest = workers(redis_server, 9, maxReplicaCount=4)
    containers = manifest["spec"]["jobTargetRef"]["template"]["spec"]["containers"]
    aid = {"name": "aid", "image": "localhost/pause:1", "imagePullPolicy": "Never"}
    containers.append(aid | {"command": ["sh", "-c", "trap exit TERM; sleep 900 & wait"]})
    work = Applied(kube, manifest)

    eventually(lambda: "ImagePull: cannot pull localhost/worker:9" in causes(work), timeout=120)
    (name,) = work.job_names()
    consistently(work.job_names, {name}, seconds=40)
    [pod] = kube.list("Pod")
    assert [list(c["state"]) for c in pod["status"]["containerStatuses"]] == [
        ["running"],
        ["waiting"],
    ]

    work.edit_pod(containers=[containers[0] | {"image": "localhost/worker:2"}])
    until_listed(redis, "done", ["one@2"])
    assert name not in work.job_names()
    assert items(redis, "signalled") == []
