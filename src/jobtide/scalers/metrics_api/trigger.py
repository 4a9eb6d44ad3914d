"""Fetches the number, from one URL or from each pod behind a Service."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Iterator, Set
from statistics import mean
from typing import Annotated, Literal

from yarl import URL

from jobtide.api.cluster import Endpoint
from jobtide.auth.credentials import AuthError
from jobtide.scalers.common.concurrency import gather
from jobtide.scalers.common.formats import Format, extractor, finite
from jobtide.scalers.common.http import AuthModesSettings, AuthModesTrigger
from jobtide.triggers import Activation, HttpUrl, Key, Problem, Reading, Target, TriggerError
from jobtide.triggers.errors import detached
from jobtide.triggers.urls import host_of, names_service

_AGGREGATES: dict[str, Callable[[list[float]], float]]
_AGGREGATES = {"average": mean, "sum": lambda values: finite(sum(values)), "max": max, "min": min}
_PODS_AT_ONCE = 16


class MetricsApiSettings(AuthModesSettings, frozen=True, kw_only=True):
    url: Annotated[HttpUrl, Key("The URL to GET.")]
    value_location: Annotated[
        str, Key("A GJSON path (json), a dotted path (yaml, xml) or a selector (prometheus).")
    ]
    target_value: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_target_value: Activation = 0
    format: Annotated[Format, Key("The reply's format.")] = "json"
    aggregate_from_kube_service_endpoints: Annotated[
        bool, Key("Ask each ready pod of the Service SERVICE.NAMESPACE that the URL names.")
    ] = False
    aggregation_type: Annotated[
        Literal["average", "sum", "max", "min"], Key("Combines the pods that answer.")
    ] = "average"

    def problems(self) -> Iterator[Problem]:
        if self.aggregate_from_kube_service_endpoints and "." not in host_of(self.url):
            yield Problem("url", "to ask each pod, write the host as SERVICE.NAMESPACE")
        try:
            extractor(self.format, self.value_location)
        except ValueError as error:
            yield Problem("valueLocation", str(error))

    def unused(self, given: Set[str]) -> Iterator[str]:
        if not self.aggregate_from_kube_service_endpoints:
            yield "aggregationType"

    def hosts_advice(self) -> str:
        host = host_of(self.url)
        if self.aggregate_from_kube_service_endpoints and host and not names_service(host.lower()):
            return (
                "That covers a Service's pods only if the host is written as SERVICE.NAMESPACE.svc"
            )
        return ""


class MetricsApi(AuthModesTrigger[MetricsApiSettings]):
    settings_type = MetricsApiSettings
    scaler_name = "metricsAPIScaler"
    metric_format = "metric-api-{value_location}"

    async def start(self) -> None:
        await super().start()
        self._extract = extractor(self.settings.format, self.settings.value_location)

    async def read(self) -> Reading:
        settings = self.settings
        if settings.aggregate_from_kube_service_endpoints:
            values = await self._value_of_each_pod()
            if not all(map(math.isfinite, values)):
                raise TriggerError("a pod's count is not a finite number")
            value = _AGGREGATES[settings.aggregation_type](values)
        else:
            value = await self._value(settings.url)
        return settings.reading(value)

    async def _value(self, url: str) -> float:
        # The reply counts against the namespace's budget while it is held, also in a pod's task.
        with self.context.http.budget.account():
            reply = await self.request(url)
            return await self.context.parse(self._extract, reply.body)

    async def _value_of_each_pod(self) -> list[float]:
        url, turns = URL(self.settings.url), asyncio.Semaphore(_PODS_AT_ONCE)
        service, namespace = host_of(self.settings.url).split(".")[:2]
        if not (pods := await self.context.cluster.endpoints(namespace, service)):
            raise TriggerError("the Service has no ready pod")

        async def ask(pod: Endpoint) -> float | Exception:
            # A Service's port need not be the one that its pods listen on.
            port = pod.ports[0] if len(pod.ports) == 1 else url.port
            async with turns:
                for address in pod.addresses:
                    try:
                        return await self._value(str(url.with_host(address).with_port(port)))
                    except Exception as error:
                        failure = detached(error)
            return failure

        answers = await gather(map(ask, pods))
        values = [answer for answer in answers if not isinstance(answer, Exception)]
        if not values and isinstance(answers[0], Exception):
            raise answers[0]
        return values

    async def allow(self, url: str) -> None:
        """A Service's name stands for its pods. Any other only looks as if it named the Service."""
        try:
            await super().allow(url)
        except AuthError as refusal:
            if url == self.settings.url:
                raise
            if not names_service(host_of(self.settings.url)):
                fix = "to allow the pods by name, write the url's host as SERVICE.NAMESPACE.svc"
                raise AuthError(f"{fix}: {refusal}") from None
            await super().allow(self.settings.url)
