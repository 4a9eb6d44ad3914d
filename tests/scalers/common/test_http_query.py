"""The base of the triggers that make one query over HTTP."""

import asyncio
from typing import Annotated, ClassVar

import pytest
from aiohttp import web

from jobtide.api.policy import Policy
from jobtide.scalers.common.http import AuthModesSettings, AuthModesTrigger
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.sharing import number_in
from jobtide.triggers import HttpUrl, Key, Problem, opener
from tests.triggers.kit import FakeCredentials, failure
from tests.triggers.web import serving


class Asks(AuthModesSettings, frozen=True, kw_only=True):
    url: Annotated[HttpUrl, Key("The server.")]
    query: Annotated[str, Key("The question.")] = "a"
    tidy: Annotated[bool, Key("Clean up.")] = False


class Query(HttpQuery[Asks], AuthModesTrigger[Asks]):
    settings_type = Asks
    advice: ClassVar = {400: Problem("query", "check it")}
    min_interval_s = 10
    stale_s = 60

    def pause_s(self, reply):
        return number_in(reply, "Wait") or 0

    async def query(self):
        try:
            return await self.fetch(float, self.settings.url, params={"q": self.settings.query})
        finally:
            if self.settings.tidy:
                await self.clean_up(self.settings.url, method="DELETE")


class Service:
    def __init__(self, triggers):
        self.triggers, self.seen, self.replies = triggers, [], []

    async def answer(self, request):
        self.seen.append(request.method)
        reply = self.replies.pop(0) if self.replies else web.json_response(len(self.seen))
        return await asyncio.Future() if reply is None else reply

    def open(self, token="one", namespace="default", hosts=None, **metadata):
        login = FakeCredentials({"authModes": "bearer", "token": token}, hosts=hosts)
        metadata["url"] = f"http://127.0.0.1:{self.port}"
        return self.triggers.open("query", metadata, credentials=login, namespace=namespace)

    async def count(self, **options):
        return (await self.open(**options).read()).count


@pytest.fixture
async def service(triggers, monkeypatch):
    monkeypatch.setattr(opener, "find", lambda spec, local: Query)
    made = Service(triggers)
    async with serving(made.answer) as made.port:
        yield made


async def test_equal_settings_share_a_read_whose_age_adds_to_its_staleness(service, pass_time):
    assert await asyncio.gather(*(service.count() for _ in range(5))) == [1] * 5
    pass_time(5)
    assert 65 <= (await service.open().read()).stale_s < 70
    pass_time(5)
    assert await service.count() == 2


@pytest.mark.parametrize("other", [{"query": "b"}, {"token": "two"}, {"namespace": "other"}])
async def test_another_question_login_or_namespace_has_its_own_read(service, other):
    assert (await service.count(), await service.count(**other)) == (1, 2)


async def test_a_trigger_that_may_not_ask_the_host_gets_no_shared_answer(service):
    await service.count()
    assert "may not be sent" in str(await failure(service.open(hosts=())))


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (429, {}, 10),
        (429, {"Retry-After": "100"}, 100),
        (503, {"Retry-After": "100"}, 100),
        (429, {"Wait": "3"}, 3),
        (500, {"Wait": "100"}, 100),
        (429, {"Wait": "999999"}, 3600),
    ],
)
async def test_a_pause_holds_for_the_login_in_its_namespace(
    service, pass_time, status, headers, seconds
):
    service.replies = [web.Response(status=status, headers=headers)]
    await failure(service.open())
    pass_time(seconds - 2)
    assert "rate limit" in str(await failure(service.open(query="b")))
    assert (await service.count(token="two"), await service.count(namespace="other")) == (2, 3)
    pass_time(2)
    assert await service.count(query="c") == 4


async def test_a_pause_does_not_hold_for_another_login_that_is_in_no_header(service):
    def source(key):
        login = {"authModes": "apiKey", "method": "query", "apiKey": key}
        return service.triggers.open("query", {"url": f"http://127.0.0.1:{service.port}"}, login)

    service.replies = [web.Response(status=429)]
    await failure(source("one"))
    assert (await source("two").read()).count == 2


async def test_an_answer_that_asks_for_a_pause_is_still_used(service):
    service.replies = [web.json_response(7, headers={"Wait": "100"})]
    assert await service.count() == 7
    assert "rate limit" in str(await failure(service.open(query="b")))


@pytest.mark.parametrize(("status", "advised"), [(400, True), (500, False)])
async def test_a_status_with_advice_names_the_key(service, status, advised):
    service.replies = [web.Response(status=status, text="planted")]
    error = await failure(service.open())
    assert f"127.0.0.1:{service.port}: HTTP {status}" in str(error)
    assert "planted" not in str(error)
    assert error.setup == ("metadata.query: " in str(error)) == advised


@pytest.mark.parametrize("reply", [429, 500, "none in time"])
async def test_a_query_that_fails_is_cleaned_up(service, monkeypatch, reply):
    service.triggers.policy = Policy(timeout_s=20)
    monkeypatch.setattr(Query, "deadline_s", 0.5)
    service.replies = [web.Response(status=reply) if isinstance(reply, int) else None]
    await failure(service.open(tidy=True))
    assert service.seen == ["GET", "DELETE"]


async def test_a_clean_up_that_fails_does_not_lose_the_answer(service):
    service.replies = [web.json_response(7), web.Response(status=400)]
    assert await service.count(tidy=True) == 7
