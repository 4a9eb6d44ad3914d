"""The messages in an Azure Storage queue."""

from __future__ import annotations

from typing import Annotated, Literal

from jobtide.scalers.azure.storage import StorageSettings, StorageTrigger
from jobtide.scalers.common.azure import xml_of
from jobtide.triggers import A, Activation, E, Key, M, Reading, Target, TriggerError

_MOST_PEEKED = 32


class QueueSettings(StorageSettings, frozen=True, kw_only=True):
    service = "queue"
    name_key = "queueName"

    connection: Annotated[str, Key("The connection string.", A, M, E, secret=True)] = ""
    name: Annotated[str, Key("The queue.", name="queueName")]
    queue_length: Annotated[Target, Key("The messages that one Job takes.")] = 5
    activation_queue_length: Activation = 0
    queue_length_strategy: Annotated[
        Literal["all", "visibleonly"],
        Key("With visibleonly, held messages are left out while fewer than 32 are visible."),
    ] = "all"

    def includes_held(self) -> bool:
        return self.queue_length_strategy == "all"


class AzureQueue(StorageTrigger[QueueSettings]):
    settings_type = QueueSettings
    scaler_name = "azureQueueScaler"
    metric_format = "azure-queue-{name}"

    async def read(self) -> Reading:
        settings = self.settings
        visible = None if settings.includes_held() else await self._visible()
        count = await self._all() if visible is None else visible
        return settings.reading(count, includes_held=visible is None, waiting=visible)

    async def _all(self) -> int:
        reply = await self.get({"comp": "metadata"})
        count = reply.headers.get("x-ms-approximate-messages-count", "")
        if not count.isdecimal():
            raise TriggerError("the reply has no count of messages")
        return int(count)

    async def _visible(self) -> int | None:
        """None if there are too many to peek at."""
        peek = {"peekonly": "true", "numofmessages": str(_MOST_PEEKED)}
        reply = await self.get(peek, "/messages")
        count = await self.context.parse(lambda: len(xml_of(reply, "QueueMessagesList")))
        return count if count < _MOST_PEEKED else None
