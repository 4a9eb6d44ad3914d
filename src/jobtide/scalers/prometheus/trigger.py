"""The value of a PromQL query."""

from __future__ import annotations

from collections.abc import Iterator, Set
from functools import partial
from typing import Annotated
from urllib.parse import quote, urlencode

from jobtide.net import StatusError
from jobtide.scalers.common import promql
from jobtide.scalers.common.http import AuthModesSettings, AuthModesTrigger
from jobtide.scalers.prometheus.managed import ManagedPrometheus
from jobtide.triggers import Activation, HttpUrl, Key, Reading, Target, TriggerError
from jobtide.triggers.settings import CloudLogin, Pairs

# The usual scrape interval. The metadata key `staleness` corrects it.
_STALE_S = 30.0
_IF_PARTIAL = "to scale on it anyway, set queryParameters to partial_response=true"


class PrometheusSettings(AuthModesSettings, frozen=True, kw_only=True):
    server_address: Annotated[HttpUrl, Key("The server's URL.")]
    query: Annotated[str, Key("PromQL that gives one number.")]
    threshold: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_threshold: Activation = 0
    ignore_null_values: Annotated[bool, Key("No result, NaN and Inf count as 0.")] = True
    namespace: Annotated[str, Key("Sent as the parameter namespace, for Thanos.")] = ""
    query_parameters: Annotated[Pairs, Key("More parameters of the request.")] = Pairs(())
    custom_headers: Annotated[Pairs, Key("More headers.", secret=True)] = Pairs(())
    cloud: ManagedPrometheus

    def unused(self, given: Set[str]) -> Iterator[str]:
        if "authModes" in given:
            yield from ("awsRegion", "GoogleApplicationCredentials")

    def cloud_login(self, given: Set[str]) -> CloudLogin | None:
        return CloudLogin("aws") if self.cloud.aws_region and "authModes" not in given else None


class Prometheus(AuthModesTrigger[PrometheusSettings]):
    settings_type = PrometheusSettings
    scaler_name = "prometheusScaler"

    async def read(self) -> Reading:
        return self.settings.reading(await self._query(), stale_s=_STALE_S)

    async def _query(self) -> float:
        settings = self.settings
        params = [("query", settings.query), *settings.query_parameters]
        if settings.namespace:
            params.append(("namespace", settings.namespace))
        base = settings.server_address.rstrip("/")
        url = f"{base}/api/v1/query?{urlencode(params, quote_via=quote)}"
        headers = dict(settings.custom_headers)
        if not settings.auth.modes:
            headers = await settings.cloud.sign(self.context, url, headers)
        try:
            reply = await self.request(url, headers=headers)
        except StatusError as error:
            if error.status in (400, 422):
                raise TriggerError(f"{error}; check the PromQL", key="query") from None
            raise
        value = partial(
            promql.instant,
            null_is_zero=settings.ignore_null_values,
            takes_partial=("partial_response", "true") in settings.query_parameters,
            if_partial=_IF_PARTIAL,
        )
        return await self.context.parse(value, reply)
