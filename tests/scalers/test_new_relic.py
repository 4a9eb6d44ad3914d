"""A stand-in for NerdGraph, from New Relic's Go client and the forms of NRQL's results."""

import re
from typing import ClassVar

import pytest
from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn
from tests.triggers.kit import count

NRQL = "SELECT latest(waiting) FROM Queue WHERE name = 'a\"b\\' SINCE 1 minute ago"


def refusal(**extensions):
    errors = [{"message": "planted", "extensions": extensions}]
    return {"data": {"actor": {"account": {"nrql": None}}}, "errors": errors}


class NewRelic(StandIn):
    type = "new-relic"
    includes_held = None
    wrong_password: ClassVar = {"queryKey": "not-the-key"}
    parity_differences: ClassVar = {
        "sends body.query=query": "jobtide asks only for the results.",
        (
            "percentile: count is 0.25",
            "percentile: active is True",
        ): "The number that `percentile()` gives is read, and is not 0.",
    }

    async def start(self):
        await super().start()
        self.results = [{"latest.waiting": 0}]

    def metadata(self, port):
        self.patch.setenv("NEW_RELIC_NERDGRAPH_BASE_URL", f"http://127.0.0.1:{port}/graphql")
        return {"nrql": NRQL, "threshold": 1, "account": 1234}

    def parameters(self, port):
        return {"queryKey": "NRAK-the-key"}

    async def answer(self, request):
        if request.headers.get("Api-Key") != "NRAK-the-key":
            return web.json_response(refusal(error_code="BAD_API_KEY"), status=401)
        if (request.method, request.path) != ("POST", "/graphql"):
            raise web.HTTPNotFound
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType
        body = await request.json()
        text, variables = re.sub(r"\s", "", body["query"]), body["variables"]
        path = r"\{actor\{account\(id:\$(\w+)\)\{nrql\(query:\$(\w+)\)\{.*results"
        account, nrql = re.search(path, text).groups()
        typed = f"${account}:Int!" in text and f"${nrql}:Nrql!" in text
        if not typed or text.count("{") != text.count("}"):
            return {"errors": [{"message": "The query is not valid"}]}
        if variables[account] != 1234:
            return {"data": {"actor": {"account": None}}}
        if variables[nrql] != NRQL:
            return refusal(errorClass="INVALID_INPUT")
        return {"data": {"actor": {"account": {"nrql": {"results": self.results}}}}}

    async def add(self, n):
        self.results[0]["latest.waiting"] += n

    def parity_hosts(self):
        return {"api.newrelic.com": self.port, "api.eu.newrelic.com": self.port}

    async def parity_cases(self):
        yield Case("activation", {"activationThreshold": 3, "threshold": 0.5})
        yield Case("parameters", {"account": 1}, {"account": "1234", "region": "EU"})
        yield Case("key in metadata", {"queryKey": "NRAK-the-key"}, {"queryKey": None})
        yield Case("bad query", {"nrql": "SELEC"}, fails=True)
        self.results = [{"percentile.duration": {"95": 0.25}}]
        yield Case("percentile")
        self.results = [{"latest.waiting": None}]
        yield Case("no data")
        yield Case("no data is an error", STRICT, fails=True)


@pytest.fixture
def kind():
    return NewRelic


STRICT = {"noDataError": "true"}


@pytest.mark.parametrize(
    ("results", "metadata", "want"),
    [
        ([{"facet": "a", "name": "a", "count": 3}, {"facet": "b", "count": 1}], {}, 3),
        ([{"beginTimeSeconds": 17e8, "endTimeSeconds": 18e8, "count": 2.5}], {}, 2.5),
        ([{"timestamp": 17e11, "waiting": 4}], {}, 4),
        ([{"percentile.duration": {"95": 0.25}}], {}, 0.25),
        ([{"count": 1, "sum.size": 2}], {}, "nrql: gives several numbers"),
        ([{"latest.waiting": "5"}], {}, "nrql: gives no number"),
        ([{"latest.on": True}], {}, "nrql: gives no number"),
        *((empty, {}, 0) for empty in ([], [{"a": None}], [{"facet": "a", "a": None}])),
        *((empty, STRICT, "no data") for empty in ([], [{"a": None}])),
        (None, {}, "no results"),
        ([], {"account": 1}, "check account and region"),
        ([], {"nrql": "SELEC"}, "the query failed"),
    ],
)
async def test_the_value_of_the_first_row(queue, results, metadata, want):
    queue.results = results
    got = await count(queue.source(**metadata))
    assert want in got if isinstance(want, str) else got == want


async def test_data_beside_an_error_is_unknown(queue):
    data = {"actor": {"account": {"nrql": {"results": []}}}}
    queue.next_replies = [refusal(errorClass="TIMEOUT") | {"data": data}]
    assert "ran out of time" in str(await queue.error())


async def test_throttling_with_the_status_200_starts_a_pause(queue, pass_time):
    queue.next_replies = [refusal(errorClass="TOO_MANY_REQUESTS")]
    source = queue.source()
    for _ in range(2):
        assert "rate limit" in await count(source)
        pass_time(30)
    assert (await count(source), len(queue.seen)) == (0, 2)


async def test_the_authentication_object_comes_before_the_metadata(queue):
    assert await queue.count({"account": "1234"}, account=1, queryKey="other") == 0
