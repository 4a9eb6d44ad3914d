import asyncio
import contextlib
import io
import json
import random

import pytest
from aiohttp import web
from azure.eventhub import EventHubProducerClient
from azure.eventhub._client_base import _generate_sas_token
from azure.eventhub._pyamqp._encode import encode_value
from azure.eventhub.exceptions import EventHubError

from jobtide.auth.credentials import AuthError
from jobtide.scalers.azure.eventhub.codec import decode
from jobtide.triggers.binding import bind
from jobtide.triggers.catalog import load
from jobtide.triggers.check import check_trigger
from tests.scalers.azure import amqp_server
from tests.scalers.azure.amqp_server import Ended
from tests.scalers.harnesses.azure_eventhub import KEY, EventHub, Partition, connection
from tests.scalers.harnesses.azure_queries import trust
from tests.triggers.kit import FakeCredentials, failure, trigger_spec
from tests.triggers.web import serving


@pytest.fixture
def kind():
    return EventHub


@pytest.fixture
def hub(queue):
    return queue


async def test_microsofts_client_reads_the_stand_in(hub):
    hub.partitions = [Partition(), Partition(3, 2**40, empty=False)]

    def read(text):
        with EventHubProducerClient.from_connection_string(text, retry_total=0) as client:
            return [client.get_partition_properties(id) for id in client.get_partition_ids()]

    found = await asyncio.to_thread(read, connection(hub.namespace, hub.name))
    fields = ("beginning_sequence_number", "last_enqueued_sequence_number", "is_empty")
    assert [[each[f] for f in fields] for each in found] == [[-1, -1, True], [3, 2**40, False]]
    theirs, hub.seen = hub.seen, []
    assert await hub.count(unprocessedEventThreshold=2**41) == 2**40 - 2

    def reads(seen):
        fields = ("operation", "type", "name", "partition")
        return [(n, *map(asked.get, fields)) for n, asked in seen if n != "$cbs"]

    assert reads(hub.seen) == reads(theirs)
    with pytest.raises(EventHubError):
        await asyncio.to_thread(read, hub.wrong_password["connection"])


async def test_checkpoints_of_microsofts_store_lower_the_count_and_raise_taken(hub):
    hub.name = hub.name.upper()
    await hub.add(20)
    source = hub.source(blobContainer=hub.name.lower(), consumerGroup="Billing")
    readings = [await source.read()]
    for partition, number, group in [(0, 0, "Billing"), (1, 9, "other"), (1, 6, "Billing")]:
        await hub.checkpoint(partition, number, group)
        readings.append(await source.read())
    assert [(each.count, each.taken) for each in readings] == [(20, 0), (19, 1), (19, 1), (12, 8)]
    assert [bool(each.blind_spot) for each in readings] == [True, False, False, False]
    assert source.metric_name == "s0-azure-eventhub-Billing"


async def test_a_checkpoint_is_found_whose_name_is_not_in_lower_case(hub):
    await hub.add(20)
    name = f"{hub.namespace}/{hub.name}/$Default/checkpoint/0"
    hub.container().upload_blob(name, b"", metadata={"sequencenumber": "4", "offset": "400"})
    assert await hub.count() == 15


def lease(offset, number):
    return {
        "PartitionId": "0",
        "Owner": "w",
        "Epoch": 2,
        "Offset": offset,
        "SequenceNumber": number,
    }


def go_lease(checkpoint):
    return {"partitionID": "0", "epoch": 2, "owner": "w", "checkpoint": checkpoint, "token": "t"}


@pytest.mark.parametrize(
    ("strategy", "path", "body", "want"),
    [
        ("azureFunction", "{namespace}/{hub}/$Default/0", lease("400", 4), 5),
        ("none", "{namespace}/{hub}/$Default/0", lease("400", 4), 5),
        ("", "$Default/0", lease("400", 4), 5),
        ("", "$Default/0", lease("0", 0), 9),
        ("", "$Default/0", lease(None, 0), 10),
        ("", "$Default/0", {"partitionId": "0", "offset": "400", "sequenceNumber": 4}, 5),
        ("", "$Default/0", {"partition_id": "0", "offset": "400", "sequence_number": 4}, 5),
        ("", "$Default/0", {"partition_id": "0", "offset": None, "sequence_number": None}, 10),
        ("goSdk", "0", go_lease({"offset": "400", "sequenceNumber": 4}), 5),
        ("goSdk", "0", go_lease({"offset": "-1", "sequenceNumber": 0}), 10),
        ("goSdk", "0", go_lease(None), 10),
        ("dapr", "dapr-{hub}-$Default-0", go_lease({"offset": "400", "sequenceNumber": 4}), 5),
    ],
)
async def test_each_older_layout_is_read(hub, strategy, path, body, want):
    hub.partitions[0].add(10)
    of_functions = strategy in ("azureFunction", "none")
    container = hub.container("azure-webjobs-eventhub" if of_functions else None)
    container.upload_blob(path.format(namespace=hub.namespace, hub=hub.name), json.dumps(body))
    given = {"checkpointStrategy": "", "blobContainer": ""} if strategy == "none" else {}
    assert await hub.count(**{"checkpointStrategy": strategy} | given) == want


@pytest.mark.parametrize("strategy", ["blobMetadata", "goSdk"])
async def test_a_blob_of_another_layout_is_an_error(hub, strategy):
    for name in ("0", f"{hub.namespace}/{hub.name}/$default/checkpoint/0"):
        hub.container().upload_blob(name, b'{"owner": "w"}')
    error = await hub.error(checkpointStrategy=strategy)
    assert "checkpointStrategy: a checkpoint has no sequence number" in str(error)


@pytest.mark.parametrize(
    ("partition", "checkpoint", "want"),
    [
        pytest.param(Partition(), 7, 0, id="never used"),
        pytest.param(Partition(0, 0, False), None, 1, id="the first event"),
        pytest.param(Partition(9, 9, False), None, 1, id="one event is left"),
        pytest.param(Partition(9, 9, True), None, 0, id="all have expired"),
        pytest.param(Partition(9, 9, True), 2, 0, id="all have expired, some not done"),
        pytest.param(Partition(7, 9, False), 2, 3, id="some have expired"),
        pytest.param(Partition(0, 9, False), 9, 0, id="all are done"),
        pytest.param(Partition(0, 9, False), 108, 0, id="the end is stale"),
        pytest.param(Partition(0, 9, False), 109, 10, id="the hub was made anew"),
    ],
)
async def test_only_events_that_a_worker_can_get_count(hub, partition, checkpoint, want):
    hub.partitions = [partition]
    if checkpoint is not None:
        await hub.checkpoint(0, checkpoint)
    assert await hub.count(stalePartitionInfoThreshold=100) == want


@pytest.mark.parametrize(("events", "want"), [(20, 20), (29, 29), (30, 20), (5000, 20)])
async def test_the_count_is_cut_to_the_partitions_but_activation_is_not(hub, events, want):
    await hub.add(events)
    reading = await hub.read(unprocessedEventThreshold=10, activationUnprocessedEventThreshold=29)
    assert (reading.count, reading.active) == (want, events > 29)


async def test_more_partitions_than_the_server_gives_credit_for(hub):
    hub.partitions = [Partition(0, number, False) for number in range(100)]
    await hub.checkpoint(99, 49)
    assert await hub.count(consumerGroup="$default") == 5050 - 50


async def test_a_namespaces_signature_and_the_hubs_name_will_do(hub):
    await hub.add(3)
    token = _generate_sas_token(f"sb://{hub.namespace}", "listen", KEY).token
    text = connection(hub.namespace, secret=f"SharedAccessSignature={token}")
    assert await hub.count({"connection": text}, eventHubName=hub.name) == 3
    assert "eventHubName: give the hub's name" in str(await hub.error({"connection": text}))
    error = await hub.error({"connection": text}, eventHubName="other")
    assert (error.setup, "does not exist" in str(error)) == (True, True)


async def test_storage_that_refuses_is_named_and_is_not_taken_for_no_checkpoint(hub):
    text = hub.server.connection_string
    error = await hub.error({"storageConnection": text.replace(hub.server.key, "bm8=")})
    assert str(error).startswith(f"{hub.server.blob_url.split('/')[2]}: HTTP 403")
    error = await hub.error({"storageConnection": "hunter2"})
    assert "metadata.storageConnection: use a storage account's" in str(error)
    async with serving(web.Application()) as port:
        elsewhere = f"BlobEndpoint=http://127.0.0.1:{port};SharedAccessSignature=sig=s"
        assert "HTTP 404" in str(await hub.error({"storageConnection": elsewhere}))


@pytest.mark.parametrize("reply", [(503, None), Ended("com.microsoft:server-busy")], ids=str)
async def test_a_busy_namespace_is_left_alone_for_a_while(hub, pass_time, reply):
    source = hub.source()
    hub.next_replies = [None, None, None, reply]
    for _ in range(2):
        assert "rate limit" in str(await failure(source))
    assert len(hub.seen) == 4
    pass_time(5)
    assert (await source.read()).count == 0


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((500, None), "status 500"),
        (Ended("amqp:unauthorized-access"), "the right Listen"),
        (Ended("planted"), "status 500"),
        ((200, {"name": "planted"}), "not the AMQP 1.0 expected"),
        ((200, {"partition_ids": []}), "not the AMQP 1.0 expected"),
        ((200, {"partition_ids": ["../planted"]}), "names a partition"),
        ((200, {"planted": "x" * 70_000}), "too long"),
    ],
)
async def test_an_unusable_reply_is_an_error_in_our_own_words(hub, reply, words):
    hub.next_replies = [None, reply]
    message = str(await hub.error())
    assert words in message
    assert "planted" not in message


async def test_a_server_may_send_only_so_much_for_each_request(hub, monkeypatch):
    greet = amqp_server.Connection.open

    def with_many_heartbeats(self, channel, frame):
        greet(self, channel, frame)
        self.writer.write(bytes.fromhex("00000008 02 00 0000") * 20_000)

    monkeypatch.setattr(amqp_server.Connection, "open", with_many_heartbeats)
    assert "too long" in str(await hub.error())


async def test_a_number_that_no_field_can_hold_is_not_amqp(hub, monkeypatch):
    def begin(self, channel, frame):
        self.sessions[channel] = amqp_server.Session(frame)
        # Its next outgoing ID, which the client sends back, is -1.
        self.writer.write(bytes.fromhex("00000013 02 00 0000 005311 c0 06 03 40 54ff 5207"))

    monkeypatch.setattr(amqp_server.Connection, "begin", begin)
    assert "not the AMQP 1.0 expected" in str(await hub.error())


async def test_equal_triggers_share_a_read(hub):
    hub.share_reads_for(60)
    assert [await hub.count() for _ in range(3)] == [0, 0, 0]
    assert len(hub.seen) == 4


@pytest.fixture
async def private_cloud(hub, authority, monkeypatch):
    """The hub and a storage account, over TLS and under their names."""
    monkeypatch.setattr("jobtide.net.addresses._addresses", lambda host: ["127.0.0.1"])
    trust(monkeypatch, authority)
    tls = authority.server_context("shop.bus.test", "store.blob.azure.test")

    async def blob(request):
        assert request.headers["Authorization"] == "Bearer a-token"
        return web.Response(headers={"x-ms-meta-sequencenumber": "3"})

    async with serving(blob, tls) as port:
        yield {
            "cloud": "Private",
            "endpointSuffix": f"bus.test:{await hub.listen(tls)}",
            "storageEndpointSuffix": f"azure.test:{port}",
            "eventHubNamespace": "shop",
            "eventHubName": hub.name,
            "storageAccountName": "store",
        }


NO_STRINGS, IDENTITY = {"connection": "", "storageConnection": ""}, {"identity": "azure"}


async def test_a_pod_identity_gets_each_token_for_its_own_host(hub, private_cloud):
    await hub.add(20)
    assert await hub.count(NO_STRINGS, IDENTITY, **private_cloud) == 12
    assert set(hub.given.tokens_asked) == {
        ("azure", "https://eventhubs.azure.net//.default", "shop.bus.test"),
        ("azure", "https://storage.azure.com/.default", "store.blob.azure.test"),
    }
    assert hub.given.named_hosts == {"shop.bus.test", "store.blob.azure.test"}
    assert hub.seen[0][1]["type"] == "jwt"
    with_key = private_cloud | {"storageAccountName": ""}
    assert await hub.count({"connection": ""}, IDENTITY, **with_key) == 20


async def test_a_token_goes_to_no_host_that_lacks_a_grant_or_a_certificate(
    hub, private_cloud, monkeypatch
):
    elsewhere = private_cloud | {"eventHubNamespace": "other"}
    assert "not trusted" in str(await hub.error(NO_STRINGS, IDENTITY, **elsewhere))
    assert hub.seen == []
    hub.share_reads_for(60)
    await hub.count(NO_STRINGS, IDENTITY, **private_cloud)

    async def only_for_the_hub(self, scope, *, host):
        if host != "shop.bus.test":
            raise AuthError("no grant")
        return "a-token"

    monkeypatch.setattr(FakeCredentials, "azure_token", only_for_the_hub)
    assert "no grant" in str(await hub.error(NO_STRINGS, IDENTITY, **private_cloud))


NAMES = {"eventHubNamespace": "shop", "eventHubName": "work", "storageAccountName": "store"}


@pytest.mark.parametrize(
    ("cloud", "domain"), [("", "windows.net"), ("AzureChinaCloud", "chinacloudapi.cn")]
)
async def test_each_cloud_has_its_hosts(cloud, domain):
    spec = trigger_spec("azure-eventhub", NAMES | {"cloud": cloud})
    bound = await bind(load("azure-eventhub").settings_type, spec, FakeCredentials())
    assert bound.hosts == {f"shop.servicebus.{domain}", f"store.blob.core.{domain}"}


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"eventHubNamespace": ""}, "connection"),
        ({"eventHubNamespace": "other.test/"}, "eventHubNamespace"),
        ({"eventHubName": ".."}, "eventHubName"),
        ({"storageAccountName": ""}, "storageConnection"),
        ({"storageAccountName": "other.test/"}, "storageAccountName"),
        ({"consumerGroup": "a/../b"}, "consumerGroup"),
        ({"blobContainer": "a?comp=list"}, "blobContainer"),
        ({"checkpointStrategy": "goSdk"}, "blobContainer"),
        ({"cloud": "Private", "endpointSuffix": "bus.test"}, "storageEndpointSuffix"),
        ({"unprocessedEventThreshold": 0}, "unprocessedEventThreshold"),
    ],
)
def test_a_wrong_setting_is_named(change, key):
    errors, _ = check_trigger(trigger_spec("azure-eventhub", NAMES | change))
    assert [error.field.rpartition(".")[2] for error in errors] == [key]


def test_damaged_values_only_ever_raise_value_errors():
    whole, chance = bytearray(), random.Random(0)
    encode_value(
        whole, {"a": [1, -(2**20), None, True, 0.5], "b": {"TYPE": "ARRAY", "VALUE": ["é"]}}
    )
    found = decode(io.BytesIO(whole))
    assert (found["a"][:4], found["b"]) == ((1, -(2**20), None, True), ("é",))
    endless_array = bytes.fromhex("f0 00000005 ffffffff 40")
    for data in (endless_array, bytes(5000), *(whole[:size] for size in range(len(whole)))):
        with pytest.raises(ValueError):
            decode(io.BytesIO(data))
    for _ in range(3000):
        damaged = whole.copy()
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        with contextlib.suppress(ValueError):
            decode(io.BytesIO(damaged))
