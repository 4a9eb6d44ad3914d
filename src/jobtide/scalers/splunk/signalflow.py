"""What a SignalFlow program publishes in Splunk Observability Cloud."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec.structs import replace

from jobtide.net import Address, Reply
from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.series import aggregate
from jobtide.triggers import A, Activation, Key, Problem, Target, TriggerError
from jobtide.triggers.urls import address_of


class SignalFlowSettings(HttpSettings, frozen=True, kw_only=True):
    api: ClassVar[str] = "https://stream.{realm}.signalfx.com"

    access_token: Annotated[str, Key("An access token with the scope API.", A, secret=True)]
    realm: Annotated[str, Key("The organization's realm, such as us1.", A)]
    query: Annotated[str, Key("A SignalFlow program that calls publish().")]
    duration: Annotated[
        int, msgspec.Meta(ge=1, le=240), Key("How many seconds each read listens to it.")
    ]
    query_aggregator: Annotated[
        Literal["min", "max", "avg"], Key("Makes one number of all points in that time.")
    ]
    target_value: Annotated[
        Target, Key("How much of the value one Job takes.", aliases=("queryValue",))
    ]
    activation_target_value: Annotated[
        Activation,
        Key("No Job starts until the value is above this.", aliases=("activationQueryValue",)),
    ] = 0

    def problems(self) -> Iterator[Problem]:
        if not re.fullmatch("[A-Za-z0-9-]+", self.realm):
            yield Problem("realm", "use a realm's name, such as us1")

    @property
    def url(self) -> str:
        return self.api.format(realm=self.realm) + "/v2/signalflow/execute"

    def host_and_port(self) -> Address | None:
        return address_of(self.url)

    def headers(self) -> dict[str, str]:
        return {"X-SF-Token": self.access_token}


class _Point(msgspec.Struct):
    value: float | None = None


class _Data(msgspec.Struct):
    data: list[_Point]


class _Control(msgspec.Struct):
    event: str


class _Remark(msgspec.Struct, rename="camel"):
    message_code: str = ""


class _Info(msgspec.Struct):
    message: _Remark


def _events(reply: Reply) -> Iterator[tuple[bytes, Reply]]:
    """The type and data of each server-sent event, but not of one that was cut off."""
    kind, data = b"", list[bytes]()
    for line in reply.body.splitlines():
        name, _, value = line.partition(b":")
        if name == b"event":
            kind = value.strip()
        elif name == b"data":
            data.append(value)
        elif not line:
            yield kind, replace(reply, body=b"\n".join(data))
            kind, data = b"", []


def _values(reply: Reply) -> list[float]:
    values: list[float] = []
    for kind, event in _events(reply):
        match kind:
            case b"data":
                values += (each.value for each in event.json(_Data).data if each.value is not None)
            case b"error":
                raise TriggerError("SignalFlow could not run it; check it", key="query")
            case b"control-message" if "ABORT" in event.json(_Control).event:
                raise TriggerError("SignalFlow aborted the computation")
            case b"message" if event.json(_Info).message.message_code == "FIND_LIMITED_RESULT_SET":
                raise TriggerError("matches more series than are read; add a filter", key="query")
    return values


class SplunkObservability(HttpQuery[SignalFlowSettings]):
    settings_type = SignalFlowSettings
    scaler_name = "splunkObservabilityScaler"
    metric_format = "signalfx"
    advice: ClassVar = {400: Problem("query", "check the SignalFlow")}
    deadline_timeouts = 4
    min_interval_s = 15.0
    # SignalFlow holds points back until late ones have had time to arrive.
    stale_s = 60.0

    @property
    def deadline_s(self) -> float:
        return super().deadline_s + self.settings.duration

    async def query(self) -> float:
        """The computation ends when its connection does."""
        settings = self.settings
        reply = await self.request(
            settings.url,
            method="POST",
            # Packing would hold events back.
            headers={"Content-Type": "text/plain; charset=utf-8", "Accept-Encoding": "identity"},
            body=settings.query.encode(),
            listen_s=settings.duration,
            timeout_s=self.deadline_s,
        )
        return aggregate(await self.context.parse(_values, reply), settings.query_aggregator)
