"""The result of a Sumo Logic log search or metrics query."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator, Set
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal
from zoneinfo import ZoneInfo

import msgspec
from yarl import URL

from jobtide.net import Reply, StatusError
from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_auth import basic
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.paths import url_below
from jobtide.scalers.common.series import aggregate, number
from jobtide.scalers.common.sharing import Throttled
from jobtide.triggers import A, Activation, HttpUrl, Key, Problem, Target, TriggerError
from jobtide.triggers.settings import Duration, Named, Whole

_PAGE = 10_000
_MOST_PAGES = 10
# An account may make four requests a second.
_SHORTEST_WAIT_S = 0.25
_FIRST_RETRY_S = 1.0


class SumoLogicSettings(HttpSettings, frozen=True, kw_only=True):
    host: Annotated[HttpUrl, Key("The API's URL for the account's deployment.")]
    access_id: Annotated[str, Key("An access ID.", A, name="accessID")]
    access_key: Annotated[str, Key("Its key.", A, secret=True)]
    query_type: Annotated[Literal["logs", "metrics"], Key("What to query.")]
    timerange: Annotated[Duration, Key("How far back the query looks.")]
    threshold: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_threshold: Activation = 0
    query: Annotated[str, Key("A log search that aggregates, or a query for one series.")] = ""
    rows: Annotated[
        Named, Key("For metrics, in place of query: rows such as query.A.", name="query.*")
    ] = Named(())
    result_row: Annotated[str, Key("The row that counts, such as A.", name="resultQueryRowID")] = ""
    quantization: Annotated[Duration | None, Key("For metrics: the time between points.")] = None
    rollup: Annotated[
        Literal["Avg", "Sum", "Count", "Min", "Max"], Key("For metrics: how a point is made.")
    ] = "Avg"
    result_field: Annotated[str, Key("For logs: the field that holds the numbers.")] = ""
    logs_polling_interval: Annotated[
        Duration, Key("For logs: how often to ask whether the search has ended.")
    ] = Duration(1)
    query_aggregator: Annotated[
        Literal["Latest", "Avg", "Sum", "Count", "Min", "Max"],
        Key("Makes one number of the records or points."),
    ] = "Avg"
    timezone: Annotated[str, Key("The query's time zone.")] = "UTC"
    max_retries: Annotated[
        Whole, Key("How often a request is tried while it is throttled or the server fails.")
    ] = 3

    def problems(self) -> Iterator[Problem]:
        if not self.timerange:
            yield Problem("timerange", "use a duration above 0")
        try:
            ZoneInfo(self.timezone)
        except (ValueError, KeyError, OSError):
            yield Problem("timezone", "use an IANA name such as Europe/Paris or UTC")
        if self.query_type == "logs":
            for key, value in (("query", self.query), ("resultField", self.result_field)):
                if not value:
                    yield Problem(key, "is required for logs")
            if self.rows:
                yield Problem("query", "rows such as query.A are only for metrics; remove them")
        elif self.query_type == "metrics":
            if not self.quantization:
                yield Problem("quantization", "is required for metrics; use a duration such as 1m")
            if bool(self.query) == bool(self.rows):
                yield Problem("query", "give either this or rows such as query.A")
            elif not all(name and text for name, text in self.rows):
                yield Problem("query", "give each row a name and a query, as in query.A")
            elif self.rows and self.result_row not in dict(self.rows):
                yield Problem("resultQueryRowID", "name one of the rows, such as A for query.A")

    def unused(self, given: Set[str]) -> Iterable[str]:
        return ("quantization", "rollup") if self.query_type == "logs" else ("logsPollingInterval",)

    def headers(self) -> dict[str, str]:
        login = basic(self.access_id, self.access_key)
        return {"Authorization": login, "Accept": "application/json"}

    def window(self) -> Iterator[str]:
        """Its start and its end."""
        now, zone = datetime.now(UTC), ZoneInfo(self.timezone)
        for edge in (now - timedelta(seconds=self.timerange), now):
            yield edge.astimezone(zone).isoformat(timespec="seconds").replace("+00:00", "Z")


class _Job(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(pattern=r"^[\w-]+\Z")]
    """It becomes a part of the path that is deleted."""


class _Status(msgspec.Struct, rename="camel"):
    state: str
    message_count: int
    record_count: int
    pending_errors: list[Any] | None = None


class _Record(msgspec.Struct):
    map: dict[str, Any]


class _Records(msgspec.Struct):
    records: list[_Record]


class _Points(msgspec.Struct):
    values: list[float]


class _Series(msgspec.Struct):
    points: _Points


class _SeriesList(msgspec.Struct, rename="camel"):
    time_series: list[_Series]


class _Row(msgspec.Struct, rename="camel"):
    row_id: str
    time_series_list: _SeriesList


class _Errors(msgspec.Struct):
    errors: list[Any] | None = None


class _Metrics(msgspec.Struct, rename="camel"):
    query_result: list[_Row] | None = None
    errors: _Errors | None = None


class SumoLogic(HttpQuery[SumoLogicSettings]):
    settings_type = SumoLogicSettings
    scaler_name = "sumologicScaler"
    metric_format = "sumologic-{query_type}"
    advice: ClassVar = {
        301: Problem("host", "use the URL of the account's deployment"),
        400: Problem("query", "check it"),
    }
    deadline_timeouts = 40

    @property
    def min_interval_s(self) -> float:
        """A log search takes at least four requests, and may be billed by what it scans."""
        return 30.0 if self.settings.query_type == "logs" else 15.0

    @property
    def stale_s(self) -> float:
        """Data takes up to a minute to show, and counts for as long as it is in the range."""
        settings = self.settings
        is_latest = settings.query_type == "metrics" and settings.query_aggregator == "Latest"
        return 60 + ((settings.quantization or 0) if is_latest else settings.timerange)

    def pause_s(self, reply: Reply) -> float:
        return _FIRST_RETRY_S if reply.status == 429 else 0

    async def query(self) -> float:
        self._cookies: dict[str, str] = {}
        api = url_below(self.settings.host, "api", "v1")
        if self.settings.query_type == "logs":
            return await self._search(api / "search" / "jobs")
        return await self._measure(api / "metricsQueries")

    async def _search(self, jobs: URL) -> float:
        settings = self.settings
        start, end = settings.window()
        search = {"query": settings.query, "from": start, "to": end, "timeZone": settings.timezone}
        job = await self.fetch(_Job, jobs, method="POST", json=search)
        url = jobs / job.id
        try:
            if not (count := await self._record_count(url)):
                return 0
            return aggregate(await self._values(url, count), settings.query_aggregator)
        finally:
            await self.clean_up(url, method="DELETE")

    async def _record_count(self, url: URL) -> int:
        while True:
            status = await self.fetch(_Status, url)
            # Each error is told only once.
            if status.pending_errors or status.state == "CANCELLED":
                raise TriggerError("the search failed or was cancelled; run it in Sumo Logic")
            done = status.state == "DONE GATHERING RESULTS"
            only_messages = done and status.message_count and not status.record_count
            if only_messages or status.state == "FORCE PAUSED":
                raise TriggerError("gives messages but no records; end it with count", key="query")
            if done:
                return status.record_count
            await asyncio.sleep(max(self.settings.logs_polling_interval, _SHORTEST_WAIT_S))

    async def _values(self, url: URL, count: int) -> list[float]:
        if count > _PAGE * _MOST_PAGES:
            raise TriggerError(f"gives over {_PAGE * _MOST_PAGES:,} records", key="query")
        # Records have their fields' names in lower case.
        field, values = self.settings.result_field.lower(), list[float]()
        while (offset := len(values)) < count:
            params = {"offset": str(offset), "limit": str(min(_PAGE, count - offset))}
            page = await self.fetch(_Records, url / "records", params=params)
            if not page.records:
                raise TriggerError("the search gave fewer records than it had found")
            values += (number(record.map.get(field), "resultField") for record in page.records)
        return values

    async def _measure(self, url: URL) -> float:
        settings = self.settings
        wanted = settings.result_row if settings.rows else "A"
        each = {
            "quantization": round((settings.quantization or 0) * 1000),
            "rollup": settings.rollup,
        }
        start, end = (
            {"type": "Iso8601TimeRangeBoundary", "iso8601Time": edge} for edge in settings.window()
        )
        rows = settings.rows or ((wanted, settings.query),)
        body = {
            "queries": [{"rowId": name, "query": text, **each} for name, text in rows],
            "timeRange": {"type": "BeginBoundedTimeRange", "from": start, "to": end},
        }
        answer = await self.fetch(_Metrics, url, method="POST", json=body)
        if answer.errors and answer.errors.errors:
            raise TriggerError("the query failed; run it in Sumo Logic")
        results = (row for row in answer.query_result or () if row.row_id == wanted)
        series = [one for row in results for one in row.time_series_list.time_series]
        if len(series) > 1:
            raise TriggerError("gives several series; end it with sum or max", key="query")
        return aggregate(series[0].points.values if series else (), settings.query_aggregator)

    async def _send(self, method: str, url: str | URL, **options: Any) -> Reply:
        for tried in range((self.settings.max_retries or 3) - 1):
            try:
                return await self._send_with_cookies(method, url, **options)
            except (Throttled, StatusError) as error:
                if isinstance(error, StatusError) and error.status < 500 and error.status != 429:
                    raise
            await asyncio.sleep(_FIRST_RETRY_S * 2**tried)
        return await self._send_with_cookies(method, url, **options)

    async def _send_with_cookies(self, method: str, url: str | URL, **options: Any) -> Reply:
        """Only the server that a job's cookies lead to knows of the job."""
        if self._cookies:
            options["headers"] = options["headers"] | {"Cookie": "; ".join(self._cookies.values())}
        reply = await super()._send(method, url, follow_redirects=False, **options)
        for header, value in reply.headers.items():
            if header.lower() == "set-cookie":
                cookie = value.partition(";")[0]
                self._cookies[cookie.partition("=")[0]] = cookie
        return reply
