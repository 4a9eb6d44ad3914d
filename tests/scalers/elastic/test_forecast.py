import time
from types import SimpleNamespace

import pytest
from aiohttp import web

from jobtide.scalers.elastic import forecast
from tests.scalers.elastic.stand_ins import ElasticForecast
from tests.triggers.kit import count


@pytest.fixture
def kind():
    return ElasticForecast


@pytest.fixture
def wait(queue, monkeypatch):
    """Moves on the clocks of the trigger and of the job's data."""
    monkeypatch.setattr(forecast, "monotonic", lambda: time.monotonic() - queue.lag_s)
    monkeypatch.setattr(forecast, "time", SimpleNamespace(time=lambda: time.time() - queue.lag_s))

    def move_on(seconds):
        queue.lag_s -= seconds

    return move_on


async def test_it_reads_the_bucket_at_look_ahead_as_a_level(queue):
    queue.slope = 1
    source = queue.source(lookAhead="5m", index="shared")
    reading = await source.read()
    assert (reading.count, reading.level) == (5, True)
    assert queue.forecasts == [("600s", "600s")]
    assert source.metric_name == f"s0-elastic-forecast-{queue.name}"


async def test_one_forecast_serves_all_triggers_of_a_job_and_outlasts_failed_reads(queue):
    source = queue.source()
    await source.read()
    queue.next_replies = [web.Response(status=500)]
    assert "500" in await count(source)
    assert (await count(source), await queue.count(targetValue=2)) == (0, 0)
    assert len(queue.forecasts) == 1


@pytest.mark.parametrize(("written", "value"), [(0, 20), (3, 20), (None, 110)])
async def test_the_last_forecast_serves_until_the_next_is_written(queue, wait, written, value):
    queue.slope = 1
    source = queue.source()
    assert await count(source) == 10
    wait(601)
    queue.level, queue.written = 100, written
    assert (await count(source), len(queue.forecasts)) == (value, 2)


async def test_a_closed_job_is_unknown_once_its_forecast_has_expired(queue, wait):
    await queue.add(4)
    source = queue.source()
    await source.read()
    queue.is_open = False
    wait(601)
    assert [await count(source) for _ in range(3)] == [4] * 3
    assert sum(request.path.endswith("_forecast") for request in queue.seen) == 2
    wait(600)
    assert "open the job" in await count(source)
    queue.is_open = True
    assert await count(source) == 4


@pytest.mark.parametrize(
    ("state", "metadata", "words"),
    [
        ({"written": 0}, {}, "no value yet"),
        ({"lag_s": 3600}, {}, "ends in the past"),
        ({"trouble": {"timed_out": True}}, {}, "ran out of time"),
        ({}, {"jobID": "other"}, "no job of that jobID"),
        ({}, {"jobID": "../a"}, "metadata.jobID"),
        ({}, {"lookAhead": "10s"}, "bucket span"),
        ({}, {"lookAhead": "0s"}, "metadata.lookAhead"),
    ],
)
async def test_no_prediction_is_never_zero(queue, state, metadata, words):
    vars(queue).update(state)
    assert words in str(await queue.error(**metadata))


async def test_one_series_must_be_chosen_and_the_first_detector_counts(queue):
    names = ("detector_index", "partition_field_value", "by_field_value", "forecast_prediction")
    rows = [(1, "a", "x", 9), (0, "a", "x", 1), (0, "a", "y", 2), (0, "b", "x", 3)]
    queue.series = [dict(zip(names, row, strict=True)) for row in rows]
    assert "several series" in str(await queue.error(partitionFieldValue="a"))
    assert await queue.count(partitionFieldValue="a", byFieldValue="x") == 1
    assert await queue.count(partitionFieldValue="b") == 3
