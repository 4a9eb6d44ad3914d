"""Google Pub/Sub, as Cloud Monitoring sees it. Pub/Sub's own API tells no backlog."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated

from jobtide.scalers.gcp.monitoring import (
    PROJECT,
    SHORTEST_HORIZON_S,
    MonitoringSettings,
    MonitoringTrigger,
    Question,
)
from jobtide.triggers import Activation, E, Key, M, Problem, Target, TriggerError
from jobtide.triggers.settings import Duration

_ALIGNMENT_S = 180
_BACKLOG = "num_undelivered_messages"
# These go into queries. Neither lets through a quote, a backslash or a space.
_NAME = re.compile(rf"(projects/{PROJECT}/(subscriptions|topics)/)?[\w.~+%-]+", re.ASCII)
_AGGREGATION = re.compile(r"(mean|median|variance|stddev|sum|count|percentile(?=\d))(100|\d\d?)?")


class PubSubSettings(MonitoringSettings, frozen=True, kw_only=True):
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
        return max(round(max(self.time_horizon or 0, 0) or 300), SHORTEST_HORIZON_S)

    @property
    def period_s(self) -> int:
        return _ALIGNMENT_S if self.aggregation else 0

    @property
    def fallback(self) -> float | None:
        return self.value_if_null


class GcpPubSub(MonitoringTrigger[PubSubSettings]):
    """Counts a subscription's unacknowledged messages, or reads another Pub/Sub metric."""

    settings_type = PubSubSettings
    scaler_name = "pubsubScaler"
    if_refused = "check the project, mode and aggregation"
    if_no_data = "check the name, or set timeHorizon or valueIfNull"
    if_no_number = Problem("aggregation", "is needed, as this metric is a distribution")

    @property
    def metric(self) -> str:
        return f"gcp-ps-{self.settings.subscription_name or self.settings.topic_name}"

    async def start(self) -> None:
        settings = self.settings
        path = (settings.subscription_name or settings.topic_name).split("/")
        await super().start()
        self._name = path[-1]
        self._project = path[1] if len(path) > 1 else await self.context.credentials.gcp_project()
        if not re.fullmatch(PROJECT, self._project):
            fix = f"the credentials name no project; use projects/PROJECT/{settings.resource}s/NAME"
            raise TriggerError(fix, key=f"{settings.resource}Name")

    def question(self) -> Question:
        settings = self.settings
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
            return Question(self._project, mql=query)
        same = " AND ".join(f'resource.labels.{name}="{text}"' for name, text in labels.items())
        return Question(self._project, {"filter": f'metric.type="{metric}" AND {same}'})
