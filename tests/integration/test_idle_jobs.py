"""Spares of an old template are replaced, and Jobs that wait for capacity in vain are withdrawn."""

import contextlib
import threading

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.applied import Applied
from tests.support.cli import jobtide
from tests.support.manifests import IMAGE, redis_trigger, scaled_job
from tests.support.servers import RedisServer
from tests.support.waiting import consistently, eventually

NEW = "registry.test/worker:new"


class Workers:
    """Each pod blocks for one message, and works on it until the test ends the pod."""

    def __init__(self, server, client, kubelet):
        self.server, self.client, self.took = server, client, []
        self.use_stream = False
        kubelet.worker = self._work

    def trigger(self):
        if not self.use_stream:
            return redis_trigger(self.server.address, "work")
        self.client.xgroup_create("work", "workers", 0, mkstream=True)
        group = {"stream": "work", "consumerGroup": "workers", "lagCount": "1"}
        return {"type": "redis-streams", "metadata": {"address": self.server.address} | group}

    def blocked(self):
        """The images of those that wait."""
        waiting = (each for each in self.client.client_list() if "b" in each["flags"])
        return sorted(each["name"] for each in waiting)

    def send(self, count):
        """Returns the pods that took them."""
        before = len(self.took)
        with self.client.pipeline() as together:
            for _ in range(count):
                together.xadd("work", {"a": 1}) if self.use_stream else together.lpush("work", 1)
            together.execute()
        eventually(lambda: len(self.took), before + count)
        return self.took[before:]

    def _work(self, pod):
        options = {"socket_timeout": None, "retry": Retry(NoBackoff(), 0), "client_name": pod.image}
        with self.server.client(single_connection_client=True, **options) as client:
            self._hang_up_at_the_end(pod, client.client_id())
            with contextlib.suppress(redis.ConnectionError):
                if self.use_stream:
                    client.xreadgroup("workers", pod.name, {"work": ">"}, 1, block=0)
                else:
                    client.brpop("work")
                self.took.append(pod)
            pod.ended.wait()

    def _hang_up_at_the_end(self, pod, client_id):
        def hang_up():
            pod.ended.wait()
            with contextlib.suppress(redis.RedisError):
                self.client.client_kill_filter(client_id)

        threading.Thread(target=hang_up, daemon=True).start()


@pytest.fixture
def workers(tmp_path, kubelet):
    with RedisServer(tmp_path) as server, server.client() as client:
        yield Workers(server, client, kubelet)


def with_spares(kube, workers, strategy="exact"):
    settings = {"scalingStrategy": {"strategy": strategy}, "pollingInterval": 1}
    work = Applied(kube, scaled_job(workers.trigger(), minReplicaCount=2, **settings))
    eventually(workers.blocked, [IMAGE] * 2)
    return work


@pytest.mark.parametrize("strategy", ["exact", "default"])
def test_after_a_deploy_both_next_messages_run_on_the_new_image(
    kube, kubelet, workers, operator, strategy
):
    work = with_spares(kube, workers, strategy)
    work.edit_container(image=NEW)
    eventually(workers.blocked, [NEW] * 2)
    for pod in workers.send(2):
        assert pod.image == NEW
        kubelet.finish(pod)
    eventually(workers.blocked, [NEW] * 2)

    # There has been traffic now, and new variables have the trigger opened again.
    work.edit_container(image=IMAGE, env=[{"name": "LEVEL", "value": "debug"}])
    eventually(workers.blocked, [IMAGE] * 2)
    assert [pod.image for pod in workers.send(2)] == [IMAGE] * 2
    assert len(kubelet.signalled) == 4
    eventually(lambda: "IdleJobsReplaced" in work.reasons())


def test_a_spare_that_was_handed_a_message_is_left_to_finish_and_explain_says_why(
    kube, kubelet, workers, operator, namespace
):
    work = with_spares(kube, workers, "default")
    (busy,) = workers.send(1)
    work.edit_container(image=NEW)

    where = ("-n", namespace, "--operator-url", operator.metrics_url)
    work.wait_for("OutdatedJobs", saying=busy.job)
    assert "kubectl delete job" in " ".join(jobtide("explain", "work", *where).stdout.split())
    consistently(lambda: kubelet.signalled, [])


def test_a_streams_spares_are_replaced_beside_busy_jobs_after_a_restart(
    kube, kubelet, workers, start_operator
):
    operator, workers.use_stream = start_operator(), True
    work = with_spares(kube, workers)
    busy = workers.send(2)
    eventually(workers.blocked, [IMAGE] * 2)
    operator.stop()
    work.edit_container(image=NEW)
    start_operator()

    eventually(workers.blocked, [NEW] * 2)
    assert [pod.state for pod in busy] == ["running"] * 2


def test_six_jobs_wait_for_a_node_and_are_withdrawn_when_the_backlog_goes(
    kube, kubelet, queue, operator
):
    kubelet.manual = True
    queue.push(7)
    work = Applied(kube, scaled_job(queue.trigger()))
    eventually(lambda: len(kubelet.pending()), 7)
    placed, *unplaced = kubelet.pending()
    kubelet.schedule(placed)
    for pod in unplaced:
        kubelet.unschedulable(pod)
    assert work.wait_for("WaitingForCapacity")["reason"] == "Node"
    work.wait_for("Stuck", "False")

    queue.client.delete(queue.name)

    eventually(work.job_names, {placed.job})
    eventually(kubelet.live, [placed])
    assert len(kubelet.pods()) == 7
    eventually(lambda: "JobsWithdrawn" in work.reasons())
    eventually(lambda: "WaitingForCapacity" not in work.conditions())


def test_gates_and_a_full_quota_are_waits_and_a_pod_larger_than_the_quota_is_stuck(
    kube, kubelet, queue, operator
):
    kubelet.manual = True
    hard = {"hard": {"requests.cpu": "1500m"}}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": hard}
    kube.create(quota)
    eventually(lambda: kube.get(quota).get("status", {}).get("used"))
    queue.push()

    def asking(cpu, name):
        gated = {"template": {"spec": {"schedulingGates": [{"name": "example.com/turn"}]}}}
        container = {"resources": {"requests": {"cpu": cpu}}}
        manifest = scaled_job(queue.trigger(), name=name, container=container, jobTargetRef=gated)
        return Applied(kube, manifest)

    first = asking("1", "first")
    assert first.wait_for("WaitingForCapacity", saying="scheduling gates")["reason"] == "Admission"
    second, too_large = asking("1", "second"), asking("2", "too-large")

    too_large.wait_for("Stuck", saying="exceeded quota")
    assert second.wait_for("WaitingForCapacity", saying="exceeded quota")["reason"] == "Admission"
    for work in (first, second):
        work.wait_for("Stuck", "False")
