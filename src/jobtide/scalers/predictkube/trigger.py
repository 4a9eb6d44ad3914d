"""The value of a PromQL query, or PredictKube's forecast of it if that is higher."""

from __future__ import annotations

import asyncio
import math
import re
import time
from collections.abc import Iterator, Set
from typing import Annotated, ClassVar

from jobtide.api.durations import parse_duration
from jobtide.net import Address
from jobtide.net.errors import cause_of
from jobtide.scalers.common import promql
from jobtide.scalers.common.http import AuthModesSettings, AuthModesTrigger
from jobtide.scalers.common.http_auth import HttpAuth
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.paths import url_below
from jobtide.scalers.common.tls import Tls
from jobtide.triggers import A, Activation, HttpUrl, Key, Problem, Reading, Target, TriggerError
from jobtide.triggers.settings import Duration

_HOURS = {"d": 24, "w": 168}
_DEFAULT_STEP_S = 300


def _seconds(text: str) -> float:
    """A duration that may also have days and weeks. Raises ValueError."""
    parts = re.sub(r"([0-9.]+)([dw])", lambda m: f"{float(m[1]) * _HOURS[m[2]]:f}h", text[:100])
    return parse_duration(parts)


class Logins(HttpAuth, frozen=True, kw_only=True):
    """Prometheus's, except that apiKey is for PredictKube."""

    api_key: Annotated[str, Key("The key for PredictKube.", A, secret=True)]

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if "apiKey" in self.modes:
            yield Problem("authModes", "remove apiKey, since that key is only for PredictKube")
        if not re.fullmatch(r"[\w-]+\.[\w-]+\.[\w-]*", self.api_key, re.ASCII):
            yield Problem("apiKey", "is not a JWT; use the key that PredictKube has sent")

    def warnings(self) -> Iterator[Problem]:
        return super().warnings() if self.bearer_token or self.username else iter(())

    def unused(self, given: Set[str]) -> Iterator[str]:
        return (key for key in super().unused(given) if key != "apiKey")


class PredictKubeSettings(AuthModesSettings, frozen=True, kw_only=True):
    engine: ClassVar[Address] = Address("api.predictkube.com", 443)

    prometheus_address: Annotated[HttpUrl, Key("Prometheus's URL.")]
    query: Annotated[str, Key("PromQL that gives one series. Its history goes to PredictKube.")]
    history_time_window: Annotated[str, Key("How much history to send, such as 7d.")]
    query_step: Annotated[str, Key("The time between its points, such as 2m.")]
    predict_horizon: Annotated[str, Key("How far ahead to look, such as 2h.")]
    threshold: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_threshold: Annotated[
        Activation, Key("No Job starts until the present value, not the forecast, is above this.")
    ] = 0
    timeout: Annotated[
        Duration | None, Key("For Prometheus. By default, five times the policy's timeoutSeconds.")
    ] = None
    auth: Logins

    def problems(self) -> Iterator[Problem]:
        for key, text in (
            ("historyTimeWindow", self.history_time_window),
            ("queryStep", self.query_step),
            ("predictHorizon", self.predict_horizon),
        ):
            try:
                _seconds(text)
            except ValueError:
                yield Problem(key, "use a duration such as 2m, 1h30m or 7d")

    def hosts(self) -> list[str]:
        return [*super().hosts(), self.engine.host]


class PredictKube(HttpQuery[PredictKubeSettings], AuthModesTrigger[PredictKubeSettings]):
    settings_type = PredictKubeSettings
    libraries = ("grpclib", "google.protobuf")
    extra = "predictkube"
    scaler_name = "PredictKubeScaler"
    metric_format = "predictkube-predictkube_metric"
    advice: ClassVar = dict.fromkeys(
        (400, 422), Problem("query", "check the PromQL, and that it has at most 11,000 steps")
    )
    deadline_timeouts = 10
    # Each read loads the whole history and sends it on.
    min_interval_s = 30.0
    stale_s = 30.0

    async def query(self) -> Reading:
        settings = self.settings
        step_s = _seconds(settings.query_step) or _DEFAULT_STEP_S
        now = round(time.time(), 3)
        params = {
            "query": settings.query,
            "start": f"{now - _seconds(settings.history_time_window):.3f}",
            "end": f"{now:.3f}",
            "step": f"{step_s:.3f}",
        }
        url = url_below(settings.prometheus_address, "api", "v1", "query_range")
        reply = await self.request(url, params=params, timeout_s=self.deadline_s / 2)
        points = await self.context.parse(promql.history, reply)
        # The last step may end before now, and a query frontend may move it back by another.
        if (age_s := max(now - points[-1][0], 0)) >= 2 * step_s:
            raise TriggerError("the series has ended; to count that as 0, add or vector(0)")
        # As for the prometheus trigger, NaN and Inf count as 0.
        present = points[-1][1] if math.isfinite(points[-1][1]) else 0
        forecast = await self._forecast(points, int(_seconds(settings.predict_horizon) / step_s))
        active = present > settings.activation_threshold
        return settings.reading(max(present, forecast), active=active, stale_s=age_s)

    async def _forecast(self, points: list[tuple[float, float]], steps: int) -> int:
        from jobtide.scalers.common import grpc
        from jobtide.scalers.predictkube import messages

        engine, name = self.settings.engine, f"s{self.context.spec.index}-{self.metric}"
        request = await self.context.parse(messages.request, points, steps, name)
        login = {"x-auth-api-key": self.settings.auth.api_key}
        # The trigger's own CA and certificate are for Prometheus.
        channel = await grpc.shared_channel(self.context, engine, Tls())
        try:
            async with asyncio.timeout(self.deadline_s / 2):
                reply = await channel.call(messages.METHOD, request, messages.Forecast, **login)
        except TriggerError as error:
            raise TriggerError(f"{engine}: {error}", setup=error.setup) from None
        except OSError as error:
            raise TriggerError(f"{engine}: {cause_of(error)}") from None
        return int(reply.result_metric)
