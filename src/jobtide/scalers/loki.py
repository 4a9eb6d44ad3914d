"""The value of a LogQL query."""

from __future__ import annotations

from functools import partial
from typing import Annotated, ClassVar

from yarl import URL

from jobtide.scalers.common import promql
from jobtide.scalers.common.http import AuthModesSettings, AuthModesTrigger
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.triggers import Activation, HttpUrl, Key, Problem, Target

_PATH = "/loki/api/v1/query"


class LokiSettings(AuthModesSettings, frozen=True, kw_only=True):
    server_address: Annotated[HttpUrl, Key("The server's URL.")]
    query: Annotated[str, Key("LogQL that gives one number.")]
    threshold: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_threshold: Activation = 0
    tenant_name: Annotated[str, Key("Sent as the header X-Scope-OrgID.")] = ""
    ignore_null_values: Annotated[bool, Key("No result, NaN and Inf count as 0.")] = True

    def headers(self) -> dict[str, str]:
        headers = super().headers()
        # A tenant that the authentication object sets, as a custom header, stands.
        if self.tenant_name and "x-scope-orgid" not in map(str.lower, headers):
            headers["X-Scope-OrgID"] = self.tenant_name
        return headers

    @property
    def url(self) -> str:
        """The address may hold the start of the API's path, or all of it."""
        server = URL(self.server_address)
        path = server.raw_path.rstrip("/")
        base = "" if _PATH.startswith(f"{path}/") else path.removesuffix(_PATH)
        return str(server.with_path(base + _PATH, encoded=True))


class Loki(HttpQuery[LokiSettings], AuthModesTrigger[LokiSettings]):
    settings_type = LokiSettings
    scaler_name = "lokiScaler"
    advice: ClassVar = {400: Problem("query", "check the LogQL")}
    # Each query scans logs, which take some seconds to be shipped.
    min_interval_s = 5.0
    stale_s = 15.0

    async def query(self) -> float:
        settings = self.settings
        reply = await self.request(settings.url, params={"query": settings.query})
        value = partial(promql.instant, null_is_zero=settings.ignore_null_values)
        return await self.context.parse(value, reply)
