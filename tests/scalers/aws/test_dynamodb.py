import json

import pytest
from aiohttp import web

from tests.scalers.harnesses.aws import DynamoDb, DynamoDbStream, Kinesis

LARGE = {"S": "x" * 350_000}


@pytest.fixture
async def table(stand_in):
    return await stand_in(DynamoDb)


def with_filter(value):
    values = json.dumps({":state": {"S": "new"}, ":mark": value})
    return {"filterExpression": "mark = :mark", "expressionAttributeValues": values}


async def test_items_past_the_first_megabyte_count(table):
    await table.add(7, padding=LARGE)
    assert await table.count() == 7
    assert len(table.seen) > 1


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ({"N": "4"}, {"N": "4"}),
        ({"BOOL": False}, {"BOOL": False}),
        ({"B": "plain"}, {"B": b"plain"}),
        ({"L": [{"M": {"a": {"B": "plain"}}}]}, {"L": [{"M": {"a": {"B": b"plain"}}}]}),
    ],
)
async def test_a_filter_picks_among_the_items(table, written, stored):
    await table.add(2, mark=stored)
    await table.add(1, mark={"S": "other"})
    assert await table.count(**with_filter(written)) == 2


@pytest.mark.parametrize("values", ["{", "[]", '{":a": 1}', '{":a": {"N": 1}}', "[" * 100_000])
async def test_values_that_dynamodb_does_not_take_are_refused_by_their_key(table, values):
    error = await table.error(expressionAttributeValues=values)
    assert "expressionAttributeValues: use JSON such as" in str(error)


async def test_a_search_that_is_cut_short_gives_what_it_found_but_never_zero(table):
    def pages(found):
        return [{"Count": found, "LastEvaluatedKey": {"id": {"S": "a"}}}] * 10

    table.next_replies = pages(1)
    reading = await table.read()
    assert (reading.count, "stopped after 10 MB" in reading.blind_spot) == (10, True)
    table.next_replies = pages(0)
    assert "first 10 MB" in str(await table.error())


async def test_used_up_capacity_is_a_pause_for_that_table_alone(table):
    code = "com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException"
    table.next_replies = [web.json_response({"__type": code}, status=400)]
    assert "rate limit" in str(await table.error())
    assert "rate limit" in str(await table.error())
    assert len(table.seen) == 1
    table.next_replies = [{"Count": 2}]
    assert await table.count(tableName="other") == 2


async def test_a_name_in_an_errors_message_is_not_taken_for_its_code(table):
    message = 'Requested resource not found: Table: Throttling "__type": "Throttling" not found'
    refusal = {"__type": "ResourceNotFoundException", "message": message}
    table.next_replies = [web.json_response(refusal, status=400)]
    assert "does not exist" in str(await table.error())
    assert await table.count() == 0


@pytest.mark.parametrize(
    ("kind", "key"),
    [(DynamoDb, "tableName"), (DynamoDbStream, "tableName"), (Kinesis, "streamName")],
)
async def test_a_missing_table_or_stream_is_an_error(stand_in, kind, key):
    error = await (await stand_in(kind)).error(**{key: "gone"})
    assert f"does not exist; check {key}" in str(error)


async def test_a_table_with_no_stream_is_an_error(stand_in, table):
    stream = await stand_in(DynamoDbStream)
    assert "has no stream" in str(await stream.error(tableName=table.name))


@pytest.mark.parametrize(("shards", "want"), [(None, 1), (100, 100), (250, 250)])
async def test_a_tables_shards_are_counted_over_all_pages(stand_in, shards, want):
    stream = await stand_in(DynamoDbStream)
    stream.shards = shards
    reading = await stream.read()
    assert (reading.count, reading.target, reading.level) == (want, 2, True)


async def test_kinesis_gives_its_own_count_of_open_shards(stand_in):
    stream = await stand_in(Kinesis)
    stream.shards = None
    assert await stream.count() == 2
