"""The client credentials grant, as a real trigger uses it."""

from contextlib import aclosing

import pytest
from aiohttp import web

from jobtide.api.policy import Policy
from jobtide.auth.oauth import request_token
from jobtide.net import HttpClient
from tests.support.web import serving
from tests.triggers.kit import count, failure


def trigger(world, server):
    secret = world.secret_value("oauth", "s3cret")
    spec = {"oauth2": {"clientId": "id", "clientSecret": secret, "tokenUrl": f"{server.url}/token"}}
    metadata = {"url": server.url, "valueLocation": "n", "targetValue": 1, "authMode": "oauth"}
    return world.source("metrics-api", metadata, spec)


@pytest.mark.parametrize(
    ("lifetime", "requests"),
    [({}, 1), ({"expires_in": 3600}, 1), ({"expires_in": "3600"}, 1), ({"expires_in": 0}, 2)],
)
async def test_a_token_is_used_until_it_is_about_to_expire(world, lifetime, requests):
    async with serving(lambda _: {"n": 1, "access_token": "t"} | lifetime) as server:
        opened = trigger(world, server)
        assert [await count(opened), await count(opened)] == [1, 1]
    assert sum(seen.path == "/token" for seen in server.seen) == requests


async def test_a_clouds_token_with_no_stated_lifetime_lasts_an_hour():
    async with (
        serving(lambda _: {"access_token": "t"}) as server,
        aclosing(HttpClient(Policy())) as http,
    ):
        assert (await request_token(http, server.url, {})).lifetime_s == 3600


async def test_a_lifetime_that_is_not_a_number_is_refused(world):
    async with serving(lambda _: {"access_token": "t", "expires_in": "soon"}) as server:
        assert "not the JSON expected" in await count(trigger(world, server))


async def test_a_server_may_want_the_secret_in_the_form(world):
    def answer(seen):
        if seen.path != "/token":
            return {"n": 1}
        return {"access_token": "t"} if "client_secret" in seen.form else web.Response(status=400)

    async with serving(answer) as server:
        assert await count(trigger(world, server)) == 1
    sent = [seen.headers.get("Authorization") for seen in server.seen]
    assert sent == ["Basic aWQ6czNjcmV0", None, "Bearer t"]


@pytest.mark.parametrize(("status", "setup"), [(400, False), (401, True)])
async def test_a_refusal_gives_its_code_and_none_of_the_servers_text(world, status, setup):
    refusal = {"error": "invalid_client", "error_description": "private"}
    async with serving(lambda _: web.json_response(refusal, status=status)) as server:
        error = await failure(trigger(world, server))
        assert str(error) == f"127.0.0.1:{server.port} refused to issue a token: invalid_client"
    assert error.setup == setup
