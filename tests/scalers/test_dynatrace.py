"""Stand-ins from the Metrics API v2 and from Dynatrace's client for Grail's query API."""

import time
from typing import ClassVar

import pytest
from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn
from tests.triggers.kit import count

SELECTOR = 'jobs.waiting:filter(eq("queue","a&b+c")):fold'
DQL = "timeseries { r = max(`jobs.waiting`, scalar: true) }, from:now()-2m"
REQUEST_TOKEN = "a+b/c=="


def refusal(status):
    return web.json_response({"error": {"code": status, "message": "planted"}}, status=status)


class DynatraceMetrics(StandIn):
    type = "dynatrace"
    includes_held = None
    wrong_password: ClassVar = {"token": "not-the-token"}
    ratio = 1.8e-5
    parity_differences: ClassVar = {
        (
            "null: count is 7",
            "null: active is True",
        ): "A point with no value is skipped, and is not 0.",
    }

    async def start(self):
        await super().start()
        self.series = [[0]]

    def metadata(self, port):
        return {"host": f"http://127.0.0.1:{port}/", "metricSelector": SELECTOR, "threshold": 1}

    def parameters(self, port):
        return {"token": "dt0c01.the-token"}

    async def answer(self, request):
        if request.headers.get("Authorization") != "Api-Token dt0c01.the-token":
            return refusal(401)
        if (request.method, request.path) != ("GET", "/api/v2/metrics/query"):
            return refusal(404)
        if request.query.get("metricSelector") != SELECTOR:
            return refusal(400)
        now = int(time.time() * 1000)
        data = [
            {"timestamps": [now - 60_000 * n for n in range(len(each))][::-1], "values": each}
            for each in self.series
        ]
        ratios = {"dataPointCountRatio": self.ratio, "dimensionCountRatio": 3e-5}
        result = [{"metricId": SELECTOR, "data": data, **ratios}]
        return {"totalCount": len(data), "nextPageKey": None, "result": result}

    async def add(self, n):
        self.series[0][0] += n

    async def parity_cases(self):
        yield Case("activation", {"activationThreshold": 3, "from": "now-5m"})
        yield Case("host as a parameter", {"host": None}, {"host": f"http://127.0.0.1:{self.port}"})
        self.series = [[2.5, 7], [9]]
        yield Case("several")
        self.series = [[None, 7]]
        yield Case("null")
        self.series = []
        yield Case("no data", fails=True)


class DynatraceDql(StandIn):
    type = "dynatrace"
    includes_held = None
    wrong_password: ClassVar = {"token": "not-the-token"}
    parity_differences: ClassVar = {
        "long: only the other fails": "Grail writes a whole number as text.",
        ("no r: only jobtide fails", "cut short: only jobtide fails"): "Unknown is never zero.",
    }

    async def start(self):
        await super().start()
        self.records, self.notifications = [{"r": 0.0}], []
        self.states = ["RUNNING", "SUCCEEDED"]
        """What the start tells, and then each poll."""
        self.cancelled = 0

    def metadata(self, port):
        return {"host": f"http://127.0.0.1:{port}", "query": DQL, "threshold": 1}

    def parameters(self, port):
        return {"token": "dt0s16.the-token"}

    async def answer(self, request):
        if request.headers.get("Authorization") != "Bearer dt0s16.the-token":
            return refusal(401)
        action = request.method, request.path.removeprefix("/platform/storage/query/v1/query")
        if action == ("POST", ":execute") and request.content_type == "application/json":
            self.body, self._polls = await request.json(), 0
            if self.body["query"] != DQL:
                return refusal(400)
            if "result" in (reply := self._state()):
                return reply
            return web.json_response(reply | {"requestToken": REQUEST_TOKEN}, status=202)
        if request.query.get("request-token") != REQUEST_TOKEN:
            return refusal(410)
        if action == ("POST", ":cancel"):
            self.cancelled += 1
            return web.Response(status=202)
        self._polls += 1
        return self._state() if action == ("GET", ":poll") else refusal(404)

    def _state(self):
        state = self.states[min(self._polls, len(self.states) - 1)]
        if state != "SUCCEEDED":
            return {"state": state, "ttlSeconds": 399}
        metadata = {"grail": {"notifications": self.notifications}}
        result = {"records": self.records, "types": [], "metadata": metadata}
        return {"state": state, "progress": 100, "result": result}

    async def add(self, n):
        self.records[0]["r"] += n

    async def parity_cases(self):
        yield Case("timeout", {"queryTimeoutSeconds": 7, "queryPollingWait": "100ms"})
        self.records = [{"r": "12"}]
        yield Case("long")
        self.records = [{"count()": 3}]
        yield Case("no r", fails=True)
        self.records, self.notifications = [{"r": 1}], [{"notificationType": "SCAN_LIMIT_GBYTES"}]
        yield Case("cut short", fails=True)


@pytest.fixture
def kind():
    return DynatraceDql


@pytest.mark.parametrize("kind", [DynatraceMetrics])
@pytest.mark.parametrize(
    ("series", "ratio", "want"),
    [
        ([[2.5, 7], [9]], 0.1, 2.5),
        ([[None, 7]], "0.1211", 7),
        ([[None]], 0.1, "no data"),
        ([], 0, "no data"),
        ([[1]], 1.2, "metricSelector: matches too much"),
    ],
)
async def test_the_value_of_a_selector(queue, series, ratio, want):
    queue.series, queue.ratio = series, ratio
    got = await count(queue.source())
    assert want in got if isinstance(want, str) else got == want
    assert queue.seen[0].query["from"] == "now-2h"


@pytest.mark.parametrize("kind", [DynatraceMetrics])
@pytest.mark.parametrize(("values", "age_s"), [([7], 0), ([None, 7, *[0] * 100], 6000)])
async def test_a_value_is_as_old_as_its_point(queue, values, age_s):
    queue.series = [values]
    assert (await queue.read()).stale_s == pytest.approx(120 + age_s, abs=20)


@pytest.mark.parametrize(
    ("kind", "key"), [(DynatraceMetrics, "metricSelector"), (DynatraceDql, "query")]
)
async def test_a_query_that_is_refused_is_named(queue, key):
    assert f"metadata.{key}: " in str(await queue.error(**{key: "("}))


@pytest.mark.parametrize(
    ("records", "want"),
    [
        ([{"r": 2.5, "other": 1}, {"r": 9}], 2.5),
        pytest.param([{"r": "12"}], 12, id="a long is text"),
        ([{"r": [1, 2]}], "query: the result has no number"),
        ([{"count()": 3}], "query: gives no field named r"),
        *((empty, "no data") for empty in ([], [None], [{"r": None}])),
    ],
)
async def test_the_value_of_dql(queue, records, want):
    queue.records = records
    got = await count(queue.source(queryTimeoutSeconds=7))
    assert want in got if isinstance(want, str) else got == want
    assert queue.body == {"query": DQL, "fetchTimeoutSeconds": 7}


@pytest.mark.parametrize(
    ("notification", "whole"),
    [("SCAN_LIMIT_GBYTES", False), ("FETCH_EXEC_TIME_LIMIT", False), ("LIMIT_ADDED", True)],
)
async def test_a_query_that_grail_cut_short_is_unknown(queue, notification, whole):
    queue.notifications = [{"notificationType": notification, "severity": "WARN"}]
    got = await count(queue.source())
    assert got == 0 if whole else "only part" in got


@pytest.mark.parametrize(
    ("states", "want", "requests", "cancelled"),
    [
        (["SUCCEEDED"], 0, 1, 0),
        (["NOT_STARTED", "NOT_STARTED", "SUCCEEDED"], 0, 3, 0),
        (["RUNNING"], "raise queryPollingTries", 4, 1),
        *((["RUNNING", end], "failed", 2, 0) for end in ("FAILED", "CANCELLED", "RESULT_GONE")),
    ],
)
async def test_a_query_is_polled_until_it_ends_or_is_cancelled(
    queue, states, want, requests, cancelled
):
    queue.states = states
    got = await count(queue.source(queryPollingTries=2, queryPollingWait="1ms"))
    assert want in got if want else got == 0
    assert (len(queue.seen), queue.cancelled) == (requests, cancelled)


async def test_a_query_whose_poll_is_throttled_is_cancelled(queue):
    queue.next_replies = [{"state": "RUNNING", "requestToken": REQUEST_TOKEN}, refusal(429)]
    assert "rate limit" in str(await queue.error())
    assert queue.cancelled == 1
