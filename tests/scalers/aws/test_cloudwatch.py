import asyncio
import time

import boto3
import pytest
from aiohttp import web

from jobtide.triggers.check import check_trigger
from tests.scalers.harnesses.aws import REGION, CloudWatch
from tests.triggers.kit import trigger_spec


@pytest.fixture
async def watch(stand_in):
    return await stand_in(CloudWatch)


def page(*values, status="Complete", **more):
    return {"MetricDataResults": [{"Id": "c1", "Values": values, "StatusCode": status}], **more}


async def test_the_newest_point_of_a_period_that_has_ended_counts(watch):
    await watch.add(9, at=watch.at - 900)
    await watch.add(2.5)
    await watch.add(7, queue="other")
    await watch.add(100, at=time.time() + 60)
    reading = await watch.read(activationTargetMetricValue=2.5)
    assert (reading.count, reading.active) == (2.5, False)
    assert reading.stale_s >= 600
    assert await watch.count(metricEndTimeOffset=4000) == 9


async def test_a_value_is_as_stale_as_its_point(watch):
    await watch.add(3, at=time.time() - 3000)
    reading = await watch.read(metricStatPeriod=60, metricCollectionTime=3600)
    assert (reading.count, reading.blind_spot) == (3, "")
    assert 3000 <= reading.stale_s < 3200


async def test_no_point_is_the_minimum_or_an_error(watch):
    reading = await watch.read(minMetricValue=1.5)
    assert (reading.count, "no point" in reading.blind_spot) == (1.5, True)
    assert "no point" in str(await watch.error(ignoreNullValues=False))
    watch.next_replies = [{"MetricDataResults": []}]
    assert "no point" in str(await watch.error(ignoreNullValues=False))


@pytest.mark.parametrize(
    "metadata", [{"metricUnit": "Count"}, {"expression": 'SELECT MAX(a) FROM "b"'}]
)
async def test_the_request_is_one_that_the_sdk_sends(watch, metadata):
    watch.next_replies = [page(4), page(4)]
    assert await watch.count(awsAccountId="111122223333", **metadata) == 4
    ours = await watch.seen[0].json()
    sdk = boto3.client("cloudwatch", REGION, endpoint_url=f"http://127.0.0.1:{watch.port}")
    await asyncio.to_thread(sdk.get_metric_data, **ours)
    for header in ("X-Amz-Target", "Content-Type"):
        assert watch.seen[0].headers[header] == watch.seen[1].headers[header]
    assert await watch.seen[1].json() == ours
    assert ours["MetricDataQueries"][0]["AccountId"] == "111122223333"


async def test_an_empty_page_leads_to_the_next(watch):
    watch.next_replies = [page(status="PartialData", NextToken="more"), page(6, 1)]
    assert await watch.count() == 6
    assert (await watch.seen[1].json())["NextToken"] == "more"


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (page(status="InternalError"), "only in part"),
        (page(status="PartialData"), "only in part"),
        (page(1, Messages=[{"Code": "MaxMetricsExceeded"}]), "only in part"),
        (page(status="Forbidden"), "denied"),
        (web.json_response({"__type": "Throttling"}, status=400), "rate limit"),
        (web.json_response({"__type": "AccessDenied"}, status=403), "cloudwatch:GetMetricData"),
    ],
)
async def test_a_failure_is_not_the_minimum(watch, reply, words):
    watch.next_replies = [reply]
    assert words in str(await watch.error())


@pytest.mark.parametrize(
    ("changes", "keys"),
    [
        ({}, []),
        ({"namespace": "", "metricName": "", "expression": "SELECT 1"}, []),
        ({"namespace": ""}, ["namespace"]),
        ({"dimensionName": "a;b", "dimensionValue": "1"}, ["dimensionValue"]),
        ({"metricStatPeriod": 45}, ["metricStatPeriod"]),
        ({"metricStatPeriod": 120}, ["metricCollectionTime"]),
    ],
)
def test_a_bad_value_is_refused_by_its_key(changes, keys):
    good = {"namespace": "n", "metricName": "m", "targetMetricValue": 1, "awsRegion": REGION}
    errors, _ = check_trigger(trigger_spec("aws-cloudwatch", good | changes))
    assert [problem.field.rpartition(".")[2] for problem in errors] == keys
