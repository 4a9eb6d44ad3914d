"""What an OTLP receiver gets from an operator with given reports."""

import asyncio
import contextlib

import pytest
from opentelemetry.proto.metrics.v1.metrics_pb2 import (
    AGGREGATION_TEMPORALITY_CUMULATIVE,
    AGGREGATION_TEMPORALITY_DELTA,
)
from structlog.testing import capture_logs

from jobtide import __version__
from jobtide.api.ref import Ref
from jobtide.eventing.sender import SourceReport
from jobtide.manifests.problems import InputError
from jobtide.operator.otlp.exporter import Exporter
from jobtide.operator.otlp.instruments import INSTRUMENTS
from jobtide.operator.series import FAMILIES
from jobtide.scaledjob.report import Totals
from tests.operator.eventful import EVENTFUL, POOL
from tests.operator.test_job_times import DAY, timed
from tests.operator.test_scrape import OWN
from tests.support.manifests import scaled_job
from tests.support.otlp import Collector, plain
from tests.support.receiver import Receiver
from tests.support.waiting import aeventually
from tests.tools.explain.object_reports import object_report
from tests.tools.explain.reports import listed, operator_with, report

both_protocols = pytest.mark.parametrize("collector", ["http/protobuf", "grpc"], indirect=True)
ERRORS = "keda.scaledjob.errors"


@pytest.fixture
def collector(request, monkeypatch):
    with Collector(getattr(request, "param", "http/protobuf")) as collector:
        for name, value in collector.env.items():
            monkeypatch.setenv(name, value)
        yield collector


@contextlib.asynccontextmanager
async def exporting(*reports, pools=()):
    """Gives the list of reports, which can be changed."""
    operator = operator_with(*reports, pools=pools)
    task = asyncio.create_task(Exporter(operator).run())
    try:
        yield operator.held
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


async def two_more(collector):
    """The second of them was collected after this began."""
    count = len(collector.requests)
    await aeventually(lambda: len(collector.requests) >= count + 2, interval=0.01)


@both_protocols
async def test_both_kinds_have_kedas_names_and_attributes(collector):
    ref = Ref("eventing.keda.sh", "CloudEventSource", "default", "audit")
    source = SourceReport(ref=ref, destination="http", waiting=2, sent=5, failed=1)
    async with exporting(report(listed(7)), object_report(listed(9)), source):
        await aeventually(lambda: collector.requests)
    space = {"namespace": "default"}
    job, scaled = space | {"scaledJob": "work"}, space | {"scaledObject": "work"}
    scaler = {"scaler": "redisScaler", "metric": "s0-redis-work"}
    scalers = job | scaler | {"triggerIndex": "0"}, scaled | scaler | {"scalerIndex": "0"}
    loops = [(space | {"type": t, "name": "work"}, 0) for t in ("scaledjob", "scaledobject")]
    kinds = [(space | {"type": t}, 1) for t in ("scaled_job", "scaled_object", "cloudevent_source")]
    sink = space | {"cloudEventSource": "audit", "eventsink": "http"}
    assert {name: collector.points(name) for name in collector.metrics()} == {
        "keda.build.info": [({"version": __version__}, 1)],
        "keda.resource.registered.count": kinds,
        "keda.resource.totals": kinds,
        "keda.trigger.registered.count": [({"type": "redis"}, 2)],
        "keda.trigger.totals": [({"type": "redis"}, 2)],
        "keda.scaler.metrics.value": [(scalers[0], 7), (scalers[1], 9)],
        "keda.scaler.active": [(each, 1) for each in scalers],
        "keda.scaler.metrics.latency.seconds": [(each, 0.25) for each in scalers],
        "keda.scaler.metrics.latency": [(each, 250) for each in scalers],
        "keda.scaler.errors": [(each, 0) for each in scalers],
        "keda.internal.scale.loop.latency.seconds": loops,
        "keda.internal.scale.loop.latency": loops,
        "keda.scaledjob.errors": [(job, 0)],
        "keda.scaledobject.errors": [(scaled, 0)],
        "keda.scaled.object.paused": [(scaled, 0)],
        "keda.cloudeventsource.events.emitted.count": [
            (sink | {"state": "emitted"}, 5),
            (sink | {"state": "failed"}, 1),
        ],
        "keda.cloudeventsource.events.queued": [(space, 2)],
    }
    metrics, (resource,) = collector.metrics(), collector.requests[-1].resource_metrics
    assert metrics["keda.scaler.metrics.latency.seconds"].unit == "s"
    assert metrics[ERRORS].sum.is_monotonic
    assert not metrics["keda.resource.registered.count"].sum.is_monotonic
    assert resource.scope_metrics[0].scope.name == "keda-open-telemetry-metrics"
    assert plain(resource.resource.attributes)["service.name"] == "jobtide"
    assert plain(resource.resource.attributes)["service.instance.id"]


def test_every_prometheus_series_of_kedas_is_pushed_too():
    names = {family.name for family in FAMILIES}
    assert {name for name in names if name.startswith("keda_")} <= set(INSTRUMENTS) <= names


@both_protocols
async def test_the_standard_variables_apply(collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=media")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "scaler")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "k8s.cluster.name=east")
    async with exporting():
        await aeventually(lambda: collector.requests)
    resource = plain(collector.requests[0].resource_metrics[0].resource.attributes)
    assert (resource["service.name"], resource["k8s.cluster.name"]) == ("scaler", "east")
    assert collector.headers["x-team"] == "media"


async def test_the_variable_that_disables_the_sdk_ends_the_export(collector, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    await Exporter(operator_with()).run()
    assert collector.requests == []


async def test_an_unknown_count_and_a_deleted_object_have_no_point(collector):
    async with exporting(report("connection refused")) as reports:
        await two_more(collector)
        assert collector.points("keda.scaler.metrics.value") == []
        assert [value for _, value in collector.points("keda.scaler.errors")] == [1]
        reports.clear()
        await two_more(collector)
        assert list(collector.metrics()) == ["keda.build.info"]


@pytest.mark.parametrize("preference", ["cumulative", "delta"])
async def test_a_counter_begins_anew_with_a_new_object_of_its_name(
    collector, monkeypatch, preference
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", preference)
    async with exporting(report(totals=Totals(errors=3))) as reports:
        for errors in (5, 1, 1):
            await two_more(collector)
            reports[0] = report(totals=Totals(errors=errors))
    sums = [collector.metrics(index)[ERRORS].sum for index in range(len(collector.requests))]
    points = [each.data_points[0] for each in sums]
    if preference == "delta":
        assert sums[0].aggregation_temporality == AGGREGATION_TEMPORALITY_DELTA
        assert [point.as_int for point in points if point.as_int] == [3, 2, 1]
        assert points[1].start_time_unix_nano == points[0].time_unix_nano
    else:
        assert sums[0].aggregation_temporality == AGGREGATION_TEMPORALITY_CUMULATIVE
        began = {point.as_int: point.start_time_unix_nano for point in points}
        assert began[3] == began[5] < began[1]


async def test_canaries_pools_waits_and_deletions_are_pushed(collector):
    async with exporting(*EVENTFUL, pools=[POOL]):
        await two_more(collector)
    names = [name for name in collector.metrics() if name.startswith("jobtide.")]
    assert {name: [value for _, value in collector.points(name)] for name in names} == {
        "jobtide.jobs.waiting": [6],
        "jobtide.jobs.deleted": [2],
        "jobtide.scaledjob.canary": [1],
        "jobtide.scaledjob.canary.failures": [3],
        "jobtide.scaledjob.window.used": [1],
        "jobtide.scaledjob.pool.jobs": [3],
        "jobtide.scaledjob.pool.share": [2.67],
        "jobtide.scaledjob.pool.unavailable": [1],
        "jobtide.pool.jobs": [7],
        "jobtide.pool.jobs.max": [8],
    }
    assert collector.metrics()["jobtide.jobs.deleted"].sum.is_monotonic
    ((canary, _),) = collector.points("jobtide.scaledjob.canary")
    assert (canary["revision"], canary["reason"]) == ("bad", "exit code 1")


@both_protocols
async def test_a_histogram_is_pushed_with_its_bounds(collector):
    async with exporting(timed(failures=[10, 12, 30 * DAY])):
        await two_more(collector)
    metric = collector.metrics()["jobtide.job.duration"]
    (point,) = metric.histogram.data_points
    assert (metric.unit, plain(point.attributes)) == ("s", OWN | {"outcome": "failed"})
    assert (point.count, point.sum) == (3, 22 + 30 * DAY)
    buckets = zip([*point.explicit_bounds, None], point.bucket_counts, strict=True)
    assert {bound: count for bound, count in buckets if count} == {15: 2, None: 1}
    assert not point.HasField("min")
    assert "jobtide.job.start" not in collector.metrics()


@pytest.mark.parametrize("preference", ["cumulative", "delta"])
async def test_a_histogram_begins_anew_with_a_new_object_of_its_name(
    collector, monkeypatch, preference
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", preference)
    async with exporting(timed(waits=[1])) as reports:
        for waits in ([1, 10], [100, 100, 100], [100, 100, 100]):
            await two_more(collector)
            reports[0] = timed(waits=waits)
    pushed = (collector.metrics(index) for index in range(len(collector.requests)))
    points = [each["jobtide.job.start"].histogram.data_points[0] for each in pushed]
    if preference == "delta":
        assert [(p.count, p.sum) for p in points if p.count] == [(1, 1), (1, 10), (3, 300)]
    else:
        began = {point.sum: point.start_time_unix_nano for point in points}
        assert began[1] == began[11] < began[300]


@both_protocols
async def test_a_large_fleet_arrives_in_several_requests(collector):
    fleet = [report(listed(1), manifest=scaled_job(name=f"work-{n}")) for n in range(100)]
    async with exporting(*fleet):
        await aeventually(lambda: collector.requests[1:])
    names = [a["scaledJob"] for index in (0, 1) for a, _ in collector.points(ERRORS, index)]
    assert sorted(names) == sorted(each.ref.name for each in fleet)
    assert collector.points("keda.build.info", 1) == []


@both_protocols
async def test_a_refusal_is_logged_once_and_the_export_goes_on(collector):
    collector.refusing = True
    with capture_logs() as logs:
        async with exporting():
            await aeventually(lambda: logs)
            await asyncio.sleep(0.2)
            collector.refusing = False
            await aeventually(lambda: collector.requests)
    assert [entry["event"] for entry in logs] == ["cannot export metrics"]


async def test_a_hung_collector_is_given_up_after_the_milliseconds_asked_for(
    collector, monkeypatch
):
    with Receiver() as hung, capture_logs() as logs:
        hung.open.clear()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", hung.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "200")
        async with exporting():
            await aeventually(lambda: logs and hung.seen[1:])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_METRIC_EXPORT_INTERVAL", "10s"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "0"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "-1"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "udp"),
        ("OTEL_EXPORTER_OTLP_METRICS_PROTOCOL", "http/json"),
    ],
)
def test_a_bad_variable_is_named(collector, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=f"{name}: got '{value}'; use "):
        Exporter(operator_with())
