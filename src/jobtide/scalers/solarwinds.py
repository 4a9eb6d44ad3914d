"""A metric of SolarWinds Observability."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, ClassVar, Literal

import msgspec

from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.paths import problems_in_segment, url_below
from jobtide.triggers import A, Activation, HttpUrl, Key, Problem, Target, TriggerError

_TIME = "%Y-%m-%dT%H:%M:%SZ"
_YEAR_S = 366 * 86400


class SolarWindsSettings(HttpSettings, frozen=True, kw_only=True):
    host: Annotated[HttpUrl, Key("The API's URL.")]
    metric_name: Annotated[str, Key("The metric.")]
    aggregation: Annotated[
        Literal["COUNT", "MIN", "MAX", "AVG", "SUM", "LAST"], Key("Makes one number of its points.")
    ]
    interval_s: Annotated[int, msgspec.Meta(ge=1, le=_YEAR_S), Key("How many seconds to cover.")]
    target_value: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_value: Activation = 0
    filter: Annotated[str, Key("Which of the metric's points count, such as key:value.")] = ""
    api_token: Annotated[str, Key("An API token.", A, secret=True)] = ""

    def problems(self) -> Iterator[Problem]:
        return problems_in_segment("metricName", self.metric_name)

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.api_token}"} if self.api_token else {}


class _Measurement(msgspec.Struct):
    value: float


class _Grouping(msgspec.Struct):
    measurements: list[_Measurement]


class _Answer(msgspec.Struct):
    groupings: list[_Grouping]


class SolarWinds(HttpQuery[SolarWindsSettings]):
    settings_type = SolarWindsSettings
    scaler_name = "solarWindsScaler"
    advice: ClassVar = {
        400: Problem("filter", "check it, and metricName"),
        404: Problem("metricName", "check it, and host"),
    }
    deadline_timeouts = 5
    min_interval_s = 15.0

    @property
    def stale_s(self) -> float:
        """Collectors send their data once a minute."""
        return 60 + self.settings.interval_s

    async def query(self) -> float:
        settings, now = self.settings, datetime.now(UTC)
        params = {
            "aggregateBy": settings.aggregation,
            "seriesType": "SCALAR",
            "startTime": (now - timedelta(seconds=settings.interval_s)).strftime(_TIME),
            "endTime": now.strftime(_TIME),
        }
        if settings.filter:
            params["filter"] = settings.filter
        url = url_below(settings.host, "v1", "metrics", settings.metric_name, "measurements")
        answer = await self.fetch(_Answer, url, params=params, timeout_s=self.deadline_s)
        for grouping in answer.groupings:
            for measurement in grouping.measurements:
                return measurement.value
        raise TriggerError("the metric has no data in the last intervalS seconds")
