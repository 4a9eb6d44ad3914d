"""A stand-in for Event Hubs' nodes $cbs and $management, with checkpoints on Azurite."""

import asyncio
import base64
import hmac
import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import ClassVar
from urllib.parse import unquote_plus

from azure.storage.blob import BlobServiceClient
from yarl import URL

from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn

KEY = "c2VjcmV0+a2V5/="
SAS, JWT = "servicebus.windows.net:sastoken", "jwt"


def long(number):
    return {"TYPE": "LONG", "VALUE": number}


def connection(address, hub="", secret=f"SharedAccessKeyName=listen;SharedAccessKey={KEY}"):
    path = hub and f";EntityPath={hub}"
    return f"Endpoint=sb://{address}/;{secret};UseDevelopmentEmulator=true{path}"


@dataclass
class Partition:
    """As a new one reports itself. Once all events have expired, begin and last are equal."""

    begin: int = -1
    last: int = -1
    empty: bool = True

    def add(self, n):
        if n and self.empty:
            self.begin, self.empty = self.last + 1, False
        self.last += n


class EventHub(StandIn):
    type = "azure-eventhub"
    server = "azurite"
    host = "127.0.0.1"
    checkpoints_follow = False
    parity_differences: ClassVar = {
        "eventHubName: only the other fails": "eventHubName works beside a connection string, as"
        " KEDA's docs say.",
        ("expired: count", "expired: active"): "Events that have expired do not count.",
        "new hub: count": "A checkpoint far past the end counts as none, not as an endless lag.",
    }

    async def start(self):
        await super().start()
        self.partitions = [Partition(), Partition()]
        self.blobs = BlobServiceClient.from_connection_string(self.server.connection_string)
        self.stack.enter_context(self.blobs)
        wrong = "SharedAccessKeyName=listen;SharedAccessKey=not-the-key"
        self.wrong_password = {"connection": connection(self.namespace, self.name, wrong)}

    async def listen(self, tls=None):
        from tests.scalers.azure.amqp_server import serving_amqp

        return await self.stack.enter_async_context(serving_amqp(self.reply, tls))

    @property
    def namespace(self):
        return f"{self.host}:{self.port}"

    def kind_of(self, token, path):
        """Of a valid token. A signature opens only what lies under its resource."""
        scheme, _, rest = token.partition(" ")
        if scheme != "SharedAccessSignature":
            return JWT if token == "a-token" else None
        fields = dict(field.split("=", 1) for field in rest.split("&"))
        signed = f"{fields['sr']}\n{fields['se']}".encode()
        signature = base64.b64encode(hmac.digest(KEY.encode(), signed, "sha256")).decode()
        resource = unquote_plus(fields["sr"]).split("://")[-1].partition("/")[2]
        valid = (fields["skn"], unquote_plus(fields["sig"])) == ("listen", signature)
        covers = f"/{path}/".lower().startswith(f"/{resource}/".lower().replace("//", "/"))
        return SAS if valid and covers and int(fields["se"]) > time.time() else None

    def reply(self, node, asked, value):
        self.seen.append((node, asked))
        if self.next_replies:
            if isinstance(reply := self.next_replies.pop(0), Exception):
                raise reply
            if reply:
                return reply
        if node == "$cbs":
            assert asked["operation"] == "put-token"
            kind = self.kind_of(value, asked["name"].split("/", 3)[3])
            if self.checkpoints_follow:
                self.write_checkpoints(asked["name"].split("/")[2])
            # Microsoft's Python SDK calls every token a JWT.
            return 202 if kind and asked["type"] in (kind, JWT) else 401, None
        assert (node.rpartition("/")[2], asked["operation"]) == ("$management", "READ")
        if not self.kind_of(asked["security_token"], asked["name"]):
            return 401, None
        if asked["name"].lower() != self.name.lower():
            return 404, None
        return 200, {"name": self.name, "type": asked["type"]} | self.describe(asked)

    def describe(self, asked):
        now = datetime.now(UTC)
        if asked["type"] == "com.microsoft:eventhub":
            ids = [str(number) for number in range(len(self.partitions))]
            return {
                "created_at": now,
                "partition_count": len(ids),
                "partition_ids": {"TYPE": "ARRAY", "VALUE": ids},
                "georeplication_factor": 1,
            }
        assert asked["type"] == "com.microsoft:partition"
        partition = self.partitions[int(asked["partition"])]
        return {
            "partition": asked["partition"],
            "begin_sequence_number": long(partition.begin),
            "last_enqueued_sequence_number": long(partition.last),
            "last_enqueued_offset": str(max(partition.last * 100, -1)),
            "last_enqueued_time_utc": now,
            "is_partition_empty": partition.empty,
        }

    def metadata(self, port):
        return {"blobContainer": self.name, "checkpointStrategy": "blobMetadata"}

    def parameters(self, port):
        return {
            "connection": connection(f"{self.host}:{port}", self.name),
            "storageConnection": self.server.connection_string,
        }

    async def add(self, n):
        self.partitions[0].add(n - n // 2)
        self.partitions[1].add(n // 2)

    def parity_base(self):
        # KEDA parses a checkpoint's path as a URL, which must not start with an address and port.
        return Case("", {}, {"connection": connection(f"localhost:{self.port}", self.name)})

    def parity_ports(self):
        return [URL(self.server.blob_url).port]

    async def parity_cases(self):
        await self.add(37)
        yield Case(
            "cap", {"unprocessedEventThreshold": 5, "activationUnprocessedEventThreshold": 20}
        )
        yield Case("activation", {"activationUnprocessedEventThreshold": 40})
        texts = self.parameters(self.port) | self.parity_base().parameters
        yield Case("from env", {f"{k}FromEnv": k for k in texts}, dict.fromkeys(texts), env=texts)
        whole = {"connection": connection(f"localhost:{self.port}")}
        yield Case("eventHubName", {"eventHubName": self.name}, whole)
        self.checkpoints_follow = True
        yield Case("blobMetadata", {"consumerGroup": "Billing"})
        yield Case("azureFunction", {"checkpointStrategy": None, "blobContainer": None})
        self.checkpoints_follow = False
        go = json.dumps({"partitionID": "0", "checkpoint": {"offset": "9", "sequenceNumber": 4}})
        for strategy, name, body in [
            ("goSdk", "0", go),
            ("dapr", f"dapr-{self.name}-$Default-0", go),
            (None, "$Default/0", json.dumps({"Offset": "9", "SequenceNumber": 6})),
            (None, "$Default/1", json.dumps({"offset": "9", "sequence_number": 7})),
        ]:
            self.container().upload_blob(name, body)
            yield Case(strategy or f"lease {name[-1]}", {"checkpointStrategy": strategy})
        self.partitions = [Partition(0, 2, False)]
        yield Case("stale end", {"checkpointStrategy": "goSdk"})
        yield Case("new hub", {"checkpointStrategy": "goSdk", "stalePartitionInfoThreshold": 1})
        self.partitions = [Partition(30, 30, True)]
        yield Case("expired", {"checkpointStrategy": "goSdk"})

    def write_checkpoints(self, namespace):
        """Their names hold the address that the client has used, which a relay changes."""
        for container, name in [
            (None, f"{namespace}/{self.name}/billing/checkpoint/0"),
            ("azure-webjobs-eventhub", f"{namespace}/{self.name}/$Default/0"),
        ]:
            body, metadata = (
                json.dumps({"Offset": "9", "SequenceNumber": 8}),
                {"sequencenumber": "2"},
            )
            self.container(container).upload_blob(name, body, metadata=metadata, overwrite=True)

    def container(self, name=None):
        client = self.blobs.get_container_client(name or self.name.lower())
        if not client.exists():
            client.create_container()
        return client

    async def checkpoint(self, partition, number, group="$Default"):
        """As a worker writes it, with Microsoft's own store."""
        from azure.eventhub.extensions.checkpointstoreblob import BlobCheckpointStore

        container = self.container().container_name
        store = BlobCheckpointStore.from_connection_string(self.server.connection_string, container)
        place = {"fully_qualified_namespace": self.namespace, "eventhub_name": self.name}
        event = {"partition_id": str(partition), "offset": "100", "sequence_number": number}
        with store:
            await asyncio.to_thread(
                store.update_checkpoint, place | event | {"consumer_group": group}
            )
