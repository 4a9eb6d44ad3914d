"""What the triggers on rate-limited HTTP APIs have in common."""

import asyncio

import pytest
from aiohttp import web

from tests.scalers.harnesses.azure_pipelines import Pipelines
from tests.scalers.harnesses.azure_servicebus import ServiceBus
from tests.scalers.harnesses.gcp import GooglePubSub, GoogleStorage
from tests.scalers.harnesses.github import Github, GithubApp
from tests.scalers.harnesses.selenium import Selenium
from tests.triggers.kit import failure

LIMITED = [Pipelines, ServiceBus, GooglePubSub, GoogleStorage, Github, GithubApp]


def too_many(seconds):
    return web.Response(status=429, headers={"Retry-After": str(seconds)})


@pytest.mark.parametrize("kind", [*LIMITED, Selenium])
async def test_scaled_jobs_that_ask_the_same_share_one_read(stand_in, pass_time, kind):
    service = await stand_in(kind)
    service.share_reads_for(1000)
    first = await service.read()
    requests = len(service.seen)
    await service.add(2)
    pass_time(100)
    for reading in await asyncio.gather(*(service.read() for _ in range(5))):
        assert reading.count == 0
        assert reading.stale_s > first.stale_s + 90
    assert len(service.seen) == requests
    pass_time(900)
    assert await service.count() == 2


@pytest.mark.parametrize("kind", [*LIMITED, Selenium])
async def test_wrong_credentials_do_not_get_the_answer_of_right_ones(stand_in, kind):
    service = await stand_in(kind)
    service.share_reads_for(1000)
    await service.read()
    assert (await service.error(service.wrong_password, {"token": "wrong"})).setup


@pytest.mark.parametrize("kind", LIMITED)
@pytest.mark.parametrize(("asked", "kept"), [(600, 600), (10**9, 3600)])
async def test_nothing_is_sent_until_retry_after(stand_in, pass_time, kind, asked, kept):
    service = await stand_in(kind)
    source = service.source()
    service.next_replies = [too_many(asked)]
    assert "rate limit" in str(await failure(source))
    pass_time(kept - 100)
    for error in (await failure(source), await service.error()):
        assert "rate limit" in str(error)
        assert not error.setup
    assert len(service.seen) == 1
    pass_time(100)
    assert (await source.read()).count == 0


@pytest.mark.parametrize("kind", [Github, Pipelines])
async def test_the_last_count_bridges_a_short_pause_only(stand_in, pass_time, kind):
    service = await stand_in(kind)
    await service.add(3)
    source = service.source()
    await source.read()
    service.next_replies = [too_many(600)]
    pass_time(20)
    reading = await source.read()
    assert reading.count == 3
    assert reading.stale_s > 20
    pass_time(120)
    assert "rate limit" in str(await failure(source))
