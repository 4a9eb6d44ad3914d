"""The stand-in follows the reference for /api/v2/query and annotated CSV. It runs no Flux."""

import sys
from typing import ClassVar

import pytest
from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn

FLUX = 'from(bucket: "a&b") |> range(start: -1h) |> last()'
ORGANIZATION = "our org&co"


def table(*values, kind="long", column="_value", default=""):
    """The annotations by name, then the header and the records."""
    annotations = {
        "group": "false,false,true,false",
        "datatype": f"string,long,string,{kind}",
        "default": f"_result,,,{default}",
    }
    return annotations, [f"result,table,host,{column}", *(f',0,"a,""b""\nc",{v}' for v in values)]


FAILURE = (
    {"datatype": "string,string", "group": "true,true", "default": ","},
    ["error,reference", "planted,897"],
)


class InfluxDb2(StandIn):
    type = "influxdb"
    includes_held = None
    wrong_password: ClassVar = {"authToken": "not-the-token"}
    parity_differences: ClassVar = {
        "late error: only jobtide fails": "A query that fails half way is unknown.",
    }
    total = 0
    tables = None

    def metadata(self, port):
        server = {"serverURL": f"http://127.0.0.1:{port}", "organizationName": ORGANIZATION}
        return server | {"query": FLUX, "thresholdValue": 1}

    def parameters(self, port):
        return {"authToken": "the-token"}

    async def add(self, n):
        self.total += n

    async def parity_cases(self):
        yield Case("activation", {"activationThresholdValue": 3, "thresholdValue": 1.5})
        names = {"authTokenFromEnv": "T", "organizationNameFromEnv": "O", "organizationName": None}
        yield Case(
            "from env", names, {"authToken": None}, env={"T": "the-token", "O": ORGANIZATION}
        )
        self.tables = [table(2.5, 7, kind="double"), table(9)]
        yield Case("several rows")
        self.tables = []
        yield Case("no row", fails=True)
        self.tables = [table(1), FAILURE]
        yield Case("late error", fails=True)

    async def answer(self, request):
        if request.headers.get("Authorization") not in ("Token the-token", "Bearer the-token"):
            return web.json_response({"code": "unauthorized"}, status=401)
        wanted = ("POST", "/api/v2/query", ORGANIZATION)
        if (request.method, request.path, request.query.get("org")) != wanted:
            return web.json_response({"code": "not found"}, status=404)
        body = await request.json()
        if request.content_type != "application/json" or body["query"] != FLUX:
            return web.json_response({"code": "invalid"}, status=400)
        asked, lines = body.get("dialect", {}).get("annotations", []), []
        for annotations, rows in [table(self.total)] if self.tables is None else self.tables:
            lines += [f"#{name},{text}" for name, text in annotations.items() if name in asked]
            lines += [*(f",{row}" for row in rows), ""]
        reply = web.Response(text="\r\n".join([*lines, ""]), content_type="text/csv")
        reply.enable_compression()
        return reply


@pytest.fixture
def kind():
    return InfluxDb2


@pytest.mark.parametrize(
    ("tables", "value"),
    [
        ([table(2.5, 7, kind="double"), table(9)], 2.5),
        ([table(3, kind="unsignedLong")], 3),
        ([table(column="other"), table(4)], 4),
        ([table("", default="6")], 6),
    ],
)
async def test_the_first_row_counts(queue, tables, value):
    queue.tables = tables
    source = queue.source()
    assert (await source.read()).count == value
    assert source.metric_name == f"s0-influxdb-{ORGANIZATION}"


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ([], "no row"),
        ([table()], "no row"),
        ([FAILURE], "query failed"),
        ([table(1), FAILURE], "query failed"),
        ([table("")], "null"),
        ([table("1", kind="string")], "must return a number"),
        ([table(1, column="count")], "must return a number"),
        ([table("NaN", kind="double")], "not a finite number"),
        ([table("1,planted")], "not the CSV expected"),
    ],
)
async def test_anything_else_is_unknown(queue, tables, words):
    queue.tables = tables
    message = str(await queue.error())
    assert words in message
    assert "planted" not in message


async def test_only_version_3_needs_the_extra(queue, monkeypatch):
    for name in ("grpclib", "grpclib.exceptions", "jobtide.scalers.common.grpc"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "jobtide.scalers.influxdb.flight", raising=False)
    await queue.add(2)
    assert await queue.count() == 2
    error = await queue.error(influxVersion=3, database="d", metricKey="m")
    assert (error.setup, "pip install 'jobtide[influxdb]'" in str(error)) == (True, True)


async def test_a_token_from_the_environment_comes_first(queue):
    env = {"env": {"TOKEN": "the-token"}}
    assert await queue.count(queue.wrong_password, env, authTokenFromEnv="TOKEN") == 0


@pytest.mark.parametrize(
    ("key", "changes"),
    [
        ("query", {"query": "nonsense"}),
        ("organizationName", {"organizationName": ""}),
        ("database", {"influxVersion": 3, "metricKey": "m"}),
        ("metricKey", {"influxVersion": 3, "database": "d"}),
    ],
)
async def test_a_mistake_names_its_key(queue, key, changes):
    assert f"metadata.{key}" in str(await queue.error(**changes))
