"""The types gcp-stackdriver and gcp-cloudtasks."""

import json
import subprocess
import typing

import pytest

from jobtide.scalers.gcp.stackdriver import Aligner, Reducer
from tests.scalers.harnesses.gcp import GoogleCloudTasks, GoogleMonitoring
from tests.support.programs import from_pypi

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
    assert "no data in the last 120 s" in str(await metric.error())
    assert [await metric.count(valueIfNull=1.5, filterDuration=n) for n in (0, 3)] == [1.5, 3]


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


# Google's SDK speaks only gRPC, but its messages are those of the REST API too.
PARSE = """
import json, sys
from google.cloud.monitoring_v3 import ListTimeSeriesRequest, ListTimeSeriesResponse
queries, page = json.load(sys.stdin)
for query in queries:
    message = {}
    for name, value in query.items():
        parent, _, field = name.rpartition(".")
        (message.setdefault(parent, {}) if parent else message)[field] = value
    ListTimeSeriesRequest.from_json(json.dumps(message))
print(ListTimeSeriesResponse.from_json(json.dumps(page)).time_series[0].points[0].value.int64_value)
"""


@pytest.mark.slow
async def test_requests_and_replies_are_messages_of_googles_sdk(metric):
    python = from_pypi("google-cloud-monitoring==2.32.0")
    await metric.read()
    page = await metric.document(metric.seen[-1])
    for key, choices in (("alignmentAligner", Aligner), ("alignmentReducer", Reducer)):
        for choice in typing.get_args(choices):
            metric.next_replies = [{}]
            await metric.read(valueIfNull=0, **MEAN | {key: choice})
    given = json.dumps([[dict(request.query) for request in metric.seen], page])
    assert subprocess.check_output([python, "-c", PARSE], input=given, text=True) == "3\n"
