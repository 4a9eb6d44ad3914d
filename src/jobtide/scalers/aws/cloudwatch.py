"""Amazon CloudWatch: the newest value of a metric or an expression."""

from __future__ import annotations

import time
from collections.abc import Iterator, Set
from typing import Annotated, Any, ClassVar

import msgspec

from jobtide.scalers.aws.base import AwsSettings, AwsTrigger, Service
from jobtide.triggers import Activation, Key, Problem, Reading, Target, TriggerError
from jobtide.triggers.settings import Whole

_CLOUDWATCH = Service("CLOUDWATCH", "monitoring", "GraniteServiceVersion20100801", "cloudwatch")
_METRIC_KEYS = ("namespace", "metricName", "dimensionName", "dimensionValue")
# The newest point is asked for first, so only a page with no point leads to another.
_MOST_PAGES = 5
_NO_POINT = (
    "The metric has no point, which counts as minMetricValue. If work waits, check its names and"
    " metricCollectionTime."
)
_Seconds = Annotated[int, msgspec.Meta(ge=1, le=455 * 86400)]


class CloudWatchSettings(AwsSettings, frozen=True, kw_only=True):
    services = (_CLOUDWATCH,)

    target_metric_value: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_target_metric_value: Activation = 0
    expression: Annotated[str, Key("A Metrics Insights query, in place of a metric.")] = ""
    namespace: Annotated[str, Key("The metric's namespace, such as AWS/SQS.")] = ""
    metric_name: Annotated[str, Key("The metric.")] = ""
    dimension_name: Annotated[str, Key("Its dimensions, with semicolons between them.")] = ""
    dimension_value: Annotated[str, Key("Their values, likewise.")] = ""
    metric_stat: Annotated[str, Key("The statistic, such as Sum or p99.")] = "Average"
    metric_unit: Annotated[str, Key("Only points of this unit count, such as Count.")] = ""
    metric_stat_period: Annotated[_Seconds, Key("The seconds that one point covers.")] = 300
    metric_collection_time: Annotated[_Seconds, Key("The seconds to search for a point.")] = 300
    metric_end_time_offset: Annotated[Whole, Key("The last seconds to leave out.")] = 0
    min_metric_value: Annotated[float, Key("The value if there is no point.")] = 0
    ignore_null_values: Annotated[bool, Key("If false, no point is an error.")] = True
    aws_account_id: Annotated[str, Key("The account that has the metric, if another.")] = ""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        period = self.metric_stat_period
        if period % 60 and period not in (1, 5, 10, 20, 30):
            yield Problem("metricStatPeriod", "use 1, 5, 10, 20, 30 or a multiple of 60")
        elif self.metric_collection_time % period:
            yield Problem("metricCollectionTime", f"use a multiple of metricStatPeriod, {period}")
        if self.expression:
            return
        for key, value in (("namespace", self.namespace), ("metricName", self.metric_name)):
            if not value:
                yield Problem(key, "is required, unless expression is given")
        if len(_items(self.dimension_name)) != len(_items(self.dimension_value)):
            fix = "give one value for each dimensionName, with semicolons between them"
            yield Problem("dimensionValue", fix)

    def unused(self, given: Set[str]) -> tuple[str, ...]:
        return (*_METRIC_KEYS, "metricStat", "metricUnit") if "expression" in given else ()

    def query(self) -> dict[str, Any]:
        period = {"Period": self.metric_stat_period}
        account = {"AccountId": self.aws_account_id} if self.aws_account_id else {}
        if self.expression:
            return {"Id": "q1", "Expression": self.expression, **period, **account}
        pairs = zip(_items(self.dimension_name), _items(self.dimension_value), strict=True)
        metric = {
            "Namespace": self.namespace,
            "MetricName": self.metric_name,
            "Dimensions": [{"Name": name, "Value": value} for name, value in pairs],
        }
        unit = {"Unit": self.metric_unit} if self.metric_unit else {}
        stat = {"Metric": metric, "Stat": self.metric_stat, **period, **unit}
        return {"Id": "c1", "MetricStat": stat, "ReturnData": True, **account}


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(";")] if text else []


class _Series(msgspec.Struct, rename="pascal"):
    timestamps: list[float] = []
    values: list[float] = []
    status_code: str = "Complete"


class _Page(msgspec.Struct, rename="pascal"):
    metric_data_results: list[_Series]
    next_token: str | None = None
    messages: list[Any] = []
    """Each says that a part of the request was not carried out."""


class CloudWatch(AwsTrigger[CloudWatchSettings]):
    settings_type = CloudWatchSettings
    scaler_name = "awsCloudwatchScaler"
    # AWS charges for each request.
    min_interval_s = 5.0
    deadline_timeouts = 1 + _MOST_PAGES
    advice: ClassVar = {
        ("Validation", "InvalidParameter"): (
            "CloudWatch refuses the query; check expression, metricStat and metricUnit"
        )
    }

    async def read(self) -> Reading:
        settings = self.settings
        series, age_s = await self.quota.ask(self._newest, every_s=self.min_interval_s)
        if not series.values and not settings.ignore_null_values:
            raise TriggerError("the metric has no point, and ignoreNullValues is false")
        # A point covers one period, and the next is asked for only once that has ended too.
        stale_s = 2 * settings.metric_stat_period + settings.metric_end_time_offset + age_s
        if not series.values:
            return settings.reading(
                settings.min_metric_value, stale_s=stale_s, blind_spot=_NO_POINT
            )
        stale_s = max([stale_s, *(time.time() - at for at in series.timestamps[:1])])
        return settings.reading(series.values[0], stale_s=stale_s)

    async def _newest(self) -> _Series:
        """The newest points of the first series, if an expression gives several."""
        settings = self.settings
        end = int(time.time()) - settings.metric_end_time_offset
        end -= end % settings.metric_stat_period
        request = {
            "StartTime": end - settings.metric_collection_time,
            "EndTime": end,
            "ScanBy": "TimestampDescending",
            "MetricDataQueries": [settings.query()],
        }
        for _ in range(_MOST_PAGES):
            page = await self.call(_CLOUDWATCH, "GetMetricData", request, _Page)
            series = next(iter(page.metric_data_results), _Series())
            if series.status_code == "Forbidden":
                raise TriggerError("access to the metric is denied; check awsAccountId", setup=True)
            if page.messages or series.status_code == "InternalError":
                break
            if series.values:
                return series
            if page.next_token:
                request["NextToken"] = page.next_token
            elif series.status_code == "Complete":
                return series
            else:
                break
        raise TriggerError("CloudWatch could answer only in part; if that lasts, narrow the query")
