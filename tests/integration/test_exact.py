"""One Job per message, at once, with a stock Redis."""

import pytest

from tests.support.applied import Applied
from tests.support.manifests import scaled_job
from tests.support.redis_queue import RedisQueue
from tests.support.servers import RedisServer
from tests.support.traffic import play, random_stream, two_waves
from tests.support.waiting import consistently, eventually

TRIGGER_LABEL = "scaledjob.jobtide.sh/trigger"
NO_POLL = {"pollingInterval": 3600}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("traffic", "most"),
    [
        pytest.param(two_waves(), 20, id="two waves of 10"),
        pytest.param(random_stream(seed=1), 31, id="30 at random"),
    ],
)
def test_slow_starters_cause_no_duplicate_and_strand_nothing(
    kube, kubelet, queue, operator, traffic, most
):
    Applied(kube, scaled_job(queue.trigger())).wait_for("Ready")

    outcome = play(traffic, kube, kubelet, queue)

    assert outcome.stranded == 0
    assert traffic.messages <= outcome.jobs <= most


def test_a_push_and_a_jobs_end_are_acted_on_with_no_poll(kube, kubelet, queue, operator):
    work = Applied(kube, scaled_job(queue.trigger(), maxReplicaCount=2, **NO_POLL))
    work.wait_for("Ready")

    for count in (1, 2):
        queue.push()
        eventually(work.slots, (0, count, 0))
        queue.pop()
        # A pop and a push between two reads would look like a message that nobody has taken.
        eventually(lambda: operator.metric("keda_scaler_metrics_value"), 0)
    queue.push()
    work.wait_for("Limited")
    kubelet.finish(kubelet.running()[0])

    eventually(lambda: len(kubelet.pods()), 3)
    assert kubelet.peak == 2


def test_a_worker_that_exits_without_its_message_strands_nothing(kube, kubelet, queue, operator):
    strategy = {"startupGrace": "1h"}
    work = Applied(kube, scaled_job(queue.trigger(), scalingStrategy=strategy, **NO_POLL))
    queue.push()

    kubelet.finish(*eventually(kubelet.running))

    eventually(lambda: len(work.jobs()), 2)


def test_short_jobs_of_two_pods_that_delete_themselves_drain_the_list(
    kube, kubelet, queue, operator
):
    done = []
    kubelet.worker = lambda pod: done.append(queue.pop())
    job_spec = {"parallelism": 2, "completions": 2, "ttlSecondsAfterFinished": 0}
    trigger = queue.trigger(listLength="2")
    messages = queue.push(16)

    work = Applied(kube, scaled_job(trigger, jobTargetRef=job_spec, maxReplicaCount=4, **NO_POLL))

    eventually(lambda: (len(queue), work.jobs(), work.slots()), (0, [], (0, 0, 0)))
    assert sorted(filter(None, done)) == sorted(messages)
    assert (len(kubelet.pods()), kubelet.peak <= 8) == (16, True)
    assert "ScaledJobBackoff" not in work.reasons()


def test_a_restart_among_starting_jobs_adds_none(kube, kubelet, queue, operator):
    strategy = {"startupGrace": "1h"}
    work = Applied(kube, scaled_job(queue.trigger(), scalingStrategy=strategy, **NO_POLL))
    queue.push(3)
    eventually(work.slots, (0, 3, 0))

    operator.kill()
    operator.start()

    consistently(lambda: len(work.jobs()), 3)
    queue.push()
    eventually(lambda: len(work.jobs()), 4)


def test_a_server_that_refuses_tracking_is_polled(kube, operator, tmp_path):
    no_tracking = "user default on nopass ~* &* +@all -client|tracking"
    with RedisServer(tmp_path, config=no_tracking) as server, RedisQueue(server) as queue:
        work = Applied(kube, scaled_job(queue.trigger(), pollingInterval=1))
        work.wait_for("Ready")

        queue.push(2)

        eventually(lambda: len(work.jobs()), 2)


def test_a_job_and_its_pod_name_the_trigger_that_asked(kube, queue, redis_server, operator):
    def labels(kind):
        return sorted(found["metadata"]["labels"][TRIGGER_LABEL] for found in kube.list(kind))

    with RedisQueue(redis_server) as other:
        triggers = queue.trigger() | {"name": "photos"}, other.trigger() | {"name": "videos"}
        strategy = {"multipleScalersCalculation": "sum"}
        Applied(kube, scaled_job(*triggers, scalingStrategy=strategy, **NO_POLL)).wait_for("Ready")

        queue.push(2)
        other.push(1)

    for kind in ("Job", "Pod"):
        eventually(lambda kind=kind: labels(kind), ["photos", "photos", "videos"])
