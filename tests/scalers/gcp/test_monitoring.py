"""The types gcp-stackdriver and gcp-cloudtasks."""

import typing
from datetime import datetime

import grpc
import pytest
from google.cloud import monitoring_v3 as api

from jobtide.scalers.gcp.stackdriver import Aligner, Reducer
from tests.scalers.harnesses.gcp import GoogleCloudTasks, GoogleMonitoring

MEAN = {"alignmentPeriodSeconds": 60, "alignmentAligner": "Mean"}


@pytest.fixture
async def metric(stand_in):
    made = await stand_in(GoogleMonitoring)
    made.series = [(made.labels(project_id="c"), 99), (made.labels(), 3), (made.labels(), 4)]
    return made


@pytest.fixture
async def tasks(stand_in):
    return await stand_in(GoogleCloudTasks)


@pytest.mark.parametrize(
    ("metadata", "want", "stale_s"),
    [
        ({}, 3, 70),
        ({"alignmentReducer": "sum"}, 3, 70),
        (MEAN, 3, 130),
        (MEAN | {"alignmentReducer": "sum"}, 7, 130),
    ],
)
async def test_the_first_series_of_the_project_counts(metric, metadata, want, stale_s):
    reading = await metric.read(**metadata)
    assert reading.count == want
    assert stale_s <= reading.stale_s < stale_s + 50


async def test_no_data_in_the_time_asked_is_an_error_unless_a_value_is_given(metric):
    metric.sampled_s_ago = 150
    assert "no data in the last 120 s" in str(await metric.error(filterDuration=2))
    assert [await metric.count(valueIfNull=1.5, filterDuration=n) for n in (2, 3)] == [1.5, 3]


@pytest.mark.parametrize("duration", ["", 0])
async def test_by_default_a_point_as_late_as_google_allows_is_not_taken_for_none(metric, duration):
    metric.sampled_s_ago = 180
    assert await metric.count(valueIfNull=0, filterDuration=duration) == 3


@pytest.mark.parametrize("field", ["executionErrors", "unreachable"])
async def test_an_answer_from_part_of_the_data_is_unknown(metric, field):
    metric.next_replies = [{field: ["locations/a"]}]
    assert "only in part" in str(await metric.error(valueIfNull=0))


async def test_empty_pages_are_not_followed_for_ever(metric):
    metric.next_replies = [{"nextPageToken": "0"}] * 200
    assert "over 100 pages" in str(await metric.error(valueIfNull=0))


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({"projectId": 'a" OR "'}, "projectId: use the project's ID"),
        ({"filter": "nonsense"}, "check projectId, filter"),
        ({"alignmentPeriodSeconds": 59}, "alignmentPeriodSeconds: use at least 60"),
        (MEAN | {"alignmentAligner": "median"}, "use one of none, mean"),
    ],
)
async def test_a_wrong_setting_is_named(metric, metadata, words):
    error = await metric.error(valueIfNull=0, **metadata)
    assert (error.setup, words in str(error)) == (True, True)


async def test_a_queue_counts_in_every_region_and_as_late_as_google_allows(tasks):
    await tasks.add(3)
    tasks.series += [(tasks.labels(location="b"), 4), (tasks.labels(project_id="c"), 99)]
    tasks.sampled_s_ago = 180
    assert await tasks.count(filterDuration=1) == 7


async def test_a_queue_that_is_not_there_is_not_empty(tasks):
    assert "no data" in str(await tasks.error(queueName="missing"))
    assert "queueName: use the queue's ID" in str(await tasks.error(queueName='a" OR "'))


async def test_googles_sdk_asks_and_reads_the_same(metric):
    async with grpc.aio.insecure_channel(f"127.0.0.1:{metric.grpc_port}") as channel:
        transport = api.MetricServiceAsyncClient.get_transport_class("grpc_asyncio")
        client = api.MetricServiceAsyncClient(transport=transport(channel=channel))
        assert await metric.count(**MEAN, alignmentReducer="sum") == 7
        ours = dict(metric.seen[-1].query)
        request = api.ListTimeSeriesRequest(
            name="projects/b-project",
            filter=ours["filter"],
            interval={
                f"{edge}_time": datetime.fromisoformat(ours[f"interval.{edge}Time"])
                for edge in ("start", "end")
            },
            aggregation={
                "alignment_period": {"seconds": 60},
                "per_series_aligner": "ALIGN_MEAN",
                "cross_series_reducer": "REDUCE_SUM",
            },
        )
        [series] = [each async for each in await client.list_time_series(request)]
    assert (series.points[0].value.double_value, dict(metric.seen[-1].query)) == (7, ours)


def test_the_aligners_and_reducers_are_googles():
    for ours, theirs in ((Aligner, api.Aggregation.Aligner), (Reducer, api.Aggregation.Reducer)):
        names = {each.name.partition("_")[2].lower() for each in theirs}
        assert set(typing.get_args(ours)) == names
