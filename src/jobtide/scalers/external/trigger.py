"""Asks a gRPC scaler that was written for KEDA."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, Iterator, Set
from typing import Annotated, Any

from jobtide.net import Address
from jobtide.scalers.common.dsn import parse_grpc_target, problems_in
from jobtide.scalers.common.tls import Tls
from jobtide.scalers.common.wakeups import ListeningTrigger, Wakeups
from jobtide.triggers import A, Key, Problem, Reading, Settings, TriggerError


class ExternalSettings(Settings, frozen=True, kw_only=True):
    takes_any_key = True

    scaler_address: Annotated[str, Key("The scaler, as host:port. It is sent all metadata.")]
    enable_tls: Annotated[
        bool, Key("Use TLS. Either certificate implies it.", name="enableTLS")
    ] = False
    unsafe_ssl: Annotated[bool, Key("Do not check the scaler's certificate.")] = False
    ca_cert: Annotated[str, Key("A CA certificate to trust, as PEM.", A)] = ""
    tls_client_cert: Annotated[str, Key("A client certificate, as PEM.", A)] = ""
    tls_client_key: Annotated[str, Key("Its key, as PEM.", A, secret=True)] = ""

    def host_and_port(self) -> Address:
        return parse_grpc_target(self.scaler_address)

    def tls(self) -> Tls | None:
        if not (self.enable_tls or self.ca_cert or self.tls_client_cert):
            return None
        cert, key = self.tls_client_cert, self.tls_client_key
        return Tls(unsafe_ssl=self.unsafe_ssl, ca=self.ca_cert, cert=cert, key=key)

    def problems(self) -> Iterator[Problem]:
        return problems_in("scalerAddress", self.host_and_port)

    def unused(self, given: Set[str]) -> Iterator[str]:
        if not given.isdisjoint(("caCert", "tlsClientCert")):
            yield "enableTLS"
        elif not self.enable_tls:
            yield from ("unsafeSsl", "tlsClientKey")


class External(ListeningTrigger[ExternalSettings]):
    settings_type = ExternalSettings
    libraries = ("grpclib", "google.protobuf")
    extra = "external"
    scaler_name = "externalScaler"
    min_interval_s = 1.0
    # Three calls, for each of which the scaler may ask a server of its own.
    deadline_timeouts = 3
    _named = ""

    @property
    def metric(self) -> str:
        """The scaler's own name for it, if that is fit for a label and a path."""
        return (
            self._named if re.fullmatch(r"[\w./:-]{1,200}", self._named, re.A) else super().metric
        )

    async def start(self) -> None:
        from jobtide.scalers.common import grpc
        from jobtide.scalers.external import messages as external

        context, settings = self.context, self.settings
        self._service, self._messages = external.SERVICE, external.messages
        self._owner = self._messages.Owner(
            name=context.owner.name, namespace=context.owner.namespace
        )
        for key, text in context.spec.metadata.items():
            if not key.endswith("FromEnv"):
                self._owner.metadata.add(key=key, value=text)
            elif value := await context.credentials.env(text):
                self._owner.metadata.add(key=key, value=value)
        self._channel = await grpc.shared_channel(context, settings.host_and_port(), settings.tls())

    async def poll(self) -> Reading:
        messages = self._messages
        specs = (await self._call("GetMetricSpec", self._owner, messages.Metrics)).metrics
        if not specs:
            raise TriggerError("GetMetricSpec names no metric; check the trigger's metadata")
        self._named = specs[0].name
        # Of several metrics, KEDA counts the first against the mean of all targets.
        question = messages.Question(owner=self._owner, metric=specs[0].name)
        values = (await self._call("GetMetrics", question, messages.Metrics)).metrics
        activity = await self._call("IsActive", self._owner, messages.Activity)
        return Reading(count=_sum(values), target=_sum(specs) / len(specs), active=activity.active)

    async def _call(self, method: str, request: Any, reply_type: Any) -> Any:
        return await self._channel.call(f"{self._service}/{method}", request, reply_type)


class ExternalPush(External):
    scaler_name = "externalPushScaler"

    async def start(self) -> None:
        from jobtide.scalers.common.grpc import explain, shared_channel

        await super().start()
        if self.context.signal:
            # Servers limit a connection's streams, and these would leave none for reads.
            self._streams = await shared_channel(
                self.context, self.settings.host_and_port(), self.settings.tls(), use="streams"
            )
            self.wakeups = Wakeups(self.context, "StreamIsActive", self._listen, explain)

    async def _listen(self) -> AsyncGenerator[bool]:
        method = f"{self._service}/StreamIsActive"
        async with self._streams.ask(method, self._owner, self._messages.Activity) as stream:
            # Scalers acknowledge nothing, and many never send a message.
            yield False
            async for _ in stream:
                yield True


def _sum(metrics: Any) -> float:
    return float(sum(metric.exact if metric.exact > 0 else metric.whole for metric in metrics))
