"""The value of a Datadog query, from Datadog's API or through its Cluster Agent."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Set
from typing import Annotated, ClassVar, Literal

import msgspec

from jobtide.api.quantities import parse_quantity
from jobtide.net import Address, Reply, StatusError
from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.series import aggregate
from jobtide.scalers.common.sharing import number_in
from jobtide.scalers.common.tls import TLS_KEYS, Tls
from jobtide.triggers import A, Key, Problem, Settings, Target, TriggerError
from jobtide.triggers.settings import Duration, Port, Thresholds, Whole
from jobtide.triggers.urls import address_of

Site = Literal[
    "datadoghq.com",
    "us3.datadoghq.com",
    "us5.datadoghq.com",
    "ap1.datadoghq.com",
    "ap2.datadoghq.com",
    "uk1.datadoghq.com",
    "datadoghq.eu",
    "ddog-gov.com",
    "us2.ddog-gov.com",
]
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]*")
# The Cluster Agent serves a value until it is this old, unless its max_age is changed.
_AGENT_STALE_S = 120.0
_API_KEYS = ("apiKey", "appKey", "datadogSite", "query", "queryAggregator", "activationQueryValue")
_WINDOW_KEYS = ("age", "timeWindowOffset", "lastAvailablePointOffset")
_AGENT_KEYS = ("datadogMetricName", "datadogMetricNamespace", "activationTargetValue", "token")
_SERVICE_KEYS = ("datadogMetricsService", "datadogNamespace", "datadogMetricsServicePort")


class AgentTls(Tls, frozen=True, kw_only=True):
    unsafe_ssl: Annotated[bool, Key("Do not check the Cluster Agent's certificate.", A)] = False


class Agent(Settings, frozen=True, kw_only=True):
    datadog_metrics_service: Annotated[str, Key("The Cluster Agent's metrics Service.", A)] = ""
    datadog_namespace: Annotated[str, Key("That Service's namespace.", A)] = ""
    datadog_metrics_service_port: Annotated[Port, Key("That Service's port.", A)] = 8443
    datadog_metric_name: Annotated[str, Key("For the Cluster Agent: the DatadogMetric.")] = ""
    datadog_metric_namespace: Annotated[str, Key("The DatadogMetric's namespace.")] = ""
    auth_mode: Annotated[Literal["bearer"], Key("How to sign in to the Agent.", A)] = "bearer"
    token: Annotated[
        str, Key("A ServiceAccount's token, for the Cluster Agent.", A, secret=True)
    ] = ""

    def problems(self) -> Iterator[Problem]:
        for key, name in (
            ("datadogMetricsService", self.datadog_metrics_service),
            ("datadogNamespace", self.datadog_namespace),
            ("datadogMetricName", self.datadog_metric_name),
            ("datadogMetricNamespace", self.datadog_metric_namespace),
        ):
            if name and not _NAME.fullmatch(name):
                yield Problem(key, "use a name of letters, digits, - and .")

    @property
    def metric(self) -> str:
        return f"datadogmetric@{self.datadog_metric_namespace}:{self.datadog_metric_name}"

    @property
    def url(self) -> str:
        host = f"{self.datadog_metrics_service}.{self.datadog_namespace}"
        api = f"https://{host}:{self.datadog_metrics_service_port}/apis/external.metrics.k8s.io"
        return f"{api}/v1beta1/namespaces/{self.datadog_metric_namespace}/{self.metric}"


class DatadogSettings(HttpSettings, frozen=True, kw_only=True):
    api: ClassVar[str] = "https://api.{site}"

    target_value: Annotated[
        Target, Key("How much of the value one Job takes.", aliases=("queryValue",))
    ]
    use_cluster_agent_proxy: Annotated[bool, Key("Ask the Cluster Agent, not the API.")] = False
    query: Annotated[str, Key("For the API: a metric query, or several with commas.")] = ""
    query_aggregator: Annotated[
        Literal["average", "max"] | None, Key("Makes one number of several series.")
    ] = None
    age: Annotated[Whole, Key("How many seconds the query covers.")] = 90
    time_window_offset: Annotated[Whole, Key("How many seconds ago that time ends.")] = 0
    last_available_point_offset: Annotated[Whole, Key("How many of the last points to skip.")] = 0
    activation_query_value: Annotated[
        float, Key("With the API, no Job starts until the value is above this.")
    ] = 0
    activation_target_value: Annotated[float, Key("The same, with the Cluster Agent.")] = 0
    metric_unavailable_value: Annotated[
        float | None, Key("The value if there is no data. By default, that is an error.")
    ] = None
    timeout: Annotated[
        Duration | None, Key("For each request. By default, the policy's timeoutSeconds.")
    ] = None
    api_key: Annotated[str, Key("For the API: an API key.", A, secret=True)] = ""
    app_key: Annotated[str, Key("An application key with timeseries_query.", A, secret=True)] = ""
    datadog_site: Annotated[Site, Key("The site of the API.", A)] = "datadoghq.com"
    type: Annotated[str, Key("Has no effect. Use the trigger's metricType.")] = ""
    agent: Agent
    tls: AgentTls

    def problems(self) -> Iterator[Problem]:
        agent = self.agent
        if self.use_cluster_agent_proxy:
            how = "with useClusterAgentProxy"
            in_metadata = {
                "datadogMetricName": agent.datadog_metric_name,
                "datadogMetricNamespace": agent.datadog_metric_namespace,
            }
            parameters = {
                "datadogMetricsService": agent.datadog_metrics_service,
                "datadogNamespace": agent.datadog_namespace,
            }
        else:
            how = "without useClusterAgentProxy"
            in_metadata = {"query": self.query}
            parameters = {"apiKey": self.api_key, "appKey": self.app_key}
        for key, value in (in_metadata | parameters).items():
            if not value:
                where = "in metadata" if key in in_metadata else "in a TriggerAuthentication"
                yield Problem(key, f"is required {how}; give it {where}")
        if self.query and "}" not in self.query.partition("{")[2]:
            yield Problem("query", "has no scope; add one in braces, such as {*}")

    def warnings(self) -> Iterator[Problem]:
        if self.type:
            yield Problem("type", "has no effect; set the trigger's metricType instead")
        if self.use_cluster_agent_proxy and self.activation_query_value:
            fix = "has no effect with the Cluster Agent; use activationTargetValue"
            yield Problem("activationQueryValue", fix)
        if not self.use_cluster_agent_proxy and self.activation_target_value:
            fix = "has no effect with the API; use activationQueryValue"
            yield Problem("activationTargetValue", fix)

    def unused(self, given: Set[str]) -> tuple[str, ...]:
        if self.use_cluster_agent_proxy:
            return _API_KEYS + _WINDOW_KEYS
        return (*_AGENT_KEYS, *_SERVICE_KEYS, "authMode", *TLS_KEYS)

    @property
    def uses_tls(self) -> bool:
        """The keys for TLS are the Cluster Agent's. The API's certificate is always checked."""
        return self.use_cluster_agent_proxy

    @property
    def api_url(self) -> str:
        return self.api.format(site=self.datadog_site) + "/api/v1/query"

    def host_and_port(self) -> Address | None:
        # An authentication object names the Agent by itself, with no metadata.
        by_itself = self.agent.datadog_metrics_service and not self.query
        asks_agent = self.use_cluster_agent_proxy or by_itself
        return address_of(self.agent.url if asks_agent else self.api_url)

    def headers(self) -> dict[str, str]:
        if not self.use_cluster_agent_proxy:
            return {"DD-API-KEY": self.api_key, "DD-APPLICATION-KEY": self.app_key}
        return {"Authorization": f"Bearer {self.agent.token}"} if self.agent.token else {}

    def thresholds(self) -> Thresholds:
        if self.use_cluster_agent_proxy:
            return Thresholds(self.target_value, self.activation_target_value)
        return Thresholds(self.target_value, self.activation_query_value)


class _Series(msgspec.Struct):
    pointlist: list[tuple[float, float | None]] | None = None


class _Answer(msgspec.Struct):
    status: str
    series: list[_Series] | None = None


class _Metric(msgspec.Struct):
    value: str | float


class _Metrics(msgspec.Struct):
    items: Annotated[list[_Metric], msgspec.Meta(min_length=1)]


class Datadog(HttpQuery[DatadogSettings]):
    settings_type = DatadogSettings
    scaler_name = "datadogScaler"

    @property
    def metric(self) -> str:
        if self.settings.use_cluster_agent_proxy:
            return self.settings.agent.metric
        return f"datadog-{self.settings.query.partition('{')[0]}"

    @property
    def min_interval_s(self) -> float:
        """The API's limit is for the whole organization. The Agent answers from memory."""
        return 1.0 if self.settings.use_cluster_agent_proxy else 15.0

    @property
    def stale_s(self) -> float:
        if self.settings.use_cluster_agent_proxy:
            return _AGENT_STALE_S
        return self.settings.age + self.settings.time_window_offset

    @property
    def deadline_s(self) -> float:
        return super().deadline_s + (self.settings.timeout or 0)

    def pause_s(self, reply: Reply) -> float:
        used_up = reply.status == 429 or number_in(reply, "X-RateLimit-Remaining") == 0
        return (number_in(reply, "X-RateLimit-Reset") or 0) if used_up else 0

    async def query(self) -> float:
        settings = self.settings
        try:
            return await (self._ask_agent if settings.use_cluster_agent_proxy else self._ask_api)()
        except StatusError as error:
            if error.status == 422:
                return self._unavailable()
            if error.status == 400 and not settings.use_cluster_agent_proxy:
                raise TriggerError(f"{error}; check the query", key="query") from None
            raise

    async def _ask_agent(self) -> float:
        settings = self.settings
        metrics = await self.fetch(_Metrics, settings.agent.url, timeout_s=settings.timeout)
        try:
            return parse_quantity(metrics.items[0].value)
        except ValueError:
            raise TriggerError("the Cluster Agent's value is not a quantity") from None

    async def _ask_api(self) -> float:
        settings = self.settings
        end = int(time.time()) - settings.time_window_offset
        params = {"from": str(end - settings.age), "to": str(end), "query": settings.query}
        answer = await self.fetch(
            _Answer, settings.api_url, params=params, timeout_s=settings.timeout
        )
        if answer.status == "error":
            raise TriggerError("Datadog says that it failed; check it", key="query")
        if not answer.series:
            return self._unavailable()
        if len(answer.series) > 1 and not settings.query_aggregator:
            raise TriggerError("the query gives several series; set this", key="queryAggregator")
        values = [self._latest(series) for series in answer.series]
        return aggregate(values, settings.query_aggregator or "max")

    def _latest(self, series: _Series) -> float:
        values = [value for _, value in series.pointlist or ()]
        while values and values[-1] is None:
            values.pop()
        if not values:
            return self._unavailable()
        if (skipped := self.settings.last_available_point_offset) >= len(values):
            raise TriggerError(
                "a series has too few points for lastAvailablePointOffset; raise age"
            )
        value = values[-1 - skipped]
        return self._unavailable() if value is None else value

    def _unavailable(self) -> float:
        if (value := self.settings.metric_unavailable_value) is None:
            raise TriggerError("the query gave no data, and metricUnavailableValue is not set")
        return value
