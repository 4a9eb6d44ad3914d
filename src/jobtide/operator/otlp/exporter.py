"""Send the metrics at an interval, as the standard `OTEL_` variables say."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable

from opentelemetry.sdk.metrics.export import (
    Metric,
    MetricExporter,
    MetricExportResult,
    MetricsData,
    ResourceMetrics,
    ScopeMetrics,
)
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from jobtide.manifests.problems import InputError
from jobtide.operator.otlp.instruments import SCOPE
from jobtide.operator.otlp.points import Collector
from jobtide.operator.process import Operator
from jobtide.runtime.failures import FailureLog

# The library gives no cause, and its own log can quote a header.
_NOT_TAKEN = "the collector did not take them; check OTEL_EXPORTER_OTLP_ENDPOINT and its log"


class Exporter:
    """Raises InputError for a variable that cannot be used."""

    def __init__(self, operator: Operator) -> None:
        self._interval_s = _seconds("OTEL_METRIC_EXPORT_INTERVAL", default_s=60)
        self._exporter = _exporter()
        preference = os.getenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "")
        self._collector = Collector(operator, delta=preference.lower() in ("delta", "lowmemory"))
        self._resource = Resource.create()
        if str(self._resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            self._resource = self._resource.merge(Resource({SERVICE_NAME: "jobtide"}))
        self._failures = FailureLog("cannot export metrics", "exporter")

    async def run(self) -> None:
        try:
            while os.getenv("OTEL_SDK_DISABLED", "").lower() != "true":
                await asyncio.sleep(self._interval_s)
                await self._push()
        finally:
            self._exporter.shutdown()

    async def _push(self) -> None:
        problem = ""
        # After a failure the rest is still collected, so that each counter keeps its place.
        async for batch in self._collector.batches():
            problem = problem or await self._export(batch)
        if problem:
            self._failures.failed("otlp", problem)
        else:
            self._failures.worked("otlp")

    async def _export(self, metrics: list[Metric]) -> str:
        """What went wrong, or nothing."""
        scope = ScopeMetrics(InstrumentationScope(SCOPE), metrics, "")
        data = MetricsData([ResourceMetrics(self._resource, [scope], "")])
        try:
            result = await asyncio.to_thread(self._exporter.export, data)
        except Exception as error:  # Scaling must outlive any fault in the export.
            return f"it failed with {type(error).__name__}"
        return "" if result is MetricExportResult.SUCCESS else _NOT_TAKEN


def _given(*variables: str) -> tuple[str, str]:
    """The first that is set, and its value."""
    return next(((name, value) for name in variables if (value := os.getenv(name))), ("", ""))


def _seconds(*variables: str, default_s: float) -> float:
    variable, given = _given(*variables)
    if given and not (given.isdecimal() and float(given)):
        raise InputError(f"{variable}: got {given!r}; use milliseconds, such as 10000")
    return float(given) / 1000 if given else default_s


def _exporter() -> MetricExporter:
    variable, protocol = _given(*_variables("PROTOCOL"))
    # The library would read this one as seconds, against the specification.
    timeout_s = _seconds(*_variables("TIMEOUT"), default_s=10)
    build: Callable[..., MetricExporter]
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as over_grpc

        build = over_grpc.OTLPMetricExporter
    elif protocol in ("", "http", "http/protobuf"):
        from opentelemetry.exporter.otlp.proto.http import metric_exporter as over_http

        build = over_http.OTLPMetricExporter
    else:
        raise InputError(f"{variable}: got {protocol!r}; use http/protobuf or grpc")
    try:
        return build(timeout=timeout_s)
    except Exception as error:  # Its message may quote a variable, and so a password.
        raise InputError(
            f"an OTEL_EXPORTER_OTLP_ variable is not valid ({type(error).__name__});"
            " check the endpoint, the compression and the certificates' paths"
        ) from None


def _variables(setting: str) -> tuple[str, str]:
    return f"OTEL_EXPORTER_OTLP_METRICS_{setting}", f"OTEL_EXPORTER_OTLP_{setting}"
