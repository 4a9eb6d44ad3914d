"""Where each of Microsoft's SDKs keeps a partition's checkpoint, and in what form."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from typing import Annotated, Any

from jobtide.net import Reply
from jobtide.scalers.azure.storage import StorageAccount
from jobtide.triggers import Context, Key, Problem, Settings, TriggerError

_STRATEGIES = ("azureFunction", "blobMetadata", "goSdk", "dapr")
_FUNCTIONS_CONTAINER = "azure-webjobs-eventhub"
NAME = re.compile(r"(?!\.+$)[\w$.-]+", re.ASCII)
"""Of a hub, a consumer group or a partition. Each becomes part of a blob's path."""


class Checkpoints(Settings, frozen=True, kw_only=True):
    consumer_group: Annotated[str, Key("The workers' consumer group.")] = "$Default"
    blob_container: Annotated[
        str, Key("The container of the checkpoints. Not for azureFunction, which has its own.")
    ] = ""
    checkpoint_strategy: Annotated[
        str,
        Key(
            "How the workers' SDK keeps checkpoints: blobMetadata (all current SDKs),"
            " azureFunction, goSdk or dapr. By default as EventProcessorHost does, or with no"
            " blobContainer, azureFunction."
        ),
    ] = ""

    def problems(self) -> Iterator[Problem]:
        if not NAME.fullmatch(self.consumer_group):
            yield Problem("consumerGroup", "use the group's name alone, such as $Default")
        if not re.fullmatch(r"[A-Za-z0-9_-]*", self.blob_container):
            yield Problem("blobContainer", "use the name alone: letters, digits and hyphens")
        elif not self.blob_container and self.strategy != "azureFunction":
            yield Problem("blobContainer", f"is required with {self.strategy}")

    def warnings(self) -> Iterator[Problem]:
        if self.checkpoint_strategy not in ("", *_STRATEGIES):
            fix = f"use one of {', '.join(_STRATEGIES)}"
            yield Problem("checkpointStrategy", f"is not known, so the default applies; {fix}")

    def unused(self, given: Set[str]) -> Iterator[str]:
        if self.checkpoint_strategy == "azureFunction":
            yield "blobContainer"

    @property
    def strategy(self) -> str:
        """Empty for that of EventProcessorHost."""
        if self.checkpoint_strategy in _STRATEGIES:
            return self.checkpoint_strategy
        return "" if self.blob_container else "azureFunction"

    def paths(self, namespace: str, hub: str, partition: str) -> list[str]:
        """The blobs that may hold the checkpoint, each after its container."""
        container, group = self.blob_container, self.consumer_group
        match self.strategy:
            case "azureFunction":
                return [f"{_FUNCTIONS_CONTAINER}/{namespace}/{hub}/{group}/{partition}"]
            case "goSdk":
                return [f"{container}/{partition}"]
            case "dapr":
                return [f"{container}/dapr-{hub}-{group}-{partition}"]
            case "blobMetadata":
                # The SDKs differ in how much of the name they put in lower case.
                name = f"{namespace}/{hub}/{group}"
                names = dict.fromkeys((f"{namespace}/{hub}/{group.lower()}", name.lower(), name))
                return [f"{container}/{each}/checkpoint/{partition}" for each in names]
        return [f"{container}/{group}/{partition}"]

    async def read(
        self, context: Context, account: StorageAccount, namespace: str, hub: str, partition: str
    ) -> int | None:
        """The sequence number of the last event that is done, or None if there is no checkpoint."""
        for path in self.paths(namespace, hub, partition):
            reply = await account.get(path)
            if reply.headers.get("x-ms-error-code") in ("BlobNotFound", "ContainerNotFound"):
                continue
            reply.check()
            if self.strategy == "blobMetadata":
                return _number(reply.headers.get("x-ms-meta-sequencenumber"))
            return await context.parse(_in_lease, reply)
        return None


def _in_lease(reply: Reply) -> int | None:
    fields = _plain(reply.json(dict[str, Any]))
    if "checkpoint" in fields:
        if not isinstance(fields["checkpoint"], dict):
            return None
        fields = _plain(fields["checkpoint"])
    number = fields.get("sequencenumber")
    # A lease is written before its first checkpoint, with the number 0 and no real offset.
    if not number and fields.get("offset", "0") in (None, "", "-1", "@latest"):
        return None
    return _number(number)


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    """.NET writes SequenceNumber, Java and Go sequenceNumber, and Python sequence_number."""
    return {name.replace("_", "").lower(): value for name, value in fields.items()}


def _number(value: object) -> int:
    if not (isinstance(value, str | int) and re.fullmatch(r"-1|[0-9]{1,19}", str(value))):
        fix = "use the one of the workers' SDK"
        raise TriggerError(f"a checkpoint has no sequence number; {fix}", key="checkpointStrategy")
    return int(value)
