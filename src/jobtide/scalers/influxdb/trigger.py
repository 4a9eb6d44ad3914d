"""The value of a query: Flux for InfluxDB 2, and InfluxQL or SQL for InfluxDB 3."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import Iterable, Iterator, Set
from typing import Annotated, ClassVar, Literal

from yarl import URL

from jobtide.net import Address
from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.paths import url_below
from jobtide.scalers.influxdb import arrow, flux
from jobtide.triggers import (
    A,
    Activation,
    E,
    HttpUrl,
    Key,
    M,
    Problem,
    Reading,
    Target,
    TriggerError,
)

_LANGUAGES = {"InfluxQL": "influxql", "FlightSQL": "sql"}
_NO_ROW = "The query gave no row, which counts as 0. If work waits, check its names and its times."


class InfluxDbSettings(HttpSettings, frozen=True, kw_only=True):
    server_url: Annotated[HttpUrl, Key("The server's URL.", M, A, name="serverURL")]
    influx_version: Annotated[Literal["2", "3"], Key("The server's major version.")] = "2"
    query: Annotated[
        str, Key("Version 2: Flux, whose first row counts. Version 3: the last row counts.")
    ]
    threshold_value: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_threshold_value: Activation = 0
    auth_token: Annotated[str, Key("An API token that may only read.", E, A, secret=True)] = ""
    organization_name: Annotated[str, Key("Version 2: the organization.", M, E, A)] = ""
    database: Annotated[str, Key("Version 3: the database.", M, A)] = ""
    metric_key: Annotated[str, Key("Version 3: the column that holds the value.")] = ""
    query_type: Annotated[
        Literal["InfluxQL", "FlightSQL"], Key("Version 3: the query's language.")
    ] = "InfluxQL"

    def problems(self) -> Iterator[Problem]:
        needed = {
            "2": {"organizationName": self.organization_name},
            "3": {"database": self.database, "metricKey": self.metric_key},
        }
        for key, value in needed[self.influx_version].items():
            if not value:
                yield Problem(key, f"is required for influxVersion {self.influx_version}")

    def unused(self, given: Set[str]) -> Iterable[str]:
        of_version_3 = ("database", "metricKey", "queryType")
        return of_version_3 if self.influx_version == "2" else ("organizationName",)

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Token {self.auth_token}"} if self.auth_token else {}


class InfluxDb(HttpQuery[InfluxDbSettings]):
    settings_type = InfluxDbSettings
    scaler_name = "influxDBScaler"
    # How often Telegraf writes, by default.
    stale_s = 10.0
    advice: ClassVar = {
        400: Problem("query", "check the Flux, and organizationName"),
        404: Problem("query", "check its bucket, organizationName and influxVersion"),
    }

    @property
    def metric(self) -> str:
        settings = self.settings
        is_2 = settings.influx_version == "2"
        return f"influxdb-{settings.organization_name if is_2 else settings.database}"

    async def start(self) -> None:
        await super().start()
        if self.settings.influx_version == "3":
            await self._open_channel()

    async def _open_channel(self) -> None:
        try:
            await asyncio.to_thread(importlib.import_module, "jobtide.scalers.influxdb.flight")
        except ImportError:
            fix = "pip install 'jobtide[influxdb]'"
            raise TriggerError(f"version 3 needs gRPC; {fix}", key="influxVersion") from None
        from jobtide.scalers.common.grpc import shared_channel

        url = URL(self.settings.server_url)
        address = Address(url.raw_host or "", url.port or 0)
        tls = self.settings.tls if url.scheme == "https" else None
        self._channel = await shared_channel(self.context, address, tls)

    async def query(self) -> float | Reading:
        return await (self._by_http() if self.settings.influx_version == "2" else self._by_flight())

    async def _by_http(self) -> float:
        settings = self.settings
        reply = await self.request(
            url_below(settings.server_url, "api", "v2", "query"),
            method="POST",
            params={"org": settings.organization_name},
            json={"query": settings.query, "type": "flux", "dialect": flux.DIALECT},
        )
        return await self.context.parse(flux.first_value, reply.body)

    async def _by_flight(self) -> float | Reading:
        from jobtide.scalers.influxdb import flight

        settings = self.settings
        ticket = {
            "database": settings.database,
            "query_type": _LANGUAGES[settings.query_type],
            "sql_query": settings.query,
        }
        messages = await flight.run(self._channel, ticket, settings.auth_token)
        value = await self.context.parse(arrow.last_value, messages, settings.metric_key)
        # InfluxQL gives no row, not even for count(), where no point matches.
        return settings.reading(0, blind_spot=_NO_ROW) if value is None else value
