"""The value of a Dynatrace metric selector, or of a DQL query."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable, Iterator, Set
from functools import partial
from typing import Annotated, Any

import msgspec

from jobtide.net import StatusError
from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.paths import url_below
from jobtide.scalers.common.series import number
from jobtide.triggers import A, Activation, HttpUrl, Key, M, Problem, Reading, Target, TriggerError
from jobtide.triggers.settings import Duration, Whole

_SHORTEST_WAIT_S = 0.1
_UNFINISHED = ("NOT_STARTED", "RUNNING")
# A query that Grail stops early still succeeds, with one of these notifications.
_CUT_SHORT = {
    "FETCH_EXEC_TIME_LIMIT",
    "FETCH_TIMEOUT",
    "QUERY_CONSUMPTION_LIMIT",
    "SCAN_LIMIT_GBYTES",
}


class DynatraceSettings(HttpSettings, frozen=True, kw_only=True):
    host: Annotated[HttpUrl, Key("The environment's URL. For DQL, its platform URL.", M, A)]
    token: Annotated[str, Key("An access token. For DQL, a platform token.", A, secret=True)]
    threshold: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_threshold: Activation = 0
    metric_selector: Annotated[
        str, Key("Its first series' oldest value counts, so end it with :fold or :last.")
    ] = ""
    since: Annotated[
        str, Key("When the selector's time starts. By default, now-2h.", name="from")
    ] = ""
    query: Annotated[str, Key("Or DQL whose first record has a number named r.")] = ""
    query_timeout_seconds: Annotated[Whole, Key("How long DQL may spend fetching data.")] = 10
    query_polling_wait: Annotated[Duration, Key("Between requests for its result.")] = Duration(1)
    query_polling_tries: Annotated[int, msgspec.Meta(ge=1), Key("How many of those are made.")] = 5

    def problems(self) -> Iterator[Problem]:
        if bool(self.query) == bool(self.metric_selector):
            yield Problem("metricSelector", "give either this or query")
        elif self.query and self.since:
            yield Problem("from", "is only for metricSelector; put the time in the query")

    def unused(self, given: Set[str]) -> Iterable[str]:
        return (
            () if self.query else ("queryTimeoutSeconds", "queryPollingWait", "queryPollingTries")
        )

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"{'Bearer' if self.query else 'Api-Token'} {self.token}"}


class _Series(msgspec.Struct):
    timestamps: list[float]
    """The end of the time that each value covers, in milliseconds."""
    values: list[float | None]


class _Metric(msgspec.Struct, rename="camel"):
    data: list[_Series]
    data_point_count_ratio: float | str = 0
    dimension_count_ratio: float | str = 0
    """Both are above 1 if there was more data than one query may read."""


class _Metrics(msgspec.Struct):
    result: list[_Metric]


class _Notification(msgspec.Struct, rename="camel"):
    notification_type: str = ""
    severity: str = ""


class _Grail(msgspec.Struct):
    notifications: list[_Notification] | None = None


class _Metadata(msgspec.Struct):
    grail: _Grail = msgspec.field(default_factory=_Grail)


class _Result(msgspec.Struct):
    records: list[dict[str, Any] | None]
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


class _Query(msgspec.Struct, rename="camel"):
    state: str
    request_token: str = ""
    result: _Result | None = None


class Dynatrace(HttpQuery[DynatraceSettings]):
    settings_type = DynatraceSettings
    scaler_name = "dynatraceScaler"
    # Metrics have one point a minute, which shows about a minute later.
    stale_s = 120.0

    @property
    def min_interval_s(self) -> float:
        """DQL is billed by the data that it scans."""
        return 30.0 if self.settings.query else 15.0

    @property
    def deadline_s(self) -> float:
        tries = self.settings.query_polling_tries if self.settings.query else 0
        return super().deadline_s + tries * (self._wait_s + self.context.policy.timeout_s)

    @property
    def _wait_s(self) -> float:
        return max(self.settings.query_polling_wait, _SHORTEST_WAIT_S)

    async def query(self) -> float | Reading:
        is_dql = bool(self.settings.query)
        try:
            return await (self._dql() if is_dql else self._metric())
        except StatusError as error:
            if error.status == 400:
                key = "query" if is_dql else "metricSelector"
                raise TriggerError(f"{error}; check it", key=key) from None
            raise

    async def _metric(self) -> Reading:
        settings = self.settings
        params = {"metricSelector": settings.metric_selector, "from": settings.since or "now-2h"}
        url = url_below(settings.host, "api", "v2", "metrics", "query")
        metrics = await self.fetch(_Metrics, url, params=params)
        match metrics.result:
            case [_Metric([series, *_], points, dimensions), *_]:
                if max(float(points), float(dimensions)) > 1:
                    raise TriggerError("matches too much to be read whole", key="metricSelector")
                for at, value in zip(series.timestamps, series.values, strict=False):
                    if value is not None:
                        return settings.reading(value, stale_s=max(time.time() - at / 1000, 0))
        raise TriggerError("the selector gave no data; to count that as 0, add :default(0,always)")

    async def _dql(self) -> float:
        query = await self._run()
        if query.state != "SUCCEEDED" or not query.result:
            raise TriggerError("the query failed or was cancelled")
        for note in query.result.metadata.grail.notifications or ():
            if note.notification_type in _CUT_SHORT or note.severity == "ERROR":
                raise TriggerError("the query read only part of its data; make it cover less")
        match query.result.records:
            case [] | [None, *_] | [{"r": None}, *_]:
                raise TriggerError("the query gave no data")
            case [{"r": value}, *_]:
                return number(value, "query")
        raise TriggerError("gives no field named r; name its result so", key="query")

    async def _run(self) -> _Query:
        settings = self.settings
        url = partial(url_below, settings.host, "platform", "storage", "query", "v1")
        body = {"query": settings.query, "fetchTimeoutSeconds": settings.query_timeout_seconds}
        query = await self.fetch(_Query, url("query:execute"), method="POST", json=body)
        if query.result or not query.request_token:
            return query
        token = {"request-token": query.request_token}
        try:
            for tried in range(settings.query_polling_tries):
                await asyncio.sleep(self._wait_s if tried else 0)
                query = await self.fetch(_Query, url("query:poll"), params=token)
                if query.state not in _UNFINISHED:
                    return query
            raise TriggerError("the query did not end in time; raise queryPollingTries")
        finally:
            if query.state in _UNFINISHED:
                await self.clean_up(url("query:cancel"), method="POST", params=token)
