"""The value of a PromQL query."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Set
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import msgspec

from jobtide.net import Reply, StatusError
from jobtide.scalers.common.http import AuthModesSettings, AuthModesTrigger
from jobtide.scalers.prometheus.managed import ManagedPrometheus
from jobtide.triggers import Activation, HttpUrl, Key, Reading, Target, TriggerError
from jobtide.triggers.settings import CloudLogin, Pairs

# The usual scrape interval. The metadata key `staleness` corrects it.
_STALE_S = 30.0
# Among `warnings`, what the query engine says of the query. Any other is the storage's, such as
# Thanos's for a store that is down. Thanos and older versions of Prometheus put `infos` there too.
_INFO = re.compile(r"PromQL info|\d+ more (info )?annotations omitted")
_REMARK = re.compile(rf"{_INFO.pattern}|PromQL warning|\d+ more warning annotations omitted")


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


class _Series(msgspec.Struct):
    value: tuple[float, str] | None = None
    histogram: Any = None


class _Vector(msgspec.Struct, tag="vector", tag_field="resultType"):
    result: list[_Series] | None = None


class _Scalar(msgspec.Struct, tag="scalar", tag_field="resultType"):
    result: tuple[float, str]


class _Matrix(msgspec.Struct, tag="matrix", tag_field="resultType"):
    pass


class _Answer(msgspec.Struct, rename="camel"):
    data: _Vector | _Scalar | _Matrix
    status: str = "success"
    warnings: list[str] | None = None
    is_partial: bool = False
    """VictoriaMetrics sets it when a storage node did not answer."""

    def value(self) -> float:
        """NaN if there is none."""
        match self.data:
            case _Scalar(result=(_, text)) | _Vector(result=[_Series(value=(_, text))]):
                return float(text)
            case _Vector(result=[_, _, *_]):
                raise TriggerError("gives several series; wrap it in sum() or max()", key="query")
            case _Vector(result=[series]) if series.histogram:
                raise TriggerError("gives a histogram; wrap it in histogram_count()", key="query")
            case _Matrix():
                raise TriggerError("gives a range; use an instant query", key="query")
        return math.nan

    def in_doubt(self, harmless: re.Pattern[str]) -> bool:
        return self.is_partial or not all(map(harmless.match, self.warnings or ()))


def _value(reply: Reply, takes_partial: bool) -> float:
    """Part of the data gives a count that is too low, and none of it is no proof of 0."""
    answer = reply.json(_Answer)
    if answer.status != "success":
        raise TriggerError("the server says that the query failed")
    value = answer.value()
    if value and math.isfinite(value):
        if answer.in_doubt(_REMARK) and not takes_partial:
            fix = "to scale on it anyway, set queryParameters to partial_response=true"
            raise TriggerError(f"the server could answer only in part; {fix}")
    elif answer.in_doubt(_REMARK if value == 0 else _INFO):
        raise TriggerError("the server found nothing, but warns that it may have missed data")
    return value


class Prometheus(AuthModesTrigger[PrometheusSettings]):
    settings_type = PrometheusSettings
    scaler_name = "prometheusScaler"

    async def read(self) -> Reading:
        settings = self.settings
        value = await self._query()
        if not math.isfinite(value):
            if not settings.ignore_null_values:
                raise TriggerError("the query gave no value, and ignoreNullValues is false")
            value = 0
        return settings.reading(value, stale_s=_STALE_S)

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
        takes_partial = ("partial_response", "true") in settings.query_parameters
        return await self.context.parse(_value, reply, takes_partial)
