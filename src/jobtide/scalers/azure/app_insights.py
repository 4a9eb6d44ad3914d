"""A metric of Azure Application Insights."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar
from urllib.parse import unquote_plus

import msgspec

from jobtide.scalers.azure import entra
from jobtide.scalers.azure.entra import EntraQuery, EntraSettings
from jobtide.scalers.common.paths import url_below
from jobtide.triggers import A, Activation, E, Key, M, Problem, Target, TriggerError

_INGESTION_S = 180


class AppInsightsSettings(EntraSettings, frozen=True, kw_only=True):
    service = "app_insights_endpoint"
    in_path = ("application_insights_id", "metric_id")

    application_insights_id: Annotated[str, Key("The application ID, from API Access.", M, A, E)]
    metric_id: Annotated[str, Key("The metric, such as requests/count.")]
    metric_aggregation_type: Annotated[str, Key("Such as avg, sum, min, max or count.")]
    metric_aggregation_timespan: Annotated[str, Key("The time to aggregate over, as hh:mm.")]
    metric_filter: Annotated[
        str, Key("Such as cloud/roleName eq 'web'. It is URL-decoded, so write + as %2B.")
    ] = ""
    ignore_null_values: Annotated[bool, Key("No data counts as 0, not as an error.")] = False
    target_value: Annotated[Target, Key("How much of the metric one Job takes.")]
    activation_target_value: Activation = 0
    url: Annotated[
        str, Key("For the cloud Private: the API's URL.", name="appInsightsResourceURL")
    ] = ""
    tenant_id: Annotated[str, Key(entra.TENANT, M, A, E)] = ""
    client_id: Annotated[str, Key(entra.CLIENT, M, A, E, name="activeDirectoryClientId")] = ""
    client_secret: Annotated[
        str, Key(entra.SECRET, A, E, name="activeDirectoryClientPassword", secret=True)
    ] = ""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if not self.minutes:
            yield Problem("metricAggregationTimespan", "use hh:mm above 0, such as 0:5")

    @property
    def minutes(self) -> int:
        """Zero if the timespan is not valid."""
        found = re.fullmatch("([0-9]{1,5}):([0-9]{1,5})", self.metric_aggregation_timespan)
        return 60 * int(found[1]) + int(found[2]) if found else 0


class _Answer(msgspec.Struct):
    value: dict[str, Any]
    """The period's start and end, and the metric's aggregates under its name."""


class AzureAppInsights(EntraQuery[AppInsightsSettings]):
    """Reads one aggregate of a metric over the last minutes."""

    settings_type = AppInsightsSettings
    scaler_name = "azureAppInsightsScaler"
    metric_format = "azure-app-insights-{metric_id}"
    role = "the role Monitoring Reader"
    advice: ClassVar = {
        400: Problem("metricId", "check it, metricAggregationType and metricFilter"),
        404: Problem("applicationInsightsId", "check it, and metricId"),
    }
    min_interval_s = 15.0

    @property
    def stale_s(self) -> float:
        return _INGESTION_S + 60 * self.settings.minutes

    async def query(self) -> float:
        settings = self.settings
        path = ("apps", settings.application_insights_id, "metrics", *settings.metric_id.split("/"))
        params = {
            "aggregation": settings.metric_aggregation_type,
            "timespan": "PT{:02}H{:02}M".format(*divmod(settings.minutes, 60)),
        }
        if settings.metric_filter:
            params["filter"] = unquote_plus(settings.metric_filter)
        url = url_below(settings.api, "v1", *path)
        aggregates = (await self.fetch(_Answer, url, params=params)).value.get(settings.metric_id)
        try:
            value = msgspec.convert(aggregates or {}, dict[str, float | None])
        except msgspec.ValidationError:
            raise TriggerError("the metric's value is not a number") from None
        if (number := value.get(settings.metric_aggregation_type)) is not None:
            return number
        if value and settings.metric_aggregation_type not in value:
            raise TriggerError("is not among the reply's aggregates", key="metricAggregationType")
        if not settings.ignore_null_values:
            fix = "check metricFilter, or set ignoreNullValues"
            raise TriggerError(f"the metric has no data in that time; {fix}")
        return 0
