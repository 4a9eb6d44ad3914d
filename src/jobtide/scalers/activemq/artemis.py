"""Counts the messages in a queue of ActiveMQ Artemis."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any

from jobtide.scalers.activemq.jolokia import JolokiaSettings, JolokiaTrigger
from jobtide.triggers import A, Activation, E, Key, M, Target

_TEMPLATE = (
    "http://<<managementEndpoint>>/console/jolokia/read/org.apache.activemq.artemis:"
    'broker="<<brokerName>>",component=addresses,address="<<brokerAddress>>",subcomponent=queues,'
    'routing-type="anycast",queue="<<queueName>>"/MessageCount'
)


class ArtemisSettings(JolokiaSettings, frozen=True, kw_only=True):
    template_key = "restApiTemplate"
    placeholder = r"<<(\w+)>>"
    size = "MessageCount"
    queue_property = "queue"

    broker_address: Annotated[str, Key("The address that the queue is bound to.")] = ""
    queue_name: Annotated[str, Key("The queue, which must exist.")] = ""
    template: Annotated[
        str,
        Key(
            "The URL that reads the count, for HTTPS or a multicast queue.", name="restApiTemplate"
        ),
    ] = _TEMPLATE
    queue_length: Annotated[Target, Key("Messages for one Job.")] = 10
    activation_queue_length: Activation = 0
    username: Annotated[str, Key("A user of the web console.", A, M, E)]
    password: Annotated[str, Key("Its password.", A, M, E, secret=True)]

    def names(self) -> Mapping[str, str]:
        """Escaped as between the quotes of an MBean's name."""
        names = {
            "brokerName": self.broker_name,
            "brokerAddress": self.broker_address,
            "queueName": self.queue_name,
        }
        return {key: re.sub(r'[\\"*?]', r"\\\g<0>", name) for key, name in names.items()}


class Artemis(JolokiaTrigger[ArtemisSettings]):
    settings_type = ArtemisSettings
    scaler_name = "artemisScaler"
    attributes = ("Paused", "ScheduledCount", "DeliveringCount")

    @property
    def metric(self) -> str:
        return f"artemis-{self.settings.queue_in_template() or self.settings.queue_name}"

    async def split(self, size: int, values: Mapping[str, int]) -> dict[str, Any]:
        """The size includes scheduled messages, which the broker releases when they are due."""
        held = max(min(values["DeliveringCount"], size), 0)
        waiting = max(size - held - values["ScheduledCount"], 0)
        return {"waiting": 0 if values["Paused"] else waiting, "held": held}
