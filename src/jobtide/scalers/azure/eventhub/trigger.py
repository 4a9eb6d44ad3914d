"""Azure Event Hubs: the events after a consumer group's checkpoints.

Partitions are read over AMQP, as the workers read them. The REST API wants the right Manage.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterator, Mapping, Set
from typing import Annotated, NamedTuple

import msgspec
from yarl import URL

from jobtide.auth.clouds import azure_environment
from jobtide.net import Address, tls_context
from jobtide.scalers.azure.connection import (
    fields_of,
    namespace_url,
    shared_access_signature,
    storage_url,
)
from jobtide.scalers.azure.eventhub import amqp
from jobtide.scalers.azure.eventhub.checkpoints import NAME, Checkpoints
from jobtide.scalers.azure.storage import StorageAccount
from jobtide.scalers.common.azure import AzureCloud, cloud_problems, is_private, refuse
from jobtide.scalers.common.concurrency import gather
from jobtide.scalers.common.sharing import Quota
from jobtide.triggers import A, E, Key, M, Problem, Reading, Settings, Trigger, TriggerError
from jobtide.triggers.settings import CloudLogin, Role, Whole, WholeActivation
from jobtide.triggers.urls import host_of

_SCOPE = "https://eventhubs.azure.net//.default"
# More than any tier allows in one hub.
_MOST_PARTITIONS = 2048
_CHECKPOINTS_AT_ONCE = 16
# What Microsoft asks of a throttled client.
_THROTTLE_S = 4.0
_NO_CHECKPOINT = (
    "No partition has a checkpoint, so every retained event counts. If workers have run, check"
    " consumerGroup, blobContainer and checkpointStrategy."
)


class EventHubSettings(Settings, frozen=True, kw_only=True):
    held_in_count = True

    connection: Annotated[
        str, Key("The hub's connection string. The right Listen is enough.", A, E, secret=True)
    ] = ""
    event_hub_namespace: Annotated[str, Key("The namespace, with pod identity.", M, E)] = ""
    event_hub_name: Annotated[str, Key("The hub, unless connection has an EntityPath.", M, E)] = ""
    storage_connection: Annotated[
        str, Key("The connection string of the checkpoints' account.", A, E, secret=True)
    ] = ""
    storage_account_name: Annotated[str, Key("That account's name, with pod identity.")] = ""
    storage_endpoint_suffix: Annotated[
        str, Key("For the cloud Private: that account's host after `blob.`.")
    ] = ""
    unprocessed_event_threshold: Annotated[
        int, msgspec.Meta(gt=0), Role.TARGET, Key("How many events one Job takes.")
    ] = 64
    activation_unprocessed_event_threshold: WholeActivation = 0
    stale_partition_info_threshold: Annotated[
        Whole, Key("A checkpoint less than this far past a partition's end counts as its end.")
    ] = 10_000
    checkpoints: Checkpoints
    cloud: AzureCloud

    def problems(self) -> Iterator[Problem]:
        fix = "give it in a TriggerAuthentication or through {}FromEnv, or use pod identity with {}"
        for key, value, other_key, other in (
            ("connection", self.connection, "eventHubNamespace", self.event_hub_namespace),
            (
                "storageConnection",
                self.storage_connection,
                "storageAccountName",
                self.storage_account_name,
            ),
        ):
            if not (value or other):
                yield Problem(f"{key}|{other_key}", f"is required; {fix.format(key, other_key)}")
            if not re.fullmatch(r"[A-Za-z0-9_.-]*", other):
                yield Problem(other_key, "use the name alone")
        if not NAME.fullmatch(fields_of(self.connection).get("entitypath", self.event_hub_name)):
            fix = "give the hub's name alone, here or as the EntityPath of connection"
            yield Problem("eventHubName|connection", fix)
        if self.storage_account_name:
            suffix = self.storage_endpoint_suffix
            yield from cloud_problems(self.cloud.cloud, "storageEndpointSuffix", suffix)

    def unused(self, given: Set[str]) -> Iterator[str]:
        if "connection" in given:
            yield from ("eventHubNamespace", "cloud", "endpointSuffix")
            if "storageConnection" in given:
                yield from ("storageAccountName", "storageEndpointSuffix")

    def hosts(self) -> Iterator[str]:
        if self.connection:
            yield host_of(namespace_url(fields_of(self.connection)))
        elif self.event_hub_namespace:
            yield host_of(self.cloud.url(self.event_hub_namespace, "servicebus"))
        if self.storage_account_name:
            yield host_of(self.account_url())
        else:
            yield host_of(storage_url(fields_of(self.storage_connection), "blob"))

    def cloud_login(self, given: Set[str]) -> CloudLogin:
        try:
            namespace_url(fields_of(self.connection))
        except TriggerError as error:
            return CloudLogin("azure", "connection", str(error))
        return CloudLogin("azure", "connection")

    def account_url(self) -> str:
        cloud, suffix = self.cloud.cloud, self.storage_endpoint_suffix
        suffix = suffix if is_private(cloud) else azure_environment(cloud).storage_endpoint_suffix
        return f"https://{self.storage_account_name}.blob.{suffix}"


class _Hub(msgspec.Struct):
    partition_ids: Annotated[list[str], msgspec.Meta(min_length=1, max_length=_MOST_PARTITIONS)]


class _Properties(msgspec.Struct):
    begin_sequence_number: int
    last_enqueued_sequence_number: int
    is_partition_empty: bool


class _Partition(NamedTuple):
    first: int
    """The oldest event that retention has left."""
    end: int
    """The number that the next event will get."""
    checkpoint: int | None

    @classmethod
    def of(cls, properties: _Properties, checkpoint: int | None) -> _Partition:
        end = properties.last_enqueued_sequence_number + 1
        first = end if properties.is_partition_empty else properties.begin_sequence_number
        return cls(max(first, 0), end, checkpoint)

    def position(self, tolerance: int) -> int:
        """Of the first event to be done. A checkpoint far past the end has outlived its hub."""
        if self.checkpoint is None or self.checkpoint + 1 - self.end >= max(tolerance, 1):
            return min(self.first, self.end)
        return min(max(self.first, self.checkpoint + 1), self.end)


class AzureEventHub(Trigger[EventHubSettings]):
    """Counts the events after the checkpoints, cut to one Job for each partition."""

    settings_type = EventHubSettings
    scaler_name = "azureEventHubScaler"
    # Each read makes a connection, and asks Blob Storage once for each partition.
    min_interval_s = 2.0
    deadline_timeouts = 5
    _server: Address | None = None

    @property
    def endpoint(self) -> str:
        return str(self._server or "")

    @property
    def metric(self) -> str:
        return f"azure-eventhub-{self.settings.checkpoints.consumer_group}"

    async def start(self) -> None:
        settings, context = self.settings, self.context
        uses_identity = await context.credentials.pod_identity() == "azure"
        self._fields: Mapping[str, str] = {} if uses_identity else fields_of(settings.connection)
        url = URL(self._identity_url() if uses_identity else namespace_url(self._fields))
        self._tls = tls_context(context.policy) if url.scheme == "https" else None
        self._namespace = url.raw_authority
        self._hub = self._fields.get("entitypath", settings.event_hub_name)
        port = url.explicit_port or (5671 if self._tls else 5672)
        self._server = Address(url.raw_host or "", port)
        if uses_identity and settings.storage_account_name:
            self._storage = StorageAccount(context, settings.account_url(), None)
        else:
            fields = fields_of(settings.storage_connection)
            blobs = storage_url(fields, "blob")
            self._storage = StorageAccount(context, blobs, fields, "storageConnection")
        for host in (str(url), self._storage.url):
            await context.allow(host)
        account = (self._server, await self._token() if uses_identity else settings.connection)
        question = (settings, await self._storage.token())
        self._quota = await Quota.join(context, account, question)

    def _identity_url(self) -> str:
        settings = self.settings
        if not settings.event_hub_namespace:
            raise TriggerError("is required with a pod identity", key="eventHubNamespace")
        if not NAME.fullmatch(settings.event_hub_name):
            raise TriggerError("give the hub's name alone, with a pod identity", key="eventHubName")
        refuse((*settings.problems(), *settings.cloud.problems()))
        return settings.cloud.url(settings.event_hub_namespace, "servicebus")

    async def read(self) -> Reading:
        settings = self.settings
        partitions, age_s = await self._quota.ask(self._fetch, every_s=self.min_interval_s)
        done = sum(each.position(settings.stale_partition_info_threshold) for each in partitions)
        lag, most = sum(each.end for each in partitions) - done, len(partitions)
        target, activation = settings.thresholds()
        unread = lag and all(each.checkpoint is None for each in partitions)
        return settings.reading(
            # KEDA rounds down here, so a remainder can ask for one Job more than `most`.
            most * target if lag // target > most else lag,
            active=lag > activation,
            # The count is cut to what the partitions allow, so it may stand still under real work.
            taken=done,
            stale_s=age_s,
            blind_spot=_NO_CHECKPOINT if unread else "",
        )

    async def _fetch(self) -> list[_Partition]:
        assert self._server
        self._quota.check()
        token = await self._token()
        try:
            async with amqp.connect(self.context, self._server, self._tls) as connection:
                return await self._partitions(connection, token)
        except amqp.Refused as refusal:
            raise self._failure(refusal.status) from None

    async def _partitions(self, connection: amqp.Connection, token: str) -> list[_Partition]:
        kind = "servicebus.windows.net:sastoken" if self._fields else "jwt"
        claim = {"operation": "put-token", "type": kind, "name": self._audience}
        await connection.ask("$cbs", [amqp.Request(claim, token)], object)
        read = {"operation": "READ", "name": self._hub, "security_token": token}
        request = amqp.Request(read | {"type": "com.microsoft:eventhub"})
        [hub] = await connection.ask("$management", [request], _Hub)
        ids = hub.partition_ids
        if not all(map(NAME.fullmatch, ids)):
            raise TriggerError("the reply names a partition that cannot be")
        # Checkpoints come before ends, so that none is ahead of its partition's end.
        turns = asyncio.Semaphore(_CHECKPOINTS_AT_ONCE)
        checkpoints = await gather(self._checkpoint(each, turns) for each in ids)
        read["type"] = "com.microsoft:partition"
        requests = [amqp.Request(read | {"partition": each}) for each in ids]
        found = await connection.ask("$management", requests, _Properties)
        return list(map(_Partition.of, found, checkpoints))

    async def _checkpoint(self, partition: str, turns: asyncio.Semaphore) -> int | None:
        async with turns:
            place = (self._namespace, self._hub, partition)
            return await self.settings.checkpoints.read(self.context, self._storage, *place)

    @property
    def _audience(self) -> str:
        return f"sb://{self._namespace}/{self._hub}"

    async def _token(self) -> str:
        if self._fields:
            return shared_access_signature(self._fields, self._audience)
        return await self.context.credentials.azure_token(_SCOPE, host=host_of(self._audience))

    def _failure(self, status: int) -> TriggerError:
        if status in (401, 403):
            fix = "it takes the right Listen, or the role Azure Event Hubs Data Receiver"
            return TriggerError(f"the credentials are refused; {fix}", setup=True)
        if status == 404:
            return TriggerError("the event hub does not exist", setup=True)
        if status in (429, 503):
            return self._quota.throttled(_THROTTLE_S)
        return TriggerError(f"the request is refused, with status {status}")
