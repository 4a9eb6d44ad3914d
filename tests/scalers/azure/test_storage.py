import sys
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from azure.storage.blob import ContainerClient
from azure.storage.queue import QueueClient, generate_queue_sas

from jobtide.scalers.azure import blob as azure_blob
from tests.triggers.kit import FakeCredentials, count

BLOBS = ["a.csv", "b.txt", "in/c.csv", "in/d.json", "in/deep/e.csv", "inbox.csv", "é &+/f.csv"]


@pytest.fixture(scope="module")
def container(azurite):
    name = f"c{uuid.uuid4().hex}"
    with ContainerClient.from_connection_string(azurite.connection_string, name) as client:
        client.create_container()
        for blob in BLOBS:
            client.upload_blob(blob, b"x")
    return {"connection": azurite.connection_string, "blobContainerName": name}


@pytest.mark.parametrize(
    ("more", "want"),
    [
        ({}, 3),
        ({"recursive": True}, 7),
        ({"blobPrefix": "in"}, 2),
        ({"blobPrefix": "é &+"}, 1),
        ({"blobPrefix": "in", "recursive": True}, 4),
        ({"globPattern": "**.csv"}, 5),
        ({"globPattern": "/in/?.{csv,json}"}, 2),
        ({"globPattern": "in/*.{json,{csv,txt}}"}, 3),
        ({"globPattern": r"in/d\.json"}, 1),
        ({"globPattern": "*.csv", "blobPrefix": "in"}, 2),
    ],
    ids=str,
)
async def test_blobs_are_counted_over_every_page(triggers, container, monkeypatch, more, want):
    monkeypatch.setattr(azure_blob, "_PAGE_SIZE", 2)
    assert await count(triggers.open("azure-blob", container | more)) == want


async def test_a_name_that_the_service_encodes_is_matched_as_it_is(triggers, serve):
    async def answer(request):
        names = ['<Name Encoded="true">a%EF%BF%BF.csv</Name>', "<Name>a%41.csv</Name>"]
        blobs = "".join(f"<Blob>{name}</Blob>" for name in names)
        return web.Response(text=f"<EnumerationResults><Blobs>{blobs}</Blobs></EnumerationResults>")

    connection = f"BlobEndpoint={await serve(answer)};SharedAccessSignature=sig=s"
    metadata = {"connection": connection, "blobContainerName": "c", "globPattern": "a?.csv"}
    assert await count(triggers.open("azure-blob", metadata)) == 1


async def test_only_a_pattern_needs_the_extra(triggers, container, monkeypatch):
    monkeypatch.setitem(sys.modules, "re2", None)
    assert await count(triggers.open("azure-blob", container)) == 3
    error = await triggers.error("azure-blob", container | {"globPattern": "*"})
    assert "globPattern: needs RE2; pip install 'jobtide[azure]'" in str(error)


@pytest.fixture
def queue(azurite):
    name = f"q{uuid.uuid4().hex}"
    with QueueClient.from_connection_string(azurite.connection_string, name) as client:
        client.create_queue()
        yield client


async def test_from_32_visible_messages_the_count_includes_held_ones(triggers, azurite, queue):
    for number in range(33):
        queue.send_message(str(number))
    metadata = {"queueName": queue.queue_name, "queueLengthStrategy": "visibleonly"}
    source = triggers.open("azure-queue", metadata, {"connection": azurite.connection_string})
    for want in [(33, True), (31, False)]:
        queue.receive_message(visibility_timeout=600)
        reading = await source.read()
        assert (reading.count, reading.includes_held) == want


async def test_a_shared_access_signature_that_only_reads_is_enough(triggers, azurite, queue):
    queue.send_message("a")
    expiry = datetime.now(UTC) + timedelta(hours=1)
    signature = generate_queue_sas(azurite.account, queue.queue_name, azurite.key, "r", expiry)
    connection = f"QueueEndpoint={azurite.queue_url}/;SharedAccessSignature={signature}"
    metadata = {"queueName": queue.queue_name, "connection": connection}
    assert await count(triggers.open("azure-queue", metadata)) == 1


@pytest.mark.parametrize(
    ("more", "complaint"),
    [
        ({}, "metadata.queueName: 127.0.0.1:"),
        ({"queueName": "../other"}, "metadata.queueName: use the name alone"),
        ({"connection": "hunter2"}, "metadata.connection: use a storage account's"),
        ({"connection": "AccountName=a;AccountKey=!"}, "metadata.connection: its AccountKey"),
    ],
)
async def test_a_wrong_setting_is_named(triggers, azurite, more, complaint):
    metadata = {"queueName": "missing", "connection": azurite.connection_string} | more
    error = await triggers.error("azure-queue", metadata)
    assert error.setup
    assert complaint in str(error)


async def test_a_pod_identity_sends_its_token_to_the_accounts_host(triggers, monkeypatch):
    sent = []

    async def request(self, method, url, *, headers, **_):
        sent.append((url, headers["Authorization"]))
        raise ConnectionError

    monkeypatch.setattr("jobtide.net.HttpClient.request", request)
    credentials, host = FakeCredentials(identity="azure"), "shop.queue.core.chinacloudapi.cn"
    metadata = {"queueName": "work", "accountName": "shop", "cloud": "azurechinacloud"}
    await triggers.error("azure-queue", metadata, credentials=credentials)
    assert credentials.tokens_asked == [("azure", "https://storage.azure.com/.default", host)]
    assert sent == [(f"https://{host}/work", "Bearer a-token")]
