"""Workers that run and take nothing, with a stock Redis. `make bench` has the default grace."""

from jobtide.api.groups import SILENT_ANNOTATION
from tests.support.applied import Applied
from tests.support.cli import jobtide
from tests.support.manifests import IMAGE, scaled_job
from tests.support.waiting import consistently, eventually

SHORT_GRACE = {"scalingStrategy": {"startupGrace": "2s"}, "pollingInterval": 3600}


def test_they_get_three_probes_also_across_a_restart_until_the_template_is_fixed(
    kube, kubelet, queue, operator
):
    def work_if_fixed(pod):
        if pod.image != IMAGE:
            queue.pop()
        pod.ended.wait()

    def marked():
        return sum(SILENT_ANNOTATION in job["metadata"]["annotations"] for job in work.jobs())

    kubelet.worker = work_if_fixed
    queue.push(4)
    work = Applied(kube, scaled_job(queue.trigger(), **SHORT_GRACE))

    assert work.wait_for("Stuck", saying="Silent")["reason"] == "JobsNotTaking"
    assert work.wait_for("Limited", saying="3 so far")["reason"] == "ProbesUnanswered"
    eventually(marked, 7)
    operator.kill()
    operator.start()
    consistently(lambda: len(work.jobs()), 7, seconds=5)

    work.edit_container(image="worker:2")
    eventually(lambda: len(queue), 0)
    work.wait_for("Stuck", "False")
    eventually(marked, 0)
    assert not kubelet.signalled


def test_writes_to_the_same_key_in_another_database_cost_one_job_at_most(
    kube, kubelet, queue, redis_server, operator
):
    queue.push()
    work = Applied(kube, scaled_job(queue.trigger(), scalingStrategy={"startupGrace": "1h"}))
    eventually(work.slots, (0, 1, 0))

    with redis_server.client(db=1) as foreign:
        for number in range(40):
            foreign.rpush(queue.name, number)
            consistently(lambda: len(work.jobs()) <= 2, seconds=0.05)


def test_entries_of_a_dead_consumer_get_jobs_which_explain_then_names(
    kube, kubelet, queue, redis_server, operator, namespace
):
    def reclaim(pod):
        queue.client.xautoclaim(queue.name, "workers", pod.name, 60_000, count=1)
        pod.ended.wait()

    kubelet.worker, client = reclaim, queue.client
    client.xgroup_create(queue.name, "workers", mkstream=True)
    entries = [client.xadd(queue.name, {"n": number}) for number in range(2)]
    client.xreadgroup("workers", "dead", {queue.name: ">"})
    client.xclaim(queue.name, "workers", "dead", 0, entries, idle=120_000)
    settings = {"stream": queue.name, "consumerGroup": "workers", "pendingEntriesCount": "1"}
    trigger = {"type": "redis-streams", "metadata": {"address": redis_server.address} | settings}

    work = Applied(kube, scaled_job(trigger))

    def busy():
        told = jobtide("explain", "work", "-n", namespace, "--operator-url", operator.metrics_url)
        return {word.strip(",") for word in told.stdout.partition("Busy")[2].split()[:2]}

    eventually(work.slots, (0, 2, 0))
    eventually(busy, work.job_names())
    consistently(lambda: len(work.jobs()), 2)
