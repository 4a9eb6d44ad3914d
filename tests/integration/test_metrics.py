"""The operator's metrics, and the dashboard and alerts that read them, in a real Prometheus."""

from tests.support.applied import Applied
from tests.support.manifests import redis_trigger, scaled_job
from tests.support.monitoring import Prometheus
from tests.support.process import free_port
from tests.support.waiting import eventually

NO_RETRY = {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never"}}}
HELD_BACK = {
    "JobtideAtMaximum": {"busy"},
    "JobtideBackingOff": {"failing"},
    "JobtideCreatesFailing": {"refused"},
    "JobtideJobsFailing": {"failing"},
    "JobtideJobsStuck": {"stuck"},
    "JobtideScaledJobNotReady": {"invalid"},
    "JobtideTriggerFailing": {"unreachable"},
}


def test_series_follow_a_scaled_job_and_go_with_it(kube, kubelet, queue, operator, namespace):
    login = {"apiVersion": "jobtide.sh/v1alpha1", "kind": "TriggerAuthentication", "spec": {}}
    kube.apply(login | {"metadata": {"name": "login"}})
    queue.push(5)
    work = kube.apply(scaled_job(queue.trigger(), maxReplicaCount=2))

    eventually(lambda: operator.metric("jobtide_jobs", state="running", scaledjob="work"), 2)
    assert operator.metric("keda_scaler_metrics_value", metric=f"s0-redis-{queue.name}") == 5
    assert operator.metric("jobtide_scaledjob_limited", reason="MaxReplicaCount") == 1
    assert operator.metric("keda_resource_registered_total", type="trigger_authentication") == 1
    assert operator.metric("jobtide_wakeup_to_job_seconds_count") >= 1
    assert operator.metric("jobtide_leader") == operator.metric("jobtide_ready") == 1
    assert operator.metric("jobtide_asyncio_tasks") > 1

    queue.client.delete(queue.name)
    for pod in kubelet.running():
        kubelet.finish(pod)
    eventually(lambda: operator.metric("jobtide_jobs_finished_total", outcome="succeeded"), 2)
    assert operator.metric("jobtide_jobs_created_total") == 2
    assert operator.metric("jobtide_job_start_seconds_count", scaledjob="work") == 2
    assert operator.metric("jobtide_job_duration_seconds_count", outcome="succeeded") == 2

    kube.delete(work)
    eventually(lambda: [s for s in operator.metrics() if "work" in s.labels.values()], [])


def test_jobs_that_end_during_a_pause_are_counted_once(kube, kubelet, queue, operator):
    def succeeded():
        return operator.metric("jobtide_jobs_finished_total", outcome="succeeded")

    queue.push(2)
    work = Applied(kube, scaled_job(queue.trigger(includesHeld="true")))
    eventually(work.slots, (0, 2, 0))
    work.pause()
    work.wait_for("Paused")
    queue.client.delete(queue.name)

    for pod in kubelet.running():
        kubelet.finish(pod)

    eventually(succeeded, 2)
    work.pause("false")
    work.wait_for("Paused", "False")
    assert succeeded() == 2


def test_every_query_finds_what_it_is_for(kube, kubelet, queue, start_operator, tmp_path):
    operator, second = start_operator(), start_operator(namespace="no-such", wait=False)
    kubelet.missing_images.add("missing")
    kubelet.worker = lambda pod: 1 if pod.image == "failing" else pod.ended.wait() and 0
    queue.push(2)
    stream = f"{queue.name}-stream"
    queue.client.xgroup_create(stream, "workers", mkstream=True)
    address = queue.trigger()["metadata"]["address"]
    lag = {"address": address, "stream": stream, "consumerGroup": "workers", "lagCount": "1"}
    kube.apply(scaled_job({"type": "redis-streams", "metadata": lag}, name="idle"))
    kube.apply(scaled_job(redis_trigger(f"127.0.0.1:{free_port()}"), name="unreachable"))
    kube.apply(scaled_job(queue.trigger(), name="invalid", container={"comand": ["work"]}))

    with Prometheus(tmp_path, operator, second) as prometheus:
        # A rate needs a sample from before the first Job.
        eventually(lambda: prometheus.query("jobtide_scaledjob_ready"))
        kube.apply(scaled_job(queue.trigger(), name="busy", maxReplicaCount=1))
        kube.apply(scaled_job(queue.trigger(), name="stuck", image="missing"))
        kube.apply(
            scaled_job(queue.trigger(), name="failing", image="failing", jobTargetRef=NO_RETRY)
        )
        kube.apply(scaled_job(queue.trigger(listName=f"{queue.name}-later"), name="refused"))
        eventually(
            lambda: prometheus.firing().keys() >= {"JobtideJobsFailing", "JobtideBackingOff"}
        )

        quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "jobs"}}
        kube.apply(quota | {"spec": {"hard": {"count/jobs.batch": "0"}}})
        eventually(lambda: kube.get(quota)["status"].get("used"))
        queue.client.rpush(f"{queue.name}-later", "message")

        def firing():
            found = prometheus.firing()
            # The quota refuses this one's probes too, whenever one is due.
            found.get("JobtideCreatesFailing", set()).discard("failing")
            return found

        eventually(firing, HELD_BACK | {"JobtideSeveralLeaders": {None}})
        prometheus.check_annotations()
        assert prometheus.query(prometheus.rules["JobtideSlow"]["expr"].partition(">")[0])

        prometheus.check_dashboard(scaled_objects=False)

        operator.kill()
        second.kill()
        eventually(lambda: "JobtideNoLeader" in prometheus.firing())
        others = {"JobtideSlow", "JobtideNoLeader", "JobtideSeveralLeaders"}
        rest = prometheus.rules.keys() - prometheus.groups["jobtide-scaledobjects"]
        assert rest == HELD_BACK.keys() | others
