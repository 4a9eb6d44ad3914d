"""A real operator that pushes its metrics to an OTLP receiver."""

import sys

import pytest

from tests.support.applied import Applied
from tests.support.manifests import scaled_job
from tests.support.otlp import Collector
from tests.support.waiting import consistently, eventually
from tests.support.workloads import scaled_object, workload

FLAG = "--enable-opentelemetry-metrics"
WITHOUT_THE_EXTRA = [
    sys.executable,
    "-c",
    "import sys; sys.modules['opentelemetry'] = None; from jobtide.cli.app import main; main()",
    "operator",
]


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_both_kinds_are_pushed_with_the_values_that_are_scraped(
    kube, queue, start_operator, protocol
):
    def values():
        points = collector.points("keda.scaler.metrics.value")
        return {(a.get("scaledJob"), a.get("scaledObject")): value for a, value in points}

    queue.push(3)
    kube.apply(workload(name="pods"))
    jobs = Applied(kube, scaled_job(queue.trigger(), name="jobs"))
    Applied(kube, scaled_object(queue.trigger(), name="pods"))
    with Collector(protocol) as collector:
        operator = start_operator(FLAG, env=collector.env | {"OTEL_METRIC_EXPORT_INTERVAL": "200"})
        eventually(values, {("jobs", None): 3, (None, "pods"): 3})
        assert operator.metric("keda_scaler_metrics_value") == 6
        kube.delete(jobs.manifest)
        eventually(values, {(None, "pods"): 3})
        assert operator.stop() == 0


def test_without_the_flag_the_extra_is_not_needed_and_with_it_it_is_named(start_operator):
    with Collector() as collector:
        start_operator(command=WITHOUT_THE_EXTRA, env=collector.env)
        needy = start_operator(FLAG, command=WITHOUT_THE_EXTRA, env=collector.env, wait=False)
        eventually(lambda: needy.running, False)
        assert "pip install 'jobtide[opentelemetry]'" in needy.log
        assert "Traceback" not in needy.log
        consistently(lambda: collector.requests, [], seconds=0.3)
