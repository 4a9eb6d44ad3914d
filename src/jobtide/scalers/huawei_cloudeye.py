"""Huawei Cloud Eye: the newest value of a metric."""

from __future__ import annotations

import hashlib
import hmac
import re
import time
from collections.abc import Hashable, Iterator
from typing import Annotated, Any, ClassVar, Literal, TypeVar
from urllib.parse import quote

import msgspec
from yarl import URL

from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.triggers import A, Activation, HttpUrl, Key, Problem, Settings, Target, TriggerError

T = TypeVar("T")

_ALGORITHM = "SDK-HMAC-SHA256"
_Seconds = Annotated[int, msgspec.Meta(ge=1)]


class HuaweiLogin(Settings, frozen=True, kw_only=True):
    identity: Annotated[HttpUrl, Key("IAM's URL, which ends in /v3.", A, name="IdentityEndpoint")]
    project: Annotated[str, Key("The project's ID.", A, name="ProjectID")]
    region: Annotated[str, Key("The region.", A, name="Region")]
    access_key: Annotated[str, Key("The access key's ID.", A, name="AccessKey")]
    secret_key: Annotated[str, Key("Its secret.", A, name="SecretKey", secret=True)]
    cloud: Annotated[str, Key("The cloud's DNS domain.", A, name="Cloud")] = "myhuaweicloud.com"

    def problems(self) -> Iterator[Problem]:
        # They may become parts of a host's name.
        if not re.fullmatch(r"[A-Za-z0-9_-]+", self.region):
            yield Problem("Region", "use the region's ID alone, such as cn-north-4")
        if not re.fullmatch(r"[A-Za-z0-9.-]+", self.cloud):
            yield Problem("Cloud", "use the domain alone, such as myhuaweicloud.com")

    def signed(self, method: str, url: URL, body: bytes) -> dict[str, str]:
        """The headers of a request that has no query."""
        headers = {
            "content-type": "application/json",
            "host": url.host_port_subcomponent or "",
            "x-project-id": self.project,
            "x-sdk-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
        }
        names, lines = ";".join(headers), "".join(f"{k}:{v}\n" for k, v in headers.items())
        path = quote(url.path).rstrip("/") + "/"
        request = "\n".join((method, path, "", lines, names, hashlib.sha256(body).hexdigest()))
        digest = hashlib.sha256(request.encode()).hexdigest()
        text = "\n".join((_ALGORITHM, headers["x-sdk-date"], digest))
        signature = hmac.digest(self.secret_key.encode(), text.encode(), "sha256").hex()
        claim = f"Access={self.access_key}, SignedHeaders={names}, Signature={signature}"
        return headers | {"authorization": f"{_ALGORITHM} {claim}"}


class CloudEyeSettings(HttpSettings, frozen=True, kw_only=True):
    learns_hosts = True

    namespace: Annotated[str, Key("The metric's namespace, such as SYS.ELB.")]
    metric_name: Annotated[str, Key("The metric.")]
    dimension_name: Annotated[str, Key("Its dimension.")]
    dimension_value: Annotated[str, Key("The dimension's value.")]
    target_metric_value: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_target_metric_value: Annotated[
        Activation, Key("No Job starts until the value is above this.", aliases=("minMetricValue",))
    ] = 0
    metric_filter: Annotated[Literal["average", "max", "min", "sum"], Key("The statistic.")] = (
        "average"
    )
    metric_period: Annotated[_Seconds, Key("The seconds that one point covers.")] = 300
    metric_collection_time: Annotated[_Seconds, Key("The seconds to search for a point.")] = 300
    login: HuaweiLogin


class _Service(msgspec.Struct):
    id: str
    type: str = ""


class _Services(msgspec.Struct):
    services: list[_Service]


class _Endpoint(msgspec.Struct):
    service_id: str
    url: str
    interface: str = ""
    region: str | None = None


class _Endpoints(msgspec.Struct):
    endpoints: list[_Endpoint]


class _Point(msgspec.Struct):
    timestamp: int
    average: float | None = None
    max: float | None = None
    min: float | None = None
    sum: float | None = None


class _Series(msgspec.Struct):
    datapoints: list[_Point] = []


class _Answer(msgspec.Struct):
    metrics: list[_Series]


class CloudEye(HttpQuery[CloudEyeSettings]):
    settings_type = CloudEyeSettings
    scaler_name = "huaweiCloudeyeScaler"
    metric_format = "huawei-cloudeye-{metric_name}"
    deadline_timeouts = 3
    # Points come once a minute at best.
    min_interval_s = 5.0
    advice: ClassVar = {400: Problem("metricName", "check the metric's keys and metricPeriod")}
    _api = ""

    @property
    def stale_s(self) -> float:
        return self.settings.metric_collection_time + 60

    async def account(self) -> Hashable:
        return self.settings.login

    async def query(self) -> float:
        settings = self.settings
        self._api = self._api or await self._find_api()
        end_ms = int(time.time()) // 60 * 60_000
        dimension = {"name": settings.dimension_name, "value": settings.dimension_value}
        metric = {"namespace": settings.namespace, "metric_name": settings.metric_name}
        request = {
            "metrics": [metric | {"dimensions": [dimension]}],
            "from": end_ms - 1000 * settings.metric_collection_time,
            "to": end_ms,
            "period": str(settings.metric_period),
            "filter": settings.metric_filter,
        }
        answer = await self._call(_Answer, f"{self._api}/batch-query-metric-data", request)
        points = [point for series in answer.metrics for point in series.datapoints]
        newest = max(points, key=lambda point: point.timestamp, default=None)
        value: float | None = getattr(newest, settings.metric_filter, None)
        if value is None:
            raise TriggerError("the metric has no point; check its keys and metricCollectionTime")
        return value

    async def _find_api(self) -> str:
        """The catalog's, or else the region's usual one."""
        login = self.settings.login
        identity = login.identity.rstrip("/").removesuffix("/v3")
        services = (await self._call(_Services, f"{identity}/v3/services")).services
        endpoints = (await self._call(_Endpoints, f"{identity}/v3/endpoints")).endpoints
        ids = {service.id for service in services if service.type == "cesv1"}
        listed = (
            each.url
            for each in endpoints
            if each.service_id in ids and each.interface == "public"
            if each.region in (login.region, "*", "", None)
        )
        url = next(listed, f"https://ces.{login.region}.{login.cloud}/V1.0/$(tenant_id)s")
        return url.replace("$(tenant_id)s", quote(login.project, safe="")).rstrip("/")

    async def _call(self, shape: type[T], url: str, request: Any = None) -> T:
        method, body = ("POST", msgspec.json.encode(request)) if request else ("GET", b"")
        headers = self.settings.login.signed(method, URL(url), body)
        return await self.fetch(shape, url, method=method, headers=headers, body=body or None)
