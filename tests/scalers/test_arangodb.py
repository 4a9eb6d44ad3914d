"""The stand-in follows ArangoDB 3.12's reference for its HTTP API. It does not run AQL."""

import re
import time
from typing import ClassVar
from urllib.parse import unquote

import jwt
import pytest
from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.json_api import basic_header
from tests.scalers.stand_in import StandIn
from tests.support.process import free_port

SECRET = "the-jwt-secret-of-the-server-0123456789"
COUNT = 'FOR task IN tasks COLLECT WITH COUNT INTO length RETURN {"value": length}'
CURSOR_FIELDS = {"query", "count", "batchSize", "ttl", "memoryLimit", "bindVars", "options"}


def refusal(code, number):
    body = {"error": True, "code": code, "errorNum": number, "errorMessage": "planted"}
    return web.json_response(body, status=code)


class ArangoDb(StandIn):
    type = "arangodb"
    includes_held = None
    wrong_password: ClassVar = {"password": "not-the-password"}
    parity_differences: ClassVar = {
        (
            "only jobtide asks POST *explain",
            "writes: only jobtide fails",
        ): "A query whose plan writes is refused.",
        (
            "only jobtide sends body.batchSize",
            "only jobtide sends body.ttl",
            "only jobtide sends body.options.maxRuntime",
        ): "The server ends a slow query, and keeps no cursor.",
        (
            "only the other asks GET",
            "only the other sends body.count",
            "only the other sends body.options.optimizer",
        ): "The query's own reply tells of a missing database or collection, and of more rows.",
        "bearer: only the other fails": "KEDA sends no token for `bearer`.",
        "no value: only jobtide fails": "Unknown is never zero.",
    }
    database = "work"
    total = 0
    rows = None
    """What any query returns, in place of the count."""
    warnings = ()

    async def start(self):
        await super().start()
        self.ran = []

    def metadata(self, port):
        server = {"endpoints": f"http://127.0.0.1:{port}", "dbName": self.database}
        query = {"collection": "tasks", "query": COUNT, "queryValue": 1}
        return server | query | {"authModes": "basic"}

    def parameters(self, port):
        return {"username": "root", "password": "the-password"}

    async def add(self, n):
        self.total += n

    async def parity_cases(self):
        yield Case("activation", {"activationQueryValue": 3, "queryValue": 1.5})
        yield Case("tcp", {"endpoints": None}, {"endpoints": f"tcp://127.0.0.1:{self.port}"})
        yield Case("bearer", {"authModes": "bearer", "serverID": "a"}, {"bearerToken": SECRET})
        yield Case("writes", {"query": "FOR t IN tasks REMOVE t IN tasks"}, fails=True)
        self.rows = [{"value": None}]
        yield Case("null")
        self.rows = [{"count": 3}]
        yield Case("no value", fails=True)

    def _lets_in(self, header):
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer":
            return header == basic_header("root", "the-password")
        try:
            self.claims = jwt.decode(token, SECRET, ["HS256"], issuer="arangodb")
        except jwt.InvalidTokenError:
            return False
        return "server_id" in self.claims or self.claims.get("preferred_username") == "root"

    async def answer(self, request):
        if not self._lets_in(request.headers.get("Authorization", "")):
            return refusal(401, 11)
        found = re.fullmatch(r"/_db/([^/]+)/_api/(.*)", request.rel_url.raw_path)
        if not found or unquote(found[1]) != self.database:
            return refusal(404, 1228)
        done = {"error": False, "code": 200}
        match request.method, found[2]:
            case "GET", "database/current":
                return done | {"result": {"name": self.database, "id": "1", "isSystem": False}}
            case "GET", "collection/tasks":
                return done | {"name": "tasks", "id": "2", "status": 3, "type": 2}
            case "POST", "explain" | "cursor":
                return self._query(found[2], await request.json())
        return refusal(404, 404)

    def _query(self, api, body):
        if not body["query"].startswith("FOR ") or body.get("batchSize") == 0:
            return refusal(400, 1501)
        if " IN tasks " not in body["query"]:
            return refusal(404, 1203)
        if api == "explain":
            writes = bool(re.search(r"\b(INSERT|UPDATE|REPLACE|UPSERT|REMOVE)\b", body["query"]))
            plan = {"nodes": [], "rules": [], "collections": [], "isModificationQuery": writes}
            return {"error": False, "code": 200, "plan": plan, "warnings": []}
        assert body.keys() <= CURSOR_FIELDS
        self.ran.append(body)
        rows = [{"value": self.total}] if self.rows is None else self.rows
        size = body.get("batchSize", 1000)
        reply = {"error": False, "code": 201, "cached": False, "result": rows[:size]}
        reply |= {"hasMore": len(rows) > size, "extra": {"warnings": self.warnings, "stats": {}}}
        reply |= {"count": len(rows)} if body.get("count") else {}
        return web.json_response(reply | ({"id": "7"} if reply["hasMore"] else {}), status=201)


@pytest.fixture
def kind():
    return ArangoDb


async def test_a_query_that_writes_is_never_run(queue):
    source = queue.source(query="FOR task IN tasks REMOVE task IN tasks RETURN {value: 1}")
    for _ in range(2):
        with pytest.raises(Exception, match=r"metadata\.query: would write"):
            await source.read()
    assert queue.ran == []


async def test_later_reads_take_one_request_which_the_server_ends_in_time(queue):
    source = queue.source(timeout="2s")
    for _ in range(3):
        await source.read()
    assert len(queue.seen) == 4
    assert queue.ran[-1]["options"]["maxRuntime"] == 2


@pytest.mark.parametrize(
    "rows",
    [[], [3], [{"count": 3}], [{"value": "3"}], [{"value": True}], [{"value": 1}] * 3],
)
async def test_anything_but_one_value_is_unknown(queue, rows):
    queue.rows = rows
    assert "must return one row" in str(await queue.error())


async def test_the_null_of_an_empty_aggregate_is_zero_unless_the_server_warns(queue):
    queue.rows = [{"value": None}]
    assert await queue.count() == 0
    queue.warnings = [{"code": 1562, "message": "division by zero"}]
    assert "with a warning" in str(await queue.error())


async def test_bearer_takes_a_token_or_the_secret_which_is_never_sent(queue):
    await queue.add(2)
    token = jwt.encode({"iss": "arangodb", "preferred_username": "root"}, SECRET)
    assert await queue.count({"bearerToken": token}, authModes="bearer", serverID="a") == 2
    assert "server_id" not in queue.claims
    assert await queue.count({"bearerToken": SECRET}, authModes="bearer", serverID="a") == 2
    assert queue.claims["server_id"] == "a"
    assert queue.claims["exp"] < time.time() + 4000
    assert not any(SECRET in str(request.headers) for request in queue.seen)
    assert "401" in str(await queue.error({"bearerToken": "other"}, authModes="bearer"))


async def test_another_coordinator_answers_for_one_that_is_down(queue):
    await queue.add(2)
    assert await queue.count(
        endpoints=f"ssl://127.0.0.1:{free_port()},tcp://127.0.0.1:{queue.port}"
    )


async def test_a_name_stays_one_segment_of_the_path(queue):
    queue.database = "größe ?#%41"
    assert await queue.count() == 0


@pytest.mark.parametrize(
    ("key", "bad"),
    [("dbName", "other"), ("dbName", ".."), ("query", "nonsense"), ("endpoints", "127.0.0.1:1")],
)
async def test_a_mistake_names_its_key(queue, key, bad):
    assert f"metadata.{key}" in str(await queue.error(**{key: bad}))


async def test_a_pause_holds_only_for_its_own_secret(queue):
    queue.next_replies = [web.Response(status=429)]
    assert "rate limit" in str(await queue.error({"bearerToken": "other"}, authModes="bearer"))
    assert await queue.count({"bearerToken": SECRET}, authModes="bearer") == 0
