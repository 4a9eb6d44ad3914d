"""Bad deploys that a real kubelet runs, or cannot run, are turned back."""

from collections import Counter

import pytest

from tests.e2e.workers import items, workers
from tests.support.applied import Applied
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(900)

TAKES_AND_FAILS = [
    "sh",
    "-c",
    r'printf "LMOVE work lost LEFT RIGHT\r\nQUIT\r\n" | nc "$REDIS_HOST" "$REDIS_PORT"; exit 1',
]


def proven(kube, redis_server, redis, restart_policy, backoff_limit):
    manifest = workers(redis_server, maxReplicaCount=4, rollout={"strategy": "canary"})
    job = manifest["spec"]["jobTargetRef"]
    job["backoffLimit"], job["template"]["spec"]["restartPolicy"] = backoff_limit, restart_policy
    work = Applied(kube, manifest)
    redis.rpush("work", "first")
    eventually(lambda: kube.list("ControllerRevision"), timeout=120)
    return work


def deploy_and_drain(work, redis, **container):
    """How many of 40 messages each version did, and how many were lost."""
    redis.delete("done", "lost")
    work.edit_container(**container)
    work.wait_until_observed()
    redis.rpush("work", *[f"message-{number}" for number in range(40)])
    eventually(lambda: redis.llen("done") + redis.llen("lost"), 40, timeout=300)
    return Counter(each.partition("@")[2] for each in items(redis, "done")), redis.llen("lost")


def test_a_bad_image_costs_three_messages_a_wrong_tag_none_and_a_good_one_takes_over(
    kube, redis_server, redis
):
    work = proven(kube, redis_server, redis, "Never", 0)

    assert deploy_and_drain(work, redis, command=TAKES_AND_FAILS) == ({"1": 37}, 3)
    work.wait_for("Canary", "False", saying="container worker ended with exit code 1")

    wrong_tag = {"command": None, "image": "localhost/worker:9"}
    assert deploy_and_drain(work, redis, **wrong_tag) == ({"1": 40}, 0)
    assert "cannot pull localhost/worker:9" in kube.condition(work.manifest, "Canary")["message"]

    done, lost = deploy_and_drain(work, redis, image="localhost/worker:2")
    print("done by each version:", done)
    assert (done["2"] >= 30, lost, items(redis, "signalled")) == (True, 0, [])


def test_under_on_failure_a_canary_is_restarted_once_at_most(kube, redis_server, redis):
    work = proven(kube, redis_server, redis, "OnFailure", 6)

    done, lost = deploy_and_drain(work, redis, command=TAKES_AND_FAILS)
    print("lost:", lost)
    assert (done.keys(), 3 <= lost <= 6) == ({"1"}, True)
    work.wait_for("Canary", "False", saying="exit code 1")
