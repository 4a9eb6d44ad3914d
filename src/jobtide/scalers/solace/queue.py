"""Reads a Solace queue's length, size and rate of arrivals."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated

import msgspec

from jobtide.scalers.common.holders import Holders
from jobtide.scalers.solace.semp import SempSettings, SempTrigger
from jobtide.triggers import A, Activation, E, Key, M, Reading
from jobtide.triggers.settings import EvidenceKind, Thresholds

_COUNT, _SIZE, _RATE = "messageCountTarget", "messageSpoolUsageTarget", "messageReceiveRateTarget"
_METRICS = {_COUNT: "msgcount", _SIZE: "msgspoolusage", _RATE: "msgrcvrate"}
_FIELDS = "msgs,msgSpoolUsage,averageRxMsgRate,txUnackedMsgCount,egressEnabled"
_MIB = 2**20
_MOST_PAGES = 20


class QueueSettings(SempSettings, frozen=True, kw_only=True):
    queue_name: Annotated[str, Key("The queue, which must exist.")]
    message_count_target: Annotated[float, Key("Messages for one Job.")] = 0
    message_spool_usage_target: Annotated[float, Key("MiB of messages for one Job.")] = 0
    message_receive_rate_target: Annotated[
        float, Key("Arrivals a second for one Job, on average over a minute.")
    ] = 0
    activation_message_count_target: Annotated[
        Activation, Key("Jobs start once the count, the size or the rate is above its activation.")
    ] = 0
    activation_message_spool_usage_target: Annotated[float, Key("That of the size, in MiB.")] = 0
    activation_message_receive_rate_target: Annotated[float, Key("That of the rate.")] = 0
    username: Annotated[str, Key("A management user who may read the VPN.", A, M, E)]
    password: Annotated[str, Key("Its password.", A, M, E, secret=True)]

    def all_targets(self) -> Mapping[str, float]:
        return {
            _COUNT: self.message_count_target,
            _SIZE: self.message_spool_usage_target * _MIB,
            _RATE: self.message_receive_rate_target,
        }

    def activations(self) -> Mapping[str, float]:
        return {
            _COUNT: self.activation_message_count_target,
            _SIZE: self.activation_message_spool_usage_target * _MIB,
            _RATE: self.activation_message_receive_rate_target,
        }

    def thresholds(self) -> Thresholds:
        key = self.first_target
        return Thresholds(self.targets().get(key, 1), self.activations().get(key, 0))

    def evidence_kind(self) -> EvidenceKind:
        return "split" if list(self.targets()) == [_COUNT] else "count"


class _Data(msgspec.Struct, rename="camel"):
    msg_spool_usage: int
    average_rx_msg_rate: int
    tx_unacked_msg_count: int
    egress_enabled: bool


class _Messages(msgspec.Struct):
    count: int


class _Collections(msgspec.Struct):
    msgs: _Messages


class _Queue(msgspec.Struct):
    data: _Data
    collections: _Collections


class _Flow(msgspec.Struct, rename="camel"):
    client_name: str
    """By default it starts with the name of the client's host."""
    unacked_msg_count: int


class _Paging(msgspec.Struct, rename="camel"):
    cursor_query: str


class _Meta(msgspec.Struct):
    paging: _Paging | None = None


class _Flows(msgspec.Struct):
    data: list[_Flow]
    meta: _Meta


class SolaceQueue(SempTrigger[QueueSettings]):
    settings_type = QueueSettings
    scaler_name = "SolaceScaler"

    @property
    def metric(self) -> str:
        return f"solace-{self.settings.queue_name}-{_METRICS[self.settings.first_target]}"

    async def start(self) -> None:
        await super().start()
        self._holders = Holders(self.context)

    async def read_from(self, broker: str) -> Reading:
        settings = self.settings
        queue = await self.monitor(_Queue, broker, "queues", settings.queue_name, select=_FIELDS)
        data, messages = queue.data, queue.collections.msgs.count
        values = {_COUNT: messages, _SIZE: data.msg_spool_usage, _RATE: data.average_rx_msg_rate}
        count, key = settings.combined(values)
        held = min(data.tx_unacked_msg_count, messages)
        waiting = messages - held if data.egress_enabled else 0
        apart = settings.evidence_kind() == "split"
        return settings.reading(
            count,
            active=any(values[key] > least for key, least in settings.activations().items()),
            level=key == _RATE,
            waiting=waiting if apart else None,
            held=held if apart else None,
            holders=await self._holders.of(held, lambda: self._clients(broker)),
        )

    async def _clients(self, broker: str) -> list[str]:
        path, names = ("queues", self.settings.queue_name, "txFlows"), []
        params = {"select": "clientName,unackedMsgCount", "count": "100"}
        for _ in range(_MOST_PAGES):
            page = await self.monitor(_Flows, broker, *path, **params)
            names += [flow.client_name for flow in page.data if flow.unacked_msg_count]
            if not page.meta.paging:
                break
            params["cursor"] = page.meta.paging.cursor_query
        return names
