import pytest
from aiohttp import web

from jobtide.triggers.check import check_trigger
from tests.scalers.harnesses.gcp import GooglePubSub, GoogleStorage
from tests.triggers.kit import trigger_spec


@pytest.fixture
async def bucket(stand_in):
    return await stand_in(GoogleStorage)


@pytest.fixture
async def pubsub(stand_in):
    return await stand_in(GooglePubSub)


@pytest.mark.parametrize(
    ("metadata", "want", "pages"),
    [
        pytest.param({"maxBucketItemsToScan": 9000}, 2507, 3, id="every page"),
        pytest.param({}, 1000, 2, id="up to the limit"),
        pytest.param({"blobPrefix": "in &/"}, 7, 1, id="a prefix"),
        pytest.param({"blobPrefix": "in &/", "blobDelimiter": "/"}, 3, 1, id="one level"),
        pytest.param({"bucketName": "gone"}, 0, 1, id="a missing bucket"),
    ],
)
async def test_objects_that_are_not_empty_are_counted(bucket, metadata, want, pages):
    for n, prefix in ((3, "in &/"), (4, "in &/deep/"), (2500, "other/")):
        await bucket.add(n, prefix)
    assert (await bucket.count(**metadata), len(bucket.seen)) == (want, pages)


async def test_removals_show_progress_while_the_count_is_at_its_limit(bucket):
    await bucket.add(1500, "m")
    source = bucket.source()
    readings = [await source.read()]
    await bucket.add(5, "a")
    readings.append(await source.read())
    del bucket.objects["m1"], bucket.objects["m10"]
    readings.append(await source.read())
    assert [(each.count, each.taken) for each in readings] == [(1000, 0), (1000, 0), (1000, 2)]


async def test_a_capital_in_a_buckets_name_is_a_warning_and_never_an_empty_bucket(bucket):
    errors, warnings = check_trigger(trigger_spec("gcp-storage", {"bucketName": "Work"}))
    assert (list(errors), ["lower case" in each.message for each in warnings]) == ([], [True])
    assert "bucketName: no bucket's name" in str(await bucket.error(bucketName="Work"))


async def test_a_refusal_names_the_permission(bucket):
    bucket.next_replies = [web.Response(status=403)]
    assert "grant storage.objects.list" in str(await bucket.error())


@pytest.mark.parametrize(
    ("metadata", "project", "metric"),
    [
        ({"subscriptionName": "work"}, "a-project", "subscription/num_undelivered_messages"),
        (
            {
                "subscriptionName": "projects/b/subscriptions/work",
                "mode": "OldestUnackedMessageAge",
            },
            "b",
            "subscription/oldest_unacked_message_age",
        ),
        (
            {"subscriptionName": "", "topicName": "work", "mode": "ByteCost"},
            "a-project",
            "topic/byte_cost",
        ),
    ],
)
async def test_the_filter_names_metric_project_and_resource(pubsub, metadata, project, metric):
    pubsub.name, pubsub.backlog = "work", 4
    assert await pubsub.count(**metadata) == 4
    [request] = pubsub.seen
    assert request.path == f"/v3/projects/{project}/timeSeries"
    assert request.query["filter"] == (
        f'metric.type="pubsub.googleapis.com/{metric}" AND resource.labels.project_id="{project}"'
        f' AND resource.labels.{metric.partition("/")[0]}_id="work"'
    )


async def test_a_reading_is_as_stale_as_its_sample(pubsub):
    pubsub.sampled_s_ago = 400
    assert 400 <= (await pubsub.read(timeHorizon="10m")).stale_s < 600


@pytest.mark.parametrize("metadata", [{}, {"valueIfNull": 0}, {"timeHorizon": "1m"}], ids=str)
@pytest.mark.parametrize("age_s", [150, 180])
async def test_a_point_that_is_as_late_as_google_allows_is_found(pubsub, metadata, age_s):
    pubsub.backlog, pubsub.sampled_s_ago = 7, age_s
    reading = await pubsub.read(**metadata)
    assert reading.count == 7
    assert age_s <= reading.stale_s < age_s + 60


@pytest.mark.parametrize(("age_s", "stale_s"), [(150, 180), (200, 360)])
async def test_an_aggregate_is_as_stale_as_the_start_of_its_period(pubsub, age_s, stale_s):
    pubsub.sampled_s_ago = age_s
    reading = await pubsub.read(aggregation="mean", timeHorizon="1m")
    assert reading.count == 2.5
    assert stale_s <= reading.stale_s < stale_s + 60


async def test_no_data_is_an_error_unless_a_value_is_given(pubsub):
    pubsub.sampled_s_ago = 400
    assert "no data" in str(await pubsub.error())
    assert [await pubsub.count(valueIfNull=value) for value in (0, 1.5)] == [0, 1.5]


async def test_an_empty_page_is_not_the_end(pubsub):
    pubsub.backlog, pubsub.next_replies = 4, [{"nextPageToken": "more"}]
    assert await pubsub.count(valueIfNull=0) == 4
    assert pubsub.seen[1].query["pageToken"] == "more"


@pytest.mark.parametrize(
    ("aggregation", "call"), [("mean", "mean(value)"), ("percentile90", "percentile(value, 90)")]
)
async def test_an_aggregation_is_asked_in_mql(pubsub, aggregation, call):
    topic = {"subscriptionName": "", "topicName": "work", "mode": "MessageSizes"}
    assert await pubsub.count(**topic, aggregation=aggregation) == 2.5
    assert pubsub.query == (
        "fetch pubsub_topic | metric 'pubsub.googleapis.com/topic/message_sizes'"
        " | filter (resource.project_id == 'a-project' && resource.topic_id == 'work')"
        f" | within 300s | align delta(180s) | every 180s | group_by [], {call}"
    )


DISTRIBUTION = {"interval": {"endTime": "2025-01-01T00:00:00Z"}, "value": {"distributionValue": {}}}


@pytest.mark.parametrize(
    ("status", "reply", "words"),
    [
        (200, {"executionErrors": [{"code": 14}]}, "only in part"),
        (200, {"timeSeries": [{"points": [DISTRIBUTION]}]}, "aggregation: is needed"),
        (404, {}, "check the project, mode"),
    ],
)
async def test_an_unusable_answer_is_not_taken_for_no_data(pubsub, status, reply, words):
    pubsub.next_replies = [web.json_response(reply, status=status)]
    assert words in str(await pubsub.error(valueIfNull=0))
