"""OpenStack's metrics: the newest measure in Gnocchi."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Annotated, ClassVar

import msgspec

from jobtide.scalers.common.paths import problems_in_segment, url_below
from jobtide.scalers.openstack.keystone import OpenStackQuery, OpenStackSettings
from jobtide.triggers import Activation, HttpUrl, Key, Problem, Reading, Target

_ARCHIVE = "check that the metric exists, and that its archive policy has this method and period"
_NO_MEASURE = "Two periods have no measure, which counts as 0. If work waits, check the collector."


class GnocchiSettings(OpenStackSettings, frozen=True, kw_only=True):
    metrics_url: Annotated[HttpUrl, Key("The URL that ends in /v1/metric.", name="metricsURL")]
    metric_id: Annotated[str, Key("The metric's ID.", name="metricID")]
    aggregation_method: Annotated[str, Key("One of its archive policy's, such as mean.")]
    granularity: Annotated[int, msgspec.Meta(ge=1), Key("A period of that policy, in seconds.")]
    threshold: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_threshold: Activation = 0

    def problems(self) -> Iterator[Problem]:
        return problems_in_segment("metricID", self.metric_id)


class Gnocchi(OpenStackQuery[GnocchiSettings]):
    settings_type = GnocchiSettings
    scaler_name = "openstackMetricScaler"
    metric_format = "openstack-metric-{metric_id}"
    advice: ClassVar = dict.fromkeys((400, 404), Problem("metricID", _ARCHIVE))

    @property
    def stale_s(self) -> float:
        return 2 * self.settings.granularity

    async def query(self) -> float | Reading:
        settings = self.settings
        params = {
            "aggregation": settings.aggregation_method,
            "granularity": str(settings.granularity),
            # Gnocchi rounds it down, so the last period counts until this one has a measure.
            "start": time.strftime("%FT%T", time.gmtime(time.time() - settings.granularity)),
        }
        url = url_below(settings.metrics_url, settings.metric_id, "measures")
        reply = await self.ask(url, params=params)
        measures = await self.context.parse(reply.json, list[tuple[str, float, float]])
        return measures[-1][2] if measures else settings.reading(0, blind_spot=_NO_MEASURE)
