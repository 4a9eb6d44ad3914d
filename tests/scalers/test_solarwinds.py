"""A stand-in from SolarWinds' Go SDK, which is generated from the API's description."""

from datetime import UTC, datetime
from typing import ClassVar
from urllib.parse import unquote

import pytest
from aiohttp import web

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn

PARAMETERS = {"filter", "groupBy", "aggregateBy", "seriesType", "startTime", "endTime", "pageSize"}
METHODS = {
    "COUNT": len,
    "MIN": min,
    "MAX": max,
    "SUM": sum,
    "AVG": lambda points: sum(points) / len(points),
    "LAST": lambda points: points[-1],
}


class SolarWinds(StandIn):
    type = "solarwinds"
    includes_held = None
    wrong_password: ClassVar = {"apiToken": "not-the-token"}
    metric = "jobs.waiting"

    async def start(self):
        await super().start()
        self.points = [0]

    def metadata(self, port):
        query = {"metricName": self.metric, "aggregation": "LAST", "intervalS": 60}
        return {"host": f"http://127.0.0.1:{port}", "targetValue": 1, **query}

    def parameters(self, port):
        return {"apiToken": "the-token"}

    async def answer(self, request):
        asked = request.query
        if request.headers.get("Authorization") != "Bearer the-token":
            return web.json_response({"message": "Unauthorized"}, status=401)
        path = [unquote(part) for part in request.rel_url.raw_path.split("/")]
        if path != ["", "v1", "metrics", self.metric, "measurements"]:
            return web.json_response({"message": "Not found"}, status=404)
        if not set(asked) <= PARAMETERS or asked.get("aggregateBy", "AVG") not in METHODS:
            return web.json_response({"message": "Bad request"}, status=400)
        self.window = [datetime.fromisoformat(asked[edge]) for edge in ("startTime", "endTime")]
        values = self.points
        if values and asked.get("seriesType") == "SCALAR":
            values = [METHODS[asked.get("aggregateBy", "AVG")](values)]
        measurements = [{"time": asked["endTime"], "value": value} for value in values]
        return {
            "groupings": [{"attributes": [], "measurements": measurements}],
            "bucketSizeInSeconds": 60,
            "pageInfo": {"prevPage": "", "nextPage": ""},
        }

    async def add(self, n):
        self.points.append(self.points[-1] + n)

    async def parity_cases(self):
        yield Case("activation", {"activationValue": 3, "targetValue": 0.5})
        yield Case("average", {"aggregation": "AVG", "filter": "key:[a,b] c:~d"})
        self.points = []
        yield Case("no data", fails=True)


@pytest.fixture
def kind():
    return SolarWinds


@pytest.mark.parametrize(("aggregation", "want"), [("AVG", 2.5), ("max", 4), ("COUNT", 2)])
async def test_the_service_aggregates_the_interval(queue, aggregation, want):
    queue.points = [4, 1]
    assert await queue.count(aggregation=aggregation, intervalS=300) == want
    start, end = queue.window
    assert (end - start).total_seconds() == 300
    assert abs(datetime.now(UTC) - end).total_seconds() < 60


async def test_the_name_and_the_filter_stay_text(queue):
    queue.metric, text = "a/../b?c#d %2F", 'key:[a,b] NOT c:"&d"'
    assert await queue.count(filter=text) == 0
    assert queue.seen[0].query["filter"] == text


async def test_no_data_is_unknown(queue):
    queue.points = []
    assert "no data" in str(await queue.error())


async def test_an_unknown_metric_is_named(queue):
    assert "metadata.metricName: " in str(await queue.error(metricName="other"))
