"""Spare workers that wait in BLPOP, so that a push never shows in the list's length."""

import contextlib

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.applied import Applied
from tests.support.cli import jobtide
from tests.support.manifests import redis_trigger, scaled_job
from tests.support.servers import RedisServer
from tests.support.waiting import consistently, eventually


@pytest.fixture
def server(tmp_path, kubelet):
    """A server of its own, on which each pod blocks for one message and then works for ever."""

    def work(pod):
        with server.client(socket_timeout=None, retry=Retry(NoBackoff(), 0)) as client:
            with contextlib.suppress(redis.ConnectionError):
                client.blpop("work")
            pod.ended.wait()

    limited = "user limited on >secret ~* +llen +client|tracking"
    with RedisServer(tmp_path, config=limited) as server:
        kubelet.worker = work
        yield server


def blocked(client):
    return client.info("clients")["blocked_clients"]


def test_one_push_of_five_replaces_five_spares_and_foreign_pushes_none(
    kube, kubelet, server, operator
):
    trigger = redis_trigger(server.address, "work")
    work = Applied(kube, scaled_job(trigger, pollingInterval=3600))
    work.wait_for("Ready")
    kube.apply(scaled_job(trigger, pollingInterval=3600, minReplicaCount=5))
    with server.client() as client, server.client(db=1) as foreign:
        eventually(lambda: blocked(client), 5)
        eventually(work.slots, (0, 5, 0))

        for number in range(40):
            foreign.rpush("work", number)
        consistently(lambda: len(work.jobs()), 5)
        client.rpush("work", *range(5))

        eventually(lambda: (len(kubelet.running()), blocked(client)), (10, 5))
        consistently(lambda: len(work.jobs()), 10)


def test_explain_names_the_right_that_counting_them_needs(kube, server, operator, namespace):
    trigger = redis_trigger(server.address, "work", username="limited", passwordFromEnv="WORD")
    container = {"env": [{"name": "WORD", "value": "secret"}]}
    kube.apply(scaled_job(trigger, container=container, pollingInterval=3600, minReplicaCount=5))
    with server.client() as client:
        eventually(lambda: blocked(client), 5)
        client.rpush("work", *range(5))

    where = ("-n", namespace, "--operator-url", operator.metrics_url)
    eventually(lambda: "Allow +client|list" in jobtide("explain", "work", *where).stdout)


def test_a_strategy_that_does_not_suit_the_count_is_a_warning_until_it_is_changed(
    kube, server, operator, namespace
):
    def manifest(strategy):
        trigger = redis_trigger(server.address, "work")
        return scaled_job(trigger, scalingStrategy={"strategy": strategy})

    work = Applied(kube, manifest("default"))
    work.wait_for("Warning")
    told = jobtide("explain", "work", "-n", namespace, "--operator-url", operator.metrics_url)
    assert " ".join(told.stdout.split()).count("new work waits for busy workers") == 1

    kube.apply(manifest("accurate"))
    work.wait_for("Warning", "False")
