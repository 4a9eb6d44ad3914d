"""OpenStack's metrics: the newest measure in Gnocchi."""

from __future__ import annotations

import time
from typing import Annotated, ClassVar
from urllib.parse import quote

import msgspec

from jobtide.scalers.openstack.keystone import OpenStackQuery, OpenStackSettings
from jobtide.triggers import Activation, HttpUrl, Key, Problem, Target

_ARCHIVE = "check that the metric exists, and that its archive policy has this method and period"


class GnocchiSettings(OpenStackSettings, frozen=True, kw_only=True):
    metrics_url: Annotated[HttpUrl, Key("The URL that ends in /v1/metric.", name="metricsURL")]
    metric_id: Annotated[str, Key("The metric's ID.", name="metricID")]
    aggregation_method: Annotated[str, Key("One of its archive policy's, such as mean.")]
    granularity: Annotated[int, msgspec.Meta(ge=1), Key("A period of that policy, in seconds.")]
    threshold: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_threshold: Activation = 0


class Gnocchi(OpenStackQuery[GnocchiSettings]):
    settings_type = GnocchiSettings
    scaler_name = "openstackMetricScaler"
    metric_format = "openstack-metric-{metric_id}"
    advice: ClassVar = dict.fromkeys((400, 404), Problem("metricID", _ARCHIVE))

    @property
    def stale_s(self) -> float:
        return 2 * self.settings.granularity

    async def query(self) -> float:
        settings = self.settings
        params = {
            "aggregation": settings.aggregation_method,
            "granularity": str(settings.granularity),
            # Gnocchi rounds it down, so the last period counts until this one has a measure.
            "start": time.strftime("%FT%T", time.gmtime(time.time() - settings.granularity)),
        }
        url = f"{settings.metrics_url.rstrip('/')}/{quote(settings.metric_id, safe='')}/measures"
        reply = await self.ask(url, params=params)
        measures = await self.context.parse(reply.json, list[tuple[str, float, float]])
        return measures[-1][2] if measures else 0
