"""Reads the rates at which a Solace broker sends direct messages to a group of clients."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Annotated, NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import msgspec

from jobtide.net import NetError, Reply
from jobtide.scalers.common.documents import xml_tree
from jobtide.scalers.common.paths import url_below
from jobtide.scalers.common.tls import Tls
from jobtide.scalers.solace.semp import SempSettings, SempTrigger
from jobtide.triggers import A, E, Key, Problem, Reading
from jobtide.triggers.settings import Thresholds

_MOST_PAGES = 100
_WORK_UNIT_BYTES = 2048
_NO_EFFECT = Key("Has no effect: the trigger is always active.")


class _Rate(NamedTuple):
    element: str
    queued_element: str
    """Of a client's queue of direct messages."""
    queued_unit: int


_RATES = {
    "aggregatedClientTxByteRateTarget": _Rate(
        "current-egress-byte-rate-per-second", "length-work", _WORK_UNIT_BYTES
    ),
    "aggregatedClientAverageTxByteRateTarget": _Rate(
        "average-egress-byte-rate-per-minute", "length-work", _WORK_UNIT_BYTES
    ),
    "aggregatedClientTxMsgRateTarget": _Rate("current-egress-rate-per-second", "length-msgs", 1),
    "aggregatedClientAverageTxMsgRateTarget": _Rate(
        "average-egress-rate-per-minute", "length-msgs", 1
    ),
}


class _Tls(Tls, frozen=True, kw_only=True):
    unsafe_ssl: Annotated[bool, Key("Do not check the certificate.", name="unsafeSSL")] = False


class DirectSettings(SempSettings, frozen=True, kw_only=True):
    is_level = True

    client_name_pattern: Annotated[str, Key("Text that the name of each client contains.")]
    queued_messages_factor: Annotated[
        int,
        msgspec.Meta(ge=1, le=100),
        Key("What is queued for a client is added to its rate, this many times."),
    ] = 3
    aggregated_client_tx_byte_rate_target: Annotated[float, Key("Bytes a second for one Job.")] = 0
    aggregated_client_average_tx_byte_rate_target: Annotated[
        float, Key("The same, on average over a minute.")
    ] = 0
    aggregated_client_tx_msg_rate_target: Annotated[
        float, Key("Messages a second for one Job.")
    ] = 0
    aggregated_client_average_tx_msg_rate_target: Annotated[
        float, Key("The same, on average over a minute.")
    ] = 0
    activation_aggregated_client_tx_byte_rate_target: Annotated[float, _NO_EFFECT] = 0
    activation_aggregated_client_average_tx_byte_rate_target: Annotated[float, _NO_EFFECT] = 0
    activation_aggregated_client_tx_msg_rate_target: Annotated[float, _NO_EFFECT] = 0
    activation_aggregated_client_average_tx_msg_rate_target: Annotated[float, _NO_EFFECT] = 0
    username: Annotated[str, Key("A management user who may show clients.", A, E)]
    password: Annotated[str, Key("Its password.", A, E, secret=True)]
    tls: _Tls

    def all_targets(self) -> Mapping[str, float]:
        targets = (
            self.aggregated_client_tx_byte_rate_target,
            self.aggregated_client_average_tx_byte_rate_target,
            self.aggregated_client_tx_msg_rate_target,
            self.aggregated_client_average_tx_msg_rate_target,
        )
        return dict(zip(_RATES, targets, strict=True))

    def thresholds(self) -> Thresholds:
        """Always active, since with no client nothing is sent and so nothing could start one."""
        return Thresholds(self.targets().get(self.first_target, 1), activation=-1)

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if "*" in self.client_name_pattern:
            yield Problem("clientNamePattern", "remove the *; any part of a name matches")


class SolaceDirect(SempTrigger[DirectSettings]):
    settings_type = DirectSettings
    scaler_name = "SolaceDMScaler"

    @property
    def metric(self) -> str:
        return f"solace-dm-{self.settings.client_name_pattern}-{self.settings.first_target}"

    async def read_from(self, broker: str) -> Reading:
        settings = self.settings
        rates = {key: _RATES[key] for key in settings.targets()}
        sent = {key: f"stats/{rate.element}" for key, rate in rates.items()}
        queued = {
            key: f"client-queue[queue-priority='D-1']/{rate.queued_element}"
            for key, rate in rates.items()
        }
        values = await self._totals(broker, "<stats/>", sent)
        for key, length in (
            await self._totals(broker, "<stats></stats><queues></queues>", queued)
        ).items():
            values[key] += length * rates[key].queued_unit * settings.queued_messages_factor
        return settings.reading(settings.combined(values)[0])

    async def _totals(self, broker: str, details: str, paths: Mapping[str, str]) -> dict[str, int]:
        """For each key, the sum over all clients of the numbers at its path."""
        name = escape(self.settings.client_name_pattern)
        command = (
            f"<rpc><show><client><name>*{name}*</name>{details}</client></show></rpc>".encode()
        )
        # By name, because a page may begin with the last client of the one before.
        clients: dict[str, dict[str, int]] = {}
        for _ in range(_MOST_PAGES):
            headers = {"Content-Type": "application/xml"}
            reply = await self.request(
                url_below(broker, "SEMP"), method="POST", headers=headers, body=command
            )
            found, command = await self.context.parse(
                _page, reply, self.settings.message_vpn, paths
            )
            clients |= found
            if not command:
                return {key: sum(each[key] for each in clients.values()) for key in paths}
        raise NetError(f"{reply.endpoint}: the clients fill over {_MOST_PAGES} pages")


def _page(
    reply: Reply, vpn: str, paths: Mapping[str, str]
) -> tuple[dict[str, dict[str, int]], bytes]:
    """The numbers of the VPN's clients, and the command that asks for the next page."""
    try:
        root = xml_tree(reply.body)
        clients = {
            client.findtext("name", ""): {
                key: sum(int(each.text or "") for each in client.iterfind(path))
                for key, path in paths.items()
            }
            for client in root.iterfind("rpc/show/client/*/client")
            if client.findtext("message-vpn") == vpn
        }
    except (ElementTree.ParseError, ValueError):
        raise NetError(f"{reply.endpoint}: the reply is not the XML expected") from None
    # A command that fails still gets the status 200.
    if root.find("execute-result[@code='ok']") is None:
        raise NetError(f"{reply.endpoint}: refused to show clients; check the user's access level")
    if (more := root.find("more-cookie/rpc")) is None:
        return clients, b""
    if [each.tag for each in more] != ["show"]:
        raise NetError(f"{reply.endpoint}: the command for the next page does more than show")
    return clients, ElementTree.tostring(more).strip()
