"""The value of an NRQL query, through New Relic's NerdGraph API."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec

from jobtide.net import Address
from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.triggers import A, Activation, Key, M, Target, TriggerError
from jobtide.triggers.settings import Whole
from jobtide.triggers.urls import address_of

_URLS = {
    "US": "https://api.newrelic.com/graphql",
    "EU": "https://api.eu.newrelic.com/graphql",
    "JP": "https://api.jp.newrelic.com/graphql",
    "Staging": "https://staging-api.newrelic.com/graphql",
    "Local": "http://localhost:3000/graphql",
}
_GRAPHQL = (
    "query($accountId: Int!, $query: Nrql!)"
    " { actor { account(id: $accountId) { nrql(query: $query) { results } } } }"
)
# New Relic adds these numbers to the ones that a query selects.
_ADDED = {"beginTimeSeconds", "endTimeSeconds", "inspectedCount", "timestamp"}


class NewRelicSettings(HttpSettings, frozen=True, kw_only=True):
    account: Annotated[Whole, Key("The account's number.", A, M)]
    query_key: Annotated[str, Key("A user key.", A, M, secret=True)]
    nrql: Annotated[str, Key("NRQL whose first row has one number.")]
    threshold: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_threshold: Activation = 0
    region: Annotated[
        Literal["US", "EU", "JP", "Staging", "Local"],
        Key(
            "The account's region. The operator's NEW_RELIC_NERDGRAPH_BASE_URL overrides it.", A, M
        ),
    ] = "US"
    no_data_error: Annotated[bool, Key("No data is an error, and not 0.")] = False

    @property
    def url(self) -> str:
        return os.environ.get("NEW_RELIC_NERDGRAPH_BASE_URL") or _URLS[self.region]

    def host_and_port(self) -> Address | None:
        return address_of(self.url)

    def headers(self) -> dict[str, str]:
        return {"Api-Key": self.query_key}


class _Error(msgspec.Struct):
    extensions: dict[str, Any] = {}


class _Answer(msgspec.Struct):
    data: Any = None
    errors: list[_Error] | None = None


def _selected(row: dict[str, Any]) -> Iterator[object]:
    """A function such as percentile() gives an object of numbers."""
    for name, value in row.items():
        if name not in _ADDED:
            yield from value.values() if isinstance(value, dict) else [value]


class NewRelic(HttpQuery[NewRelicSettings]):
    settings_type = NewRelicSettings
    scaler_name = "newrelicScaler"
    deadline_timeouts = 5
    min_interval_s = 15.0
    # Agents send their data once a minute.
    stale_s = 60.0

    async def query(self) -> float:
        values = list(_selected(await self._first_row()))
        numbers = [value for value in values if type(value) in (int, float)]
        match numbers:
            case [int() | float() as value]:
                return value
            case [_, _, *_]:
                raise TriggerError("gives several numbers; select one", key="nrql")
        if values and None not in values:
            raise TriggerError("gives no number; select one", key="nrql")
        if self.settings.no_data_error:
            raise TriggerError("the query gave no data, and noDataError is true")
        return 0

    async def _first_row(self) -> dict[str, Any]:
        settings = self.settings
        variables = {"accountId": settings.account, "query": settings.nrql}
        answer = await self.fetch(
            _Answer,
            settings.url,
            method="POST",
            json={"query": _GRAPHQL, "variables": variables},
            timeout_s=self.deadline_s,
        )
        # Errors come with the status 200, and may come beside part of the data.
        match answer:
            case _Answer(errors=[_Error({"errorClass": "TOO_MANY_REQUESTS"}), *_]):
                raise self._quota.throttled(60)
            case _Answer(errors=[_Error({"error_code": "BAD_API_KEY"}), *_]):
                raise TriggerError("New Relic refused queryKey; use a user key", setup=True)
            case _Answer(errors=[_Error({"errorClass": "TIMEOUT"}), *_]):
                raise TriggerError("the query ran out of time; make it cover less")
            case _Answer(errors=[_, *_]):
                raise TriggerError("the query failed; check nrql, account and region")
            case _Answer({"actor": {"account": {"nrql": {"results": []}}}}):
                return {}
            case _Answer({"actor": {"account": {"nrql": {"results": [dict(row), *_]}}}}):
                return row
        raise TriggerError("the reply has no results; check account and region")
