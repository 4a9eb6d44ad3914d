"""A stand-in for Loki's query API behind a gateway. No registry has the server."""

from typing import ClassVar

import pytest
from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn
from tests.triggers.kit import count

LOGQL = 'sum(count_over_time({app="shop"} |= "a&b+c é" [1m]))'


class Loki(StandIn):
    type = "loki"
    includes_held = None
    wrong_password: ClassVar = {"password": "not-the-password"}
    prefix = ""
    lines = 0

    def metadata(self, port):
        server = {"serverAddress": f"http://127.0.0.1:{port}", "tenantName": "shop"}
        return {"query": LOGQL, "threshold": 1, "authModes": "basic", **server}

    def parameters(self, port):
        return {"username": "u", "password": "the-password", "bearerToken": "the-token"}

    async def answer(self, request):
        logins = ("Basic dTp0aGUtcGFzc3dvcmQ=", "Bearer the-token")
        if request.headers.get("Authorization") not in logins:
            raise web.HTTPUnauthorized
        if request.path != f"{self.prefix}/loki/api/v1/query":
            raise web.HTTPNotFound
        if not (tenant := request.headers.get("X-Scope-OrgID")):
            raise web.HTTPUnauthorized(text="no org id")
        if request.query.get("query") != LOGQL:
            raise web.HTTPBadRequest(text="parse error at line 1, col 1")
        # With no lines there is no series.
        series = [{"metric": {}, "value": [1.7e9, str(self.lines)]}]
        result = series if self.lines and tenant == "shop" else []
        return {
            "status": "success",
            "data": {"resultType": "vector", "result": result, "stats": {}},
        }

    async def add(self, n):
        self.lines += n

    async def parity_cases(self):
        yield Case("activation", {"activationThreshold": 3, "threshold": 0.5})
        yield Case("bearer", {"authModes": "bearer"})
        custom = {"customAuthHeader": "Authorization", "customAuthValue": "Bearer the-token"}
        yield Case("custom", {"authModes": "custom"}, custom)
        yield Case("path", {"serverAddress": f"http://127.0.0.1:{self.port}/loki/api/"})
        yield Case("no series", {"tenantName": "other", "ignoreNullValues": "false"}, fails=True)


@pytest.fixture
def kind():
    return Loki


@pytest.mark.parametrize(
    ("path", "prefix"),
    [
        *((path, "") for path in ("/", "/loki", "/loki/api/v1/", "/loki/api/v1/query", "/?a=1")),
        ("/logs/", "/logs"),
        ("/logs/loki/api/v1/query", "/logs"),
        ("/lo", "/lo"),
    ],
)
async def test_the_address_may_hold_part_of_the_path(queue, path, prefix):
    queue.prefix, queue.lines = prefix, 2
    assert await queue.count(serverAddress=f"http://127.0.0.1:{queue.port}{path}") == 2


@pytest.mark.parametrize(
    ("data", "more", "want"),
    [
        ({"resultType": "scalar", "result": [1.7e9, "2.5"]}, {}, 2.5),
        ({"resultType": "streams", "result": [{"values": [["1", "a"]]}]}, {}, "gives log lines"),
        ({"resultType": "vector", "result": []}, {"warnings": ["partial results"]}, "missed data"),
        (
            {"resultType": "vector", "result": []},
            {"warnings": ["Query was executed using the next-generation Loki query engine."]},
            0,
        ),
    ],
)
async def test_other_kinds_of_answer(queue, data, more, want):
    queue.next_replies = [{"status": "success", "data": data, **more}]
    got = await count(queue.source())
    assert want in got if isinstance(want, str) else got == want


async def test_no_series_is_an_error_on_request(queue):
    assert "ignoreNullValues is false" in str(await queue.error(ignoreNullValues="false"))


async def test_a_query_that_is_refused_is_named(queue):
    assert "metadata.query: " in str(await queue.error(query="{"))


async def test_metadata_cannot_replace_the_tenant_that_the_login_sets(queue):
    await queue.add(3)
    login = {"customAuthHeader": "x-scope-orgid", "customAuthValue": "other"}
    assert await queue.count(login, authModes="bearer,custom") == 0
    assert queue.seen[0].headers.getall("X-Scope-OrgID") == ["other"]
