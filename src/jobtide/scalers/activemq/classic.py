"""Counts the messages in a queue of ActiveMQ Classic."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from jobtide.scalers.activemq.jolokia import JolokiaSettings, JolokiaTrigger
from jobtide.scalers.common.holders import Holders
from jobtide.triggers import A, Activation, E, Key, M, Target, TriggerError

_TEMPLATE = (
    "http://{{.ManagementEndpoint}}/api/jolokia/read/org.apache.activemq:type=Broker,"
    "brokerName={{.BrokerName}},destinationType=Queue,destinationName={{.DestinationName}}"
    "/QueueSize"
)
# What the broker does to a name before it makes it part of an MBean's.
_IN_MBEAN = str.maketrans(dict.fromkeys(":,'\"", "_") | {"?": "&qe;", "=": "&amp;", "*": "&ast;"})


class ActiveMqSettings(JolokiaSettings, frozen=True, kw_only=True):
    template_key = "restAPITemplate"
    placeholder = r"\{\{\s*\.(\w+)\s*\}\}"
    size = "QueueSize"
    queue_property = "destinationName"

    destination_name: Annotated[str, Key("The queue, which must exist.")] = ""
    template: Annotated[
        str, Key("The URL that reads the count. It may use HTTPS.", name="restAPITemplate")
    ] = _TEMPLATE
    target_queue_size: Annotated[Target, Key("Messages for one Job.")] = 10
    activation_target_queue_size: Activation = 0
    username: Annotated[str, Key("A user of the web console.", A, E, M)]
    password: Annotated[str, Key("Its password.", A, E, M, secret=True)]

    def names(self) -> Mapping[str, str]:
        names = {"brokerName": self.broker_name, "destinationName": self.destination_name}
        return {key: name.translate(_IN_MBEAN) for key, name in names.items()}


class _Consumer(msgspec.Struct, rename="pascal"):
    client_id: str | None
    """A JMS client's default holds the name of its host."""
    message_count_awaiting_acknowledge: int


class ActiveMq(JolokiaTrigger[ActiveMqSettings]):
    settings_type = ActiveMqSettings
    scaler_name = "activeMQScaler"
    # DispatchCount is no counter of takes: it also rises for each message that someone browses.
    attributes = ("Paused", "ConsumerCount", "InFlightCount")

    @property
    def metric(self) -> str:
        return f"activemq-{self.settings.queue_in_template() or self.settings.destination_name}"

    async def start(self) -> None:
        await super().start()
        self._holders = Holders(self.context)

    async def split(self, size: int, values: Mapping[str, int]) -> dict[str, Any]:
        # The broker keeps this by adding and subtracting. If it drifts, it must not hide work.
        held = max(min(values["InFlightCount"], size), 0) if values["ConsumerCount"] else 0
        return {
            "waiting": 0 if values["Paused"] else size - held,
            "held": held,
            "holders": await self._holders.of(held, self._clients),
        }

    async def _clients(self) -> list[str | None]:
        read = self.settings.read()
        read = read._replace(
            mbean=f"{read.mbean},endpoint=Consumer,*",
            attribute="ClientId,MessageCountAwaitingAcknowledge",
        )
        try:
            consumers = msgspec.convert(await self.value(read), dict[str, _Consumer]).values()
        except msgspec.ValidationError:
            raise TriggerError("the reply lists no consumers") from None
        return [each.client_id for each in consumers if each.message_count_awaiting_acknowledge > 0]
