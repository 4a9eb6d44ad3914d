"""Stand-ins from Datadog's OpenAPI client and the Cluster Agent's external metrics provider."""

import time
from typing import ClassVar

import pytest
from aiohttp import web

from jobtide.scalers.datadog import DatadogSettings
from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn
from tests.support.certs import Authority
from tests.triggers.kit import count

QUERY = "sum:jobs.waiting{queue:a&b,env:é}.as_count()"


class DatadogApi(StandIn):
    type = "datadog"
    includes_held = None
    wrong_password: ClassVar = {"appKey": "not-the-key"}
    parity_differences: ClassVar = {
        "one is empty: count is 4": "`metricUnavailableValue` stands only for the empty series.",
    }

    async def start(self):
        await super().start()
        self.series = [[0]]
        self.remaining = 1000

    def metadata(self, port):
        self.patch.setattr(DatadogSettings, "api", f"http://127.0.0.1:{port}")
        return {"query": QUERY, "queryValue": 1}

    def parameters(self, port):
        return {"apiKey": "the-api-key", "appKey": "the-app-key"}

    async def answer(self, request):
        keys = [request.headers.get(name) for name in ("DD-API-KEY", "DD-APPLICATION-KEY")]
        if keys != ["the-api-key", "the-app-key"]:
            return web.json_response({"errors": ["Forbidden"]}, status=403)
        if (request.method, request.path) != ("GET", "/api/v1/query"):
            raise web.HTTPNotFound
        if set(request.query) != {"from", "to", "query"}:
            return web.json_response({"errors": ["A parameter is missing"]}, status=400)
        self.remaining -= 1
        limits = {"Limit": 1000, "Period": 3600, "Remaining": max(self.remaining, 0), "Reset": 100}
        headers = {f"X-RateLimit-{name}": str(value) for name, value in limits.items()}
        if self.remaining < 0:
            return web.json_response({"errors": ["Too many requests"]}, status=429, headers=headers)
        start, end = (int(request.query[edge]) * 1000 for edge in ("from", "to"))
        reply = {"status": "ok", "res_type": "time_series", "from_date": start, "to_date": end}
        if request.query["query"] != QUERY:
            reply |= {"status": "error", "error": "Error parsing query", "series": []}
        else:
            reply["series"] = [
                {"metric": "jobs.waiting", "pointlist": self._points(values, end)}
                for values in self.series
            ]
        return web.json_response(reply, headers=headers)

    def _points(self, values, end):
        return [[end - 10_000.0 * (len(values) - i), value] for i, value in enumerate(values)]

    async def add(self, n):
        self.series[0].append(self.series[0][-1] + n)

    def parity_hosts(self):
        return {"api.datadoghq.*": self.port}

    async def parity_cases(self):
        yield Case("activation", {"activationQueryValue": 3, "queryValue": 0.5})
        yield Case("site", {"age": 120, "timeWindowOffset": 30}, {"datadogSite": "datadoghq.eu"})
        self.series = [[1, 2, None], [4, 7]]
        yield Case("several", fails=True)
        yield Case("max", {"queryAggregator": "max"})
        yield Case("average", {"queryAggregator": "average", "lastAvailablePointOffset": 1})
        self.series = [[None], [4]]
        yield Case("one is empty", FILL | {"queryAggregator": "max"})
        self.series = []
        yield Case("no data", fails=True)
        yield Case("filled", FILL)


class DatadogAgent(StandIn):
    type = "datadog"
    includes_held = None
    wrong_password: ClassVar = {"token": "not-the-token"}
    parity_differences: ClassVar = {
        "metric is s0-datadogmetric@": "Every metric's name starts with its trigger's index.",
    }
    value = 0

    async def listen(self, tls=None):
        self.authority = Authority(self.folder)
        return await super().listen(self.authority.server_context())

    def metadata(self, port):
        metric = {"datadogMetricName": "waiting", "datadogMetricNamespace": "shop"}
        return {"useClusterAgentProxy": "true", "targetValue": 1, **metric}

    def parameters(self, port):
        # The host is the Service's name, a dot and its namespace.
        service = {"datadogMetricsService": "127.0", "datadogNamespace": "0.1"}
        login = {"authMode": "bearer", "token": "the-token", "unsafeSsl": "true"}
        return {"datadogMetricsServicePort": str(port), **service, **login}

    async def answer(self, request):
        if request.headers.get("Authorization") != "Bearer the-token":
            return web.json_response({"kind": "Status", "code": 401}, status=401)
        name = "datadogmetric@shop:waiting"
        if request.path != f"/apis/external.metrics.k8s.io/v1beta1/namespaces/shop/{name}":
            return web.json_response({"kind": "Status", "code": 500}, status=500)
        item = {"metricName": name, "metricLabels": None, "value": f"{round(self.value * 1000)}m"}
        return {"kind": "ExternalMetricValueList", "items": [item]}

    async def add(self, n):
        self.value += n

    async def parity_cases(self):
        yield Case("activation", {"activationTargetValue": 3})
        yield Case("the API's activation", {"activationQueryValue": 3})
        self.value = 2.5
        yield Case("fraction")
        yield Case("unknown metric", FILL | {"datadogMetricName": "other"}, fails=True)


@pytest.fixture
def kind():
    return DatadogApi


FILL = {"metricUnavailableValue": 0.5}


@pytest.mark.parametrize(
    ("series", "metadata", "want"),
    [
        ([[1, 2.5]], {}, 2.5),
        ([[1, 2, None, None]], {}, 2),
        ([[1, 2, 3, None]], {"lastAvailablePointOffset": 1}, 2),
        ([[1]], FILL | {"lastAvailablePointOffset": 1}, "too few points"),
        ([[None, 2]], FILL | {"lastAvailablePointOffset": 1}, 0.5),
        ([[1], [4]], {"queryAggregator": "max"}, 4),
        ([[1], [4]], {"queryAggregator": "average"}, 2.5),
        ([[1], [4]], {}, "queryAggregator: the query gives several"),
        ([[None], [4]], FILL | {"queryAggregator": "max"}, 4),
        ([[None], [4]], {"queryAggregator": "max"}, "no data"),
        *((empty, {}, "no data") for empty in ([], [[]], [[None]])),
        *((empty, FILL, 0.5) for empty in ([], [[]], [[None]])),
        ([[1]], FILL | {"query": "sum:x{"}, "query: has no scope"),
        ([[1]], FILL | {"query": "sum:x{*}.("}, "query: Datadog says that it failed"),
    ],
)
async def test_the_value_of_the_series(queue, series, metadata, want):
    queue.series = series
    got = await count(queue.source(**metadata))
    assert want in got if isinstance(want, str) else got == want


async def test_the_window_and_the_metric_follow_the_settings(queue):
    source = queue.source(age=120, timeWindowOffset=30)
    reading, asked = await source.read(), queue.seen[0].query
    assert int(asked["to"]) - int(asked["from"]) == 120
    assert 30 <= time.time() - int(asked["to"]) < 90
    assert reading.stale_s >= 150
    assert source.metric_name == "s0-datadog-sum-jobs-waiting"


@pytest.mark.parametrize("kind", [DatadogApi, DatadogAgent])
@pytest.mark.parametrize(("status", "filled"), [(422, True), (500, False), (403, False)])
async def test_of_the_errors_only_422_means_no_data(queue, status, filled):
    queue.next_replies = [web.Response(status=status)]
    assert (await count(queue.source(**FILL)) == 0.5) == filled


@pytest.mark.parametrize("remaining", [0, 1])
async def test_nothing_is_sent_once_the_quota_is_used_up(queue, pass_time, remaining):
    queue.remaining = remaining
    source = queue.source(**FILL)
    assert (await count(source) == 0) == bool(remaining)
    pass_time(90)
    assert "rate limit" in await count(source)
    assert len(queue.seen) == 1
    queue.remaining = 1000
    pass_time(10)
    assert await count(source) == 0


@pytest.mark.parametrize(
    ("kind", "key", "idle"),
    [
        (DatadogApi, "activationQueryValue", "activationTargetValue"),
        (DatadogAgent, "activationTargetValue", "activationQueryValue"),
    ],
)
async def test_each_way_has_its_own_key_for_activation(queue, key, idle):
    await queue.add(1.5)
    assert not (await queue.read(**{key: 1.5})).active
    source = queue.source(**{idle: 2})
    assert (await source.read()).active
    assert [key in warning.message for warning in source.warnings] == [True]


@pytest.mark.parametrize("kind", [DatadogAgent])
async def test_the_agents_certificate_is_checked(queue):
    checked = {"unsafeSsl": ""}
    assert "not trusted" in str(await queue.error(checked, unsafeSsl="true"))
    assert await queue.count(checked | {"ca": queue.authority.ca}) == 0


@pytest.mark.parametrize("kind", [DatadogAgent])
@pytest.mark.parametrize("items", [[], [{"value": "many"}]])
async def test_a_reply_of_the_agent_with_no_quantity_is_unknown(queue, items):
    queue.next_replies = [{"items": items}]
    assert not (await queue.error(**FILL)).setup
