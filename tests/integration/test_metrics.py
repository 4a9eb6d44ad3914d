"""The operator's metrics, and the dashboard and alerts that read them, in a real Prometheus."""

import pytest

from tests.support.applied import Applied
from tests.support.canary import CANARY, Workers, proven
from tests.support.cron import once_in_years
from tests.support.manifests import redis_trigger, scaled_job
from tests.support.monitoring import Prometheus
from tests.support.otlp import Collector
from tests.support.pools import job_pool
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
FAULTS_OF_A_ROLLOUT_OR_POOL = {
    "JobtideCanaryFailed": {"work"},
    "JobtidePoolUnavailable": {"no-pool"},
}


@pytest.fixture
def pool(control_plane, namespace):
    """The name of a JobPool of 2."""
    control_plane.admin.create(manifest := job_pool(2, [namespace], name=namespace))
    yield namespace
    control_plane.admin.delete(manifest)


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

        prometheus.check_dashboard()

        operator.kill()
        second.kill()
        eventually(lambda: "JobtideNoLeader" in prometheus.firing())
        others = {"JobtideSlow", "JobtideNoLeader", "JobtideSeveralLeaders"}
        others |= FAULTS_OF_A_ROLLOUT_OR_POOL.keys()
        rest = prometheus.rules.keys() - prometheus.groups["jobtide-scaledobjects"]
        assert rest == HELD_BACK.keys() | others


def test_a_failed_canary_and_a_wrong_pool_fire_and_no_wait_for_capacity_does(
    kube, kubelet, queue, pool, start_operator, tmp_path
):
    def add(name, **spec):
        return Applied(kube, scaled_job(queue.trigger(listName=deep), name=name, **spec))

    def by_object(metric, label="reason"):
        found = prometheus.query(metric)
        return {(s["metric"]["scaledjob"], s["metric"][label]): s["value"][1] for s in found}

    deep = f"{queue.name}-deep"
    queue.client.rpush(deep, *"abcde")
    with Collector() as collector:
        env = collector.env | {"OTEL_METRIC_EXPORT_INTERVAL": "500"}
        operator = start_operator("--enable-opentelemetry-metrics", env=env)
        with Prometheus(tmp_path, operator) as prometheus:
            workers = Workers(kubelet, queue)
            work = proven(kube, workers, rollout=CANARY, maxReplicaCount=1)
            kubelet.missing_images, kubelet.ago = {"typo"}, 18
            workers.deploy(work, "typo")
            queue.push()
            work.wait_for("Canary", "False", saying="cannot pull typo")
            eventually(lambda: workers.counts().total(), 1)
            eventually(work.slots, (0, 0, 0))

            kubelet.manual = True
            add("no-node", maxReplicaCount=1)
            kubelet.unschedulable(eventually(kubelet.pending)[0])
            add("kueue", maxReplicaCount=2, jobTargetRef={"suspend": True})
            add("member", pool={"name": pool})
            add("no-pool", pool={"name": "no-such"})
            kube.apply(scaled_job(once_in_years(1), name="window"))
            down = redis_trigger(f"127.0.0.1:{free_port()}")
            Applied(kube, scaled_job(down, name="maintenance")).pause()

            waiting = {
                ("no-node", "Node"): "1",
                ("kueue", "Admission"): "2",
                ("member", "Pool"): "3",
            }
            eventually(lambda: by_object("jobtide_jobs_waiting"), waiting)
            eventually(lambda: prometheus.query('jobtide_trigger_up{scaledjob="maintenance"} == 0'))
            eventually(prometheus.firing, FAULTS_OF_A_ROLLOUT_OR_POOL)
            assert by_object("jobtide_scaledjob_canary") == {("work", "ImagePull"): "1"}
            assert by_object("jobtide_jobs_deleted_total")["work", "canary"] == "3"
            assert by_object("jobtide_scaledjob_pool_share", "pool") == {("member", pool): "2"}
            assert by_object("jobtide_scaledjob_pool_unavailable") == {("no-pool", "Missing"): "1"}
            eventually(lambda: operator.metric("jobtide_scaledjob_window_used"), 1)
            prometheus.check_annotations()
            prometheus.check_dashboard("Rollouts and capacity")

        eventually(lambda: collector.points("jobtide.pool.jobs"), [({"pool": pool}, 2)])
        (point,) = collector.metrics()["jobtide.job.duration"].histogram.data_points
        assert point.count == operator.metric("jobtide_jobs_finished_total") == 2
