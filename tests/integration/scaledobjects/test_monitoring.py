"""ScaledObjects' series, and the dashboard and alerts that read them, in a real Prometheus."""

from tests.support.manifests import redis_trigger
from tests.support.monitoring import Prometheus
from tests.support.process import free_port
from tests.support.waiting import eventually
from tests.support.workloads import scaled_object

FIRING = {
    "JobtideScaledObjectNotReady": {"no-target"},
    "JobtideScaledObjectTriggerFailing": {"unreachable"},
    "JobtideInFallback": {"fallen"},
    "JobtideOtherWriter": {"contested"},
    "JobtideHPAFailing": {"blind"},
    "JobtidePodsOverdue": {"overdue"},
    "JobtideScaledObjectAtMaximum": {"capped"},
}
CPU = {"type": "cpu", "metricType": "AverageValue", "metadata": {"value": "100m"}}


def test_series_follow_a_scaled_object_and_go_with_it(kube, deploy, queue, operator):
    target = deploy()
    queue.push(5)
    work = kube.apply(scaled_object(queue.trigger(), maxReplicaCount=2))
    target.wait_for(2)

    eventually(lambda: operator.metric("jobtide_replicas", scaledobject="work"), 2)
    assert operator.metric("jobtide_replicas_wanted") == 5
    assert operator.metric("jobtide_scale_writes_total", direction="out") == 1
    assert operator.metric("jobtide_wakeup_to_scale_seconds_count") == 1
    scaler = {"metric": f"s0-redis-{queue.name}", "type": "scaledobject"}
    assert operator.metric("keda_scaler_metrics_value", **scaler) == 5
    assert operator.metric("keda_resource_registered_total", type="scaled_object") == 1

    kube.delete(work)
    eventually(lambda: [s for s in operator.metrics() if "work" in s.labels.values()], [])


def test_every_query_finds_what_it_is_for(kube, deploy, queue, operator, tmp_path):
    def scale(name, trigger, replicas=0, **spec):
        target = deploy(name=name, replicas=replicas, container=container)
        kube.apply(scaled_object(trigger, name=name, pollingInterval=1, **spec))
        return target

    container = {"resources": {"requests": {"cpu": "100m"}}}
    down = redis_trigger(f"127.0.0.1:{free_port()}")
    queue.push(2)
    with Prometheus(tmp_path, operator) as prometheus:
        # A rate needs a sample from before the first write.
        eventually(lambda: prometheus.query("jobtide_wakeup_to_scale_seconds_count"))
        kube.apply(scaled_object(queue.trigger(), name="no-target"))
        scale("unreachable", down)
        scale("fallen", down, fallback={"failureThreshold": 0, "replicas": 1})
        scale("capped", queue.trigger(), maxReplicaCount=1)
        # The cluster has no metrics-server.
        scale("blind", CPU, 1, minReplicaCount=1)
        empty = queue.trigger(listName=f"{queue.name}-empty")
        overdue = scale("overdue", empty, 1, minReplicaCount=1, advanced={"busyTimeout": 1})
        overdue.mark_busy(*overdue.pods())
        contested = scale("contested", queue.trigger())
        for _ in range(3):
            eventually(contested.replicas, 2)
            contested.scale(0)

        eventually(prometheus.firing, FIRING)
        assert prometheus.groups["jobtide-scaledobjects"] == FIRING.keys()
        prometheus.check_annotations()
        prometheus.check_dashboard("ScaledObjects")
