"""The newest value of a series in Graphite."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

import msgspec

from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_auth import basic
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.paths import url_below
from jobtide.triggers import A, Activation, HttpUrl, Key, Problem, Reading, Target, TriggerError

# That of Carbon's default retention.
_STEP_S = 60.0
_NO_SERIES = "The query finds no series, which counts as 0. If work waits, check its names."


class GraphiteSettings(HttpSettings, frozen=True, kw_only=True):
    server_address: Annotated[HttpUrl, Key("The server's URL.")]
    query: Annotated[str, Key("A target that gives one series.")]
    query_time: Annotated[str, Key("How far back to look for a value, such as -10min.")]
    threshold: Annotated[Target, Key("How much of the value one Job takes.")] = 100
    activation_threshold: Activation = 0
    auth_mode: Annotated[Literal["basic"] | None, Key("Makes username required.")] = None
    username: Annotated[str, Key("For basic authentication.", A)] = ""
    password: Annotated[str, Key("That user's password.", A, secret=True)] = ""

    def problems(self) -> Iterator[Problem]:
        if self.auth_mode and not self.username:
            yield Problem("username", "authMode is basic; give this in a TriggerAuthentication")
        if "&" in self.query_time:
            yield Problem("queryTime", "use only a time, such as -10min; for an end, use timeSlice")

    def headers(self) -> dict[str, str]:
        signs_in = self.username or self.password
        return {"Authorization": basic(self.username, self.password)} if signs_in else {}


class _Series(msgspec.Struct):
    datapoints: list[tuple[float | None, float]] = []


class Graphite(HttpQuery[GraphiteSettings]):
    settings_type = GraphiteSettings
    scaler_name = "graphiteScaler"
    advice: ClassVar = {400: Problem("query", "check it and queryTime")}

    async def query(self) -> Reading:
        settings = self.settings
        params = {"from": settings.query_time, "target": settings.query, "format": "json"}
        url = url_below(settings.server_address, "render")
        found = await self.fetch(list[_Series], url, params=params)
        if len(found) > 1:
            raise TriggerError("gives several series; wrap it in sumSeries()", key="query")
        # A series does not exist until its first value is sent.
        if not (found and found[0].datapoints):
            return settings.reading(0, stale_s=_STEP_S, blind_spot=_NO_SERIES)
        for value, at in reversed(found[0].datapoints):
            if value is not None:
                return settings.reading(value, stale_s=max(time.time() - at, _STEP_S))
        raise TriggerError("the series has no value within queryTime; raise that")
