"""A metric of an Azure resource, from Azure Monitor."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, ClassVar, Literal

import msgspec

from jobtide.scalers.azure import entra
from jobtide.scalers.azure.entra import EntraQuery, EntraSettings
from jobtide.scalers.common.paths import url_below
from jobtide.triggers import A, Activation, E, Key, M, Problem, Reading, Target, TriggerError

# A point covers a minute, and is empty until its samples arrive, up to three minutes later.
_NEWEST_POINTS = 4


class MonitorSettings(EntraSettings, frozen=True, kw_only=True):
    service = "resource_manager_endpoint"
    in_path = ("subscription_id", "resource_group_name", "resource_uri")

    subscription_id: Annotated[str, Key("The resource's subscription.")]
    resource_group_name: Annotated[str, Key("Its resource group.")]
    resource_uri: Annotated[
        str, Key("Such as Microsoft.ServiceBus/namespaces/NAME.", name="resourceURI")
    ]
    metric_name: Annotated[str, Key("The metric.")]
    metric_namespace: Annotated[str, Key("The namespace of a custom metric.")] = ""
    metric_filter: Annotated[str, Key("On its dimensions, such as EntityName eq 'work'.")] = ""
    metric_aggregation_type: Annotated[
        Literal["Average", "Count", "Maximum", "Minimum", "Total"],
        Key("How the samples of one minute make a point."),
    ]
    metric_aggregation_interval: Annotated[
        str, Key("How far back to ask for points, as hh:mm:ss. Only the newest counts.")
    ] = "0:5:0"
    target_value: Annotated[Target, Key("How much of the metric one Job takes.")]
    activation_target_value: Activation = 0
    url: Annotated[
        str, Key("For the cloud Private: the API's URL.", name="azureResourceManagerEndpoint")
    ] = ""
    tenant_id: Annotated[str, Key(entra.TENANT)] = ""
    client_id: Annotated[str, Key(entra.CLIENT, M, E, A, name="activeDirectoryClientId")] = ""
    client_secret: Annotated[
        str, Key(entra.SECRET, M, E, A, name="activeDirectoryClientPassword", secret=True)
    ] = ""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if not re.fullmatch(r"[^/]+/[^/]+/[^/]+", self.resource_uri):
            yield Problem("resourceURI", "use the form PROVIDER/TYPE/NAME")
        if "," in self.metric_name:
            yield Problem("metricName", "name one metric; write a comma in its name as %2")
        if not self.interval:
            yield Problem("metricAggregationInterval", "use hh:mm:ss above 0, such as 0:5:0")

    @property
    def interval(self) -> timedelta:
        """Zero if it is not valid."""
        found = re.fullmatch(":".join(["([0-9]{1,5})"] * 3), self.metric_aggregation_interval)
        hours, minutes, seconds = map(int, found.groups()) if found else (0, 0, 0)
        return timedelta(hours=hours, minutes=minutes, seconds=seconds)


class _Point(msgspec.Struct, rename="camel"):
    time_stamp: Annotated[datetime, msgspec.Meta(tz=True)]
    average: float | None = None
    count: float | None = None
    maximum: float | None = None
    minimum: float | None = None
    total: float | None = None


class _Series(msgspec.Struct):
    data: tuple[_Point, ...] = ()
    """The oldest comes first."""


class _Metric(msgspec.Struct, rename="camel"):
    timeseries: tuple[_Series, ...]
    error_code: str = "Success"


class _Answer(msgspec.Struct):
    value: tuple[_Metric]


class AzureMonitor(EntraQuery[MonitorSettings]):
    """Reads the newest point of the metric's first series."""

    settings_type = MonitorSettings
    scaler_name = "azureMonitorScaler"
    metric_format = "azure-monitor-{metric_name}"
    role = "the role Monitoring Reader"
    advice: ClassVar = {
        400: Problem("metricName", "check it, and the metric's namespace, filter and aggregation"),
        404: Problem("resourceURI", "check it, subscriptionId and resourceGroupName"),
    }
    min_interval_s = 15.0

    async def query(self) -> Reading:
        settings, now = self.settings, datetime.now(UTC)
        path = (
            *("subscriptions", settings.subscription_id),
            *("resourceGroups", settings.resource_group_name),
            *("providers", *settings.resource_uri.split("/")),
            *("providers", "Microsoft.Insights", "metrics"),
        )
        params = {
            "api-version": "2024-02-01",
            "metricnames": settings.metric_name,
            "metricnamespace": settings.metric_namespace,
            "$filter": settings.metric_filter,
            "aggregation": settings.metric_aggregation_type,
            "timespan": f"{now - settings.interval:%FT%TZ}/{now:%FT%TZ}",
        }
        url = url_below(settings.api, *path)
        given = {name: value for name, value in params.items() if value}
        [metric] = (await self.fetch(_Answer, url, params=given)).value
        if metric.error_code != "Success":
            raise TriggerError("Azure Monitor could not read the metric")
        points = metric.timeseries[0].data[-_NEWEST_POINTS:] if metric.timeseries else ()
        for point in reversed(points):
            if (value := getattr(point, settings.metric_aggregation_type.lower())) is not None:
                # Some metrics, such as those of storage capacity, have only a point an hour.
                stale_s = max((now - point.time_stamp).total_seconds(), 60 * _NEWEST_POINTS)
                return settings.reading(value, stale_s=stale_s)
        fix = "check metricFilter, or set metricAggregationInterval to 0:5:0"
        raise TriggerError(f"the metric has no recent data; {fix}")
