"""The real HPA controller scales `keda.sh` ScaledObjects on the numbers that jobtide serves."""

import sys

import pytest

from tests.support.applied import Applied
from tests.support.kube_client import ApiError
from tests.support.manifests import redis_trigger
from tests.support.process import Server, free_port, http_get
from tests.support.redis_queue import RedisQueue
from tests.support.servers import RedisServer
from tests.support.waiting import consistently, eventually
from tests.support.workloads import NO_WINDOW, scaled_object


@pytest.fixture
def apply(kube, start_metrics_operator):
    """Takes the arguments of `scaled_object`."""
    start_metrics_operator()

    def apply(*triggers, **spec):
        return Applied(kube, scaled_object(*triggers, group="keda.sh", **spec))

    return apply


@pytest.fixture
def own_redis(tmp_path):
    """One that the test may kill."""
    with RedisServer(tmp_path) as server:
        yield server


def asked_of(work):
    """The name and the target of each metric of its HPA."""
    metrics = (each["external"] for each in eventually(work.hpa)["spec"]["metrics"])
    return {each["metric"]["name"]: each["target"] for each in metrics}


def rescales(kube, work):
    found = kube.events({"kind": "HorizontalPodAutoscaler", **work.hpa()})
    return [event["message"] for event in found if event["reason"] == "SuccessfulRescale"]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_workload_follows_a_list_from_zero_and_back(kube, deploy, apply, queue, kind):
    target, trigger = deploy(kind), queue.trigger(listLength="2")
    work = apply(trigger, kind=kind, advanced=NO_WINDOW, pollingInterval=1, cooldownPeriod=1)
    work.wait_for("Ready")
    assert asked_of(work) == {
        f"s0-redis-{queue.name}": {"type": "AverageValue", "averageValue": "2"}
    }

    queue.push(7)
    target.wait_for(4)
    work.wait_for("HPAActive")
    eventually(lambda: any(told.startswith("New size: 4") for told in rescales(kube, work)))
    queue.client.ltrim(queue.name, 0, 2)
    target.wait_for(2)
    queue.client.delete(queue.name)
    target.wait_for(0)


def test_a_queues_name_may_have_capitals_and_punctuation(deploy, apply, queue, redis_server):
    targets = []
    for number, name in enumerate(["ORDERS-High", "{Bull}:mail:wait", "Größe 1/2?"]):
        key = f"{name}-{queue.name}"
        queue.client.rpush(key, *"abc")
        targets.append(deploy(name=f"work-{number}"))
        work = apply(redis_trigger(redis_server.address, key), name=f"work-{number}")
        assert [metric[:13] for metric in asked_of(work)] == [f"s0-redis-{name[:4]}"]
    for target in targets:
        target.wait_for(3)


def test_of_several_triggers_the_largest_decides(deploy, apply, queue, redis_server):
    with RedisQueue(redis_server) as second:
        queue.push(2), second.push(9)
        target = deploy()
        apply(queue.trigger(), second.trigger(listLength="3"))
        target.wait_for(3)
        queue.push(2)
        target.wait_for(4)


def test_a_formula_is_served_as_one_metric(deploy, apply, queue, redis_server, metrics_api):
    with RedisQueue(redis_server) as second:
        queue.push(10), second.push(1)
        target = deploy()
        work = apply(
            queue.trigger() | {"name": "a"},
            second.trigger() | {"name": "b"},
            advanced={"scalingModifiers": {"formula": "(a + b) / 2", "target": "2"}},
        )
        target.wait_for(3)
        assert list(asked_of(work)) == ["composite-metric"]
        assert metrics_api.value("work", "composite-metric") == "5500m"
        second.push(4)
        target.wait_for(4)


def test_a_value_is_not_shared_among_the_replicas(deploy, apply, queue):
    queue.push(4)
    target = deploy(replicas=3)
    trigger = queue.trigger(listLength="4") | {"metricType": "Value"}
    work = apply(trigger, advanced=NO_WINDOW, maxReplicaCount=6)
    work.wait_for("HPAActive")
    assert list(asked_of(work).values()) == [{"type": "Value", "value": "4"}]
    consistently(target.replicas, 3)
    queue.push(1)
    target.wait_for(6)


def test_a_cached_metric_is_as_of_the_last_poll(deploy, apply, metrics_api, tmp_path):
    (backlog := tmp_path / "backlog.json").write_text('{"waiting": 2}')
    port = free_port()
    url = f"http://127.0.0.1:{port}/backlog.json"
    command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", tmp_path, port]
    metadata = {"url": url, "valueLocation": "waiting", "targetValue": "1"}
    trigger = {"type": "metrics-api", "metadata": metadata}
    with Server(command, log=tmp_path / "web.log", ready=lambda: http_get(url)):
        cached, fresh = deploy(name="cached"), deploy(name="fresh")
        work = apply(trigger | {"useCachedMetrics": True}, name="cached", pollingInterval=600)
        apply(trigger, name="fresh", pollingInterval=600)
        cached.wait_for(2), fresh.wait_for(2)

        backlog.write_text('{"waiting": 4}')
        fresh.wait_for(4)
        (metric,) = asked_of(work)
        consistently(lambda: (metrics_api.value("cached", metric), cached.replicas()), ("2", 2))
        work.edit(pollingInterval=1)
        cached.wait_for(4)


@pytest.mark.parametrize(
    ("changes", "modifiers"),
    [
        pytest.param({}, {}, id="AverageValue"),
        pytest.param({"metricType": "Value"}, {}, id="Value"),
        pytest.param({}, {"formula": "a", "target": "1.5"}, id="a formula"),
    ],
)
def test_a_fallback_is_served_until_the_queue_is_back(deploy, apply, own_redis, changes, modifiers):
    with RedisQueue(own_redis) as queue:
        # A Value of 2 / 3, if it were rounded up, would keep all three pods.
        target = deploy(replicas=3)
        trigger = queue.trigger() | {"name": "a"} | changes
        own_redis.kill()
        work = apply(
            trigger,
            fallback={"failureThreshold": 2, "replicas": 2},
            advanced=NO_WINDOW | {"scalingModifiers": modifiers},
            minReplicaCount=1,
            pollingInterval=1,
        )
        target.wait_for(2)
        work.wait_for("Fallback")
        consistently(target.replicas, 2)
        own_redis.start()
        target.wait_for(1)
        work.wait_for("Fallback", "False")


def test_with_no_fallback_an_outage_is_an_error_and_never_zero(
    deploy, apply, own_redis, metrics_api
):
    with RedisQueue(own_redis) as queue:
        queue.push(3)
        target, work = deploy(), apply(queue.trigger(), advanced=NO_WINDOW, cooldownPeriod=0)
        target.wait_for(3)
        own_redis.kill()
        assert work.wait_for("HPAActive", "False")["reason"] == "FailedGetExternalMetric"
        with pytest.raises(ApiError, match=f"500: .*{own_redis.address}"):
            metrics_api.value("work", f"s0-redis-{queue.name}")
        consistently(target.replicas, 3)


def test_what_does_not_exist_is_not_found(kube, deploy, apply, queue, metrics_api):
    deploy(), deploy(name="own")
    metric = f"s0-redis-{queue.name}"
    apply(queue.trigger()).wait_for("Ready")
    Applied(kube, scaled_object(queue.trigger(), name="own")).wait_for("Ready")
    assert metrics_api.value("work", metric) == "0"
    for asked in [("none", metric), ("own", metric), ("work", "s1-redis"), ("work", "other")]:
        with pytest.raises(ApiError, match=r"^404"):
            metrics_api.value(*asked)
    kube.delete("ScaledObject.keda.sh", "work")

    def is_gone():
        try:
            metrics_api.value("work", metric)
        except ApiError as error:
            return error.status == 404

    eventually(is_gone)
