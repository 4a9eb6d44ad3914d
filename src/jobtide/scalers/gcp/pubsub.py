"""Google Pub/Sub, as Cloud Monitoring sees it. Pub/Sub's own API tells no backlog."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated

import msgspec

from jobtide.scalers.common.gcp import GcpSettings, GcpTrigger
from jobtide.triggers import Activation, E, Key, M, Problem, Reading, Target, TriggerError
from jobtide.triggers.settings import Duration

# Sampled each minute, and visible up to two minutes later.
_STALE_S = 180.0
# In a shorter time there is often no point yet, whatever the backlog.
_SHORTEST_HORIZON_S = 240
_ALIGNMENT_S = 180
_BACKLOG = "num_undelivered_messages"
# These go into queries. None lets through a quote, a backslash or a space.
_PROJECT = r"[a-z0-9][a-z0-9.:-]*"
_NAME = re.compile(rf"(projects/{_PROJECT}/(subscriptions|topics)/)?[\w.~+%-]+", re.ASCII)
_AGGREGATION = re.compile(r"(mean|median|variance|stddev|sum|count|percentile(?=\d))(100|\d\d?)?")


class PubSubSettings(GcpSettings, frozen=True, kw_only=True):
    api = "https://monitoring.googleapis.com"

    subscription_name: Annotated[str, Key("A name, or projects/P/subscriptions/S.", M, E)] = ""
    topic_name: Annotated[str, Key("Instead of a subscription: a topic.", M, E)] = ""
    mode: Annotated[str, Key("The backlog, or another metric's name in CamelCase.")] = (
        "SubscriptionSize"
    )
    value: Annotated[Target, Key("How much of the metric one Job takes.")] = 10
    activation_value: Activation = 0
    aggregation: Annotated[
        str, Key("For a distribution: mean, median, variance, stddev, sum, count or percentileN.")
    ] = ""
    time_horizon: Annotated[
        Duration | None, Key("How far back to look for the newest point: 5m, and at least 4m.")
    ] = None
    value_if_null: Annotated[float | None, Key("What no data counts as, if not an error.")] = None
    subscription_size: Annotated[str, Key("No longer read; use value.")] = ""

    def problems(self) -> Iterator[Problem]:
        if self.subscription_name and self.topic_name:
            yield Problem("topicName", "give either this or subscriptionName, not both")
        elif not (name := self.subscription_name or self.topic_name):
            yield Problem("subscriptionName|topicName", "is required, unless topicName is given")
        elif not _NAME.fullmatch(name):
            fix = f"use a Pub/Sub name, or projects/PROJECT/{self.resource}s/NAME"
            yield Problem(f"{self.resource}Name", fix)
        if not re.fullmatch(r"[\w/]+", self.mode, re.ASCII):
            yield Problem("mode", "use a metric's name, such as OldestUnackedMessageAge")
        found = _AGGREGATION.fullmatch(self.aggregation)
        if self.aggregation and not (found and (found[1] == "percentile" or not found[2])):
            fix = "use mean, median, variance, stddev, sum, count, or percentile0 to percentile100"
            yield Problem("aggregation", fix)
        if self.subscription_size:
            yield Problem("subscriptionSize", "is no longer read; rename it to value")

    def includes_held(self) -> bool | None:
        return True if self.metric == _BACKLOG else None

    @property
    def resource(self) -> str:
        return "topic" if self.topic_name else "subscription"

    @property
    def metric(self) -> str:
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", self.mode)
        return _BACKLOG if self.mode == "SubscriptionSize" else words.lower()

    @property
    def horizon_s(self) -> int:
        return max(round(max(self.time_horizon or 0, 0) or 300), _SHORTEST_HORIZON_S)


class _Value(msgspec.Struct, rename="camel"):
    int64_value: str | None = None
    double_value: float | None = None

    def number(self) -> float:
        if (number := self.int64_value or self.double_value) is None:
            raise TriggerError("is needed, as this metric is a distribution", key="aggregation")
        return float(number)


class _Interval(msgspec.Struct, rename="camel"):
    end_time: Annotated[datetime, msgspec.Meta(tz=True)]

    def age_s(self) -> float:
        return max((datetime.now(UTC) - self.end_time).total_seconds(), 0)


class _Point(msgspec.Struct):
    interval: _Interval
    value: _Value


class _Row(msgspec.Struct, rename="camel"):
    time_interval: _Interval
    values: Annotated[tuple[_Value, ...], msgspec.Meta(min_length=1)]


class _Series(msgspec.Struct, rename="camel"):
    points: tuple[_Point, ...] = ()
    point_data: tuple[_Row, ...] = ()


class _Answer(msgspec.Struct, rename="camel"):
    """Of `timeSeries.list` or `timeSeries.query`. In both, the newest point comes first."""

    time_series: tuple[_Series, ...] = ()
    time_series_data: tuple[_Series, ...] = ()
    execution_errors: tuple[object, ...] = ()
    partial_errors: tuple[object, ...] = ()
    next_page_token: str = ""


class GcpPubSub(GcpTrigger[PubSubSettings]):
    """Counts a subscription's unacknowledged messages, or reads another Pub/Sub metric."""

    settings_type = PubSubSettings
    scaler_name = "pubsubScaler"
    scope = "https://www.googleapis.com/auth/monitoring.read"
    permission = "monitoring.timeSeries.list"
    min_interval_s = 15.0

    @property
    def metric(self) -> str:
        return f"gcp-ps-{self.settings.subscription_name or self.settings.topic_name}"

    async def start(self) -> None:
        settings = self.settings
        path = (settings.subscription_name or settings.topic_name).split("/")
        await super().start()
        self._name = path[-1]
        self._project = path[1] if len(path) > 1 else await self.context.credentials.gcp_project()
        if not re.fullmatch(_PROJECT, self._project):
            fix = f"the credentials name no project; use projects/PROJECT/{settings.resource}s/NAME"
            raise TriggerError(fix, key=f"{settings.resource}Name")

    async def read(self) -> Reading:
        (count, stale_s), age_s = await self.quota.ask(self._fetch, every_s=self.min_interval_s)
        return self.settings.reading(count, stale_s=stale_s + age_s)

    async def _fetch(self) -> tuple[float, float]:
        """The newest value, and its age."""
        now = datetime.now(UTC)
        page: dict[str, str] = {}
        while True:
            answer = await self._ask(now, page)
            if answer.execution_errors or answer.partial_errors:
                raise TriggerError("Cloud Monitoring could answer only in part")
            for series in answer.time_series + answer.time_series_data:
                for point in series.points:
                    return point.value.number(), point.interval.age_s()
                for row in series.point_data:
                    # A row sums up the whole period before its time.
                    return row.values[0].number(), row.time_interval.age_s() + _ALIGNMENT_S
            if not answer.next_page_token:
                break
            page["pageToken"] = answer.next_page_token
        if self.settings.value_if_null is None:
            raise TriggerError(
                f"no data for {self._name} in the last {self.settings.horizon_s} s; "
                "check the name, or set timeHorizon or valueIfNull"
            )
        return self.settings.value_if_null, _STALE_S

    async def _ask(self, now: datetime, page: dict[str, str]) -> _Answer:
        settings, path = self.settings, f"/v3/projects/{self._project}/timeSeries"
        metric = f"pubsub.googleapis.com/{settings.resource}/{settings.metric}"
        labels = {"project_id": self._project, f"{settings.resource}_id": self._name}
        if found := _AGGREGATION.fullmatch(settings.aggregation):
            # MQL is deprecated, but `timeSeries.list` has no variance and only four percentiles.
            same = " && ".join(f"resource.{name} == '{text}'" for name, text in labels.items())
            arguments = f"value, {found[2]}" if found[2] else "value"
            query = (
                f"fetch pubsub_{settings.resource} | metric '{metric}' | filter ({same})"
                f" | within {settings.horizon_s}s"
                f" | align delta({_ALIGNMENT_S}s) | every {_ALIGNMENT_S}s"
                f" | group_by [], {found[1]}({arguments})"
            )
            reply = await self.call(f"{path}:query", {}, {"query": query} | page)
        else:
            same = " AND ".join(f'resource.labels.{name}="{text}"' for name, text in labels.items())
            params = {
                "filter": f'metric.type="{metric}" AND {same}',
                "interval.startTime": f"{now - timedelta(seconds=settings.horizon_s):%FT%TZ}",
                "interval.endTime": f"{now:%FT%TZ}",
            }
            reply = await self.call(path, params | page)
        if reply.status in (400, 404):
            fix = "check the project, mode and aggregation"
            raise TriggerError(f"Cloud Monitoring cannot read {metric}; {fix}", setup=True)
        return await self.context.parse(reply.check().json, _Answer)
