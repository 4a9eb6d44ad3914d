"""Stand-ins from the documentation of Sumo Logic's Search Job API and Metrics Query API."""

import asyncio
import re
import uuid
from datetime import datetime, timedelta
from typing import ClassVar

import pytest
from aiohttp import web

from jobtide.scalers import sumologic
from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn
from tests.support.waiting import aeventually
from tests.triggers.kit import count

SEARCH = '_sourceCategory=shop "a&b" | count'
METRIC = "metric=jobs.waiting | sum"
DONE, GATHERING = "DONE GATHERING RESULTS", "GATHERING RESULTS"


def refusal(status, code):
    return web.json_response({"status": status, "code": code, "message": "planted"}, status=status)


class SumoLogic(StandIn):
    includes_held = None
    wrong_password: ClassVar = {"accessKey": "not-the-key"}

    async def start(self):
        await super().start()
        self.patch.setattr(sumologic, "_FIRST_RETRY_S", 0.01)
        self.values = [0]

    def metadata(self, port):
        return {"host": f"http://127.0.0.1:{port}", "timerange": "15m", "threshold": 1} | self.keys

    def parameters(self, port):
        return {"accessID": "id", "accessKey": "the-key"}

    async def answer(self, request):
        if request.headers.get("Authorization") != "Basic aWQ6dGhlLWtleQ==":
            return refusal(401, "unauthorized")
        if request.method == "POST":
            if request.content_type != "application/json":
                return refusal(415, "contenttype.invalid")
            self.body = await request.json()
        return self.document(request)

    async def add(self, n):
        self.values[0] += n

    def parity_normalise(self, text):
        """Each job has a new ID, and KEDA sends rows in any order."""
        return re.sub(r"(?<=jobs/)\w+|(?<=AWSALB=)\w+|(?<=queries\.)\d", "N", text)

    async def parity_cases(self):
        yield Case("activation", {"activationThreshold": 3, "timezone": "Asia/Kolkata"})
        self.values = [1, 5.5, 2.5]
        for aggregator in (None, "Latest", "Sum", "Count", "Min", "Max"):
            yield Case(aggregator or "Avg", {"queryAggregator": aggregator})


class SumoLogs(SumoLogic):
    type = "sumologic"
    keys: ClassVar = {"queryType": "logs", "query": SEARCH, "resultField": "_count"}
    page = 10_000

    async def start(self):
        await super().start()
        self.jobs = {}
        """The statuses that each job has yet to tell."""
        self.statuses = [{}]

    def document(self, request):
        if (request.method, request.path) == ("POST", "/api/v1/search/jobs"):
            return self._create()
        job, _, rest = request.path.removeprefix("/api/v1/search/jobs/").partition("/")
        if job not in self.jobs or dict(request.cookies) != {"AWSALB": job, "JSESSIONID": "node1"}:
            return refusal(404, "jobid.invalid")
        if request.method == "DELETE":
            del self.jobs[job]
            return {"id": job}
        if rest == "records":
            return self._records(int(request.query["offset"]), int(request.query["limit"]))
        statuses, found = self.jobs[job], len(self.values)
        status = {"state": DONE, "messageCount": 90 * found, "recordCount": found}
        status |= {"pendingErrors": [], "pendingWarnings": [], "histogramBuckets": []}
        return status | (statuses.pop(0) if statuses[1:] else statuses[0])

    def _create(self):
        if self.body["query"] != SEARCH or not self.body["timeZone"]:
            return refusal(400, "parse.error")
        self.window = [datetime.fromisoformat(self.body[edge]) for edge in ("from", "to")]
        job = uuid.uuid4().hex[:16].upper()
        self.jobs[job] = list(self.statuses)
        reply = web.json_response({"id": job}, status=202)
        reply.set_cookie("AWSALB", job, max_age=604800)
        reply.set_cookie("JSESSIONID", "node1", path="/api", httponly=True)
        return reply

    def _records(self, offset, limit):
        if offset < 0 or not 0 < limit <= 10_000:
            return refusal(400, "limit.zero")
        values = self.values[offset : offset + min(limit, self.page)]
        return {"fields": [], "records": [{"map": {"_count": str(value)}} for value in values]}


class SumoMetrics(SumoLogic):
    type = "sumologic"
    keys: ClassVar = {"queryType": "metrics", "query": METRIC, "quantization": "15s"}
    series = 1

    def document(self, request):
        if (request.method, request.path) != ("POST", "/api/v1/metricsQueries"):
            return refusal(404, "notfound")
        span, rows = self.body["timeRange"], self.body["queries"]
        edges = [span["from"], span["to"]]
        kinds = [span["type"], *(edge["type"] for edge in edges)]
        if kinds != ["BeginBoundedTimeRange", *["Iso8601TimeRangeBoundary"] * 2]:
            return refusal(400, "timerange.invalid")
        if not all(type(row["quantization"]) is int for row in rows):
            return refusal(400, "quantization.invalid")
        self.window = [datetime.fromisoformat(edge["iso8601Time"]) for edge in edges]
        errors = [{"code": "metrics:parse_error"} for row in rows if row["query"] == "("]
        results = [self._row(row) for row in rows]
        return {"queryResult": results, "errors": {"id": "AXDUI-DGH5I", "errors": errors}}

    def _row(self, row):
        values = self.values if row["query"] == METRIC else [-1]
        series = {"points": {"timestamps": list(range(len(values))), "values": values}}
        return {"rowId": row["rowId"], "timeSeriesList": {"timeSeries": [series] * self.series}}

    async def parity_cases(self):
        async for case in super().parity_cases():
            yield case
        rows = {"query": None, "query.A": "metric=a", "query.B": METRIC, "resultQueryRowID": "B"}
        yield Case("rows", rows | {"rollup": "Max"})
        self.series = 0
        yield Case("no data", fails=True)


@pytest.fixture
def kind():
    return SumoLogs


both = pytest.mark.parametrize("kind", [SumoLogs, SumoMetrics])


@both
@pytest.mark.parametrize(
    ("aggregator", "want"),
    [("", 3), ("Latest", 2.5), ("Sum", 9), ("Count", 3), ("Min", 1), ("Max", 5.5)],
)
async def test_the_values_are_aggregated(queue, aggregator, want):
    queue.values = [1, 5.5, 2.5]
    assert await queue.count(queryAggregator=aggregator) == want


@both
async def test_the_range_is_in_the_time_zone(queue):
    await queue.read(timezone="Asia/Kolkata")
    start, end = queue.window
    assert (end - start, end.utcoffset()) == (timedelta(minutes=15), timedelta(hours=5.5))
    assert abs(datetime.now(end.tzinfo) - end) < timedelta(minutes=1)


@pytest.mark.parametrize(
    ("statuses", "want"),
    [
        ([{"state": GATHERING, "recordCount": 0}, {}], 4),
        ([{"messageCount": 0, "recordCount": 0}], 0),
        ([{"recordCount": 0}], "query: gives messages but no records"),
        ([{"state": "FORCE PAUSED"}], "query: gives messages but no records"),
        ([{"state": "CANCELLED"}], "failed"),
        ([{"state": GATHERING, "pendingErrors": ["planted"]}, {"recordCount": 0}], "failed"),
        ([{"recordCount": 2}], "fewer records"),
        ([{"recordCount": 10**6}], "over 100,000"),
    ],
)
async def test_a_search_is_deleted_however_it_ends(queue, statuses, want):
    queue.values, queue.statuses = [4], statuses
    got = await count(queue.source(logsPollingInterval="1ms"))
    assert want in got if isinstance(want, str) else got == want
    assert not queue.jobs


async def test_a_search_is_deleted_when_its_read_is_cancelled(queue):
    queue.statuses = [{"state": GATHERING}]
    read = asyncio.create_task(queue.read())
    await aeventually(lambda: len(queue.seen) > 1)
    read.cancel()
    await asyncio.wait([read])
    assert not queue.jobs


@pytest.mark.parametrize(("records", "page"), [(10_001, 10_000), (5, 2)])
async def test_every_page_is_read(queue, records, page):
    queue.values, queue.page = list(range(records)), page
    assert await queue.count(queryAggregator="Sum") == sum(range(records))


async def test_the_field_is_found_in_any_case_and_must_be_there(queue):
    assert await queue.count(resultField="_Count") == 0
    assert "metadata.resultField: " in str(await queue.error(resultField="_sum"))


@pytest.mark.parametrize("kind", [SumoMetrics])
@pytest.mark.parametrize(
    ("statuses", "requests", "works"),
    [([429, 503], 3, True), ([500] * 3, 3, False), ([400], 1, False), ([403], 1, False)],
)
async def test_only_throttling_and_server_errors_are_retried(queue, statuses, requests, works):
    queue.patch.setattr(sumologic, "_FIRST_RETRY_S", 0.1)
    queue.next_replies = [refusal(status, "planted") for status in statuses]
    assert (await count(queue.source()) == 0, len(queue.seen)) == (works, requests)


async def test_a_jobs_id_cannot_lead_the_deletion_elsewhere(queue):
    queue.next_replies = [{"id": ".."}]
    assert "not the JSON expected" in str(await queue.error())
    assert len(queue.seen) == 1


async def test_another_deployments_address_is_named(queue):
    queue.next_replies = [web.Response(status=301, headers={"Location": "http://127.0.0.1:1/"})]
    assert "metadata.host: " in str(await queue.error())


@pytest.mark.parametrize("kind", [SumoMetrics])
async def test_of_several_rows_the_named_one_counts(queue):
    await queue.add(7)
    rows = {"query": "", "query.A": "metric=a,b=c", "query.B": METRIC, "resultQueryRowID": "B"}
    source = queue.source(rollup="max", **rows)
    assert ((await source.read()).count, source.warnings) == (7, ())
    each = {"quantization": 15_000, "rollup": "Max"}
    assert queue.body["queries"] == [
        {"rowId": "A", "query": "metric=a,b=c", **each},
        {"rowId": "B", "query": METRIC, **each},
    ]


@pytest.mark.parametrize("kind", [SumoMetrics])
@pytest.mark.parametrize(
    ("series", "values", "query", "says"),
    [
        (0, [1], METRIC, "no data"),
        (1, [], METRIC, "no data"),
        (2, [1], METRIC, "several series"),
        (1, [1], "(", "the query failed"),
    ],
)
async def test_metrics_need_one_series_with_data(queue, series, values, query, says):
    queue.series, queue.values = series, values
    assert says in str(await queue.error(query=query))
