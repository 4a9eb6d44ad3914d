import base64
from typing import ClassVar

from azure.storage.blob import ContainerClient
from azure.storage.queue import QueueClient
from yarl import URL

from tests.scalers.harness import Case, Harness


class AzureQueue(Harness):
    type = "azure-queue"
    server = "azurite"
    includes_held = True
    client_type, url = QueueClient, "queue_url"

    async def start(self):
        self.port = URL(getattr(self.server, self.url)).port
        client = self.client_type.from_connection_string(self.server.connection_string, self.name)
        self.client = self.stack.enter_context(client)
        self.create()

    def create(self):
        self.client.create_queue()

    def metadata(self, port):
        return {"queueName": self.name}

    def parameters(self, port):
        return {"connection": self.server.connection_string.replace(f":{self.port}/", f":{port}/")}

    @property
    def wrong_password(self):
        wrong = base64.b64encode(b"not the key").decode()
        return {"connection": self.server.connection_string.replace(self.server.key, wrong)}

    async def add(self, n):
        for number in range(n):
            self.client.send_message(str(number))

    async def take(self, n):
        assert len(list(self.client.receive_messages(max_messages=n, visibility_timeout=600))) == n

    async def parity_cases(self):
        yield Case("activation", {"queueLength": 2, "activationQueueLength": 3})
        text = self.parameters(self.port)["connection"]
        yield Case("from env", {"connectionFromEnv": "C"}, {"connection": None}, env={"C": text})
        yield Case("missing", {"queueName": "missing"}, fails=True)
        await self.add(40)
        yield Case("many")


class AzureQueueVisibleOnly(AzureQueue):
    includes_held = False

    def metadata(self, port):
        return {"queueName": self.name, "queueLengthStrategy": "visibleonly"}


class AzureBlob(AzureQueue):
    type = "azure-blob"
    client_type, url = ContainerClient, "blob_url"
    take = None
    parity_differences: ClassVar = {
        ("only jobtide sends ?maxresults=5000", "only the other sends ?delimiter= in"): "Each names"
        " a default that the other leaves out."
    }

    def create(self):
        self.client.create_container()

    def metadata(self, port):
        return {"blobContainerName": self.name}

    async def add(self, n):
        for number in range(n):
            self.client.upload_blob(str(number), b"x")

    async def parity_cases(self):
        for name in ("in/a.csv", "in/b.txt", "in/deep/c.csv"):
            self.client.upload_blob(name, b"x")
        yield Case("activation", {"blobCount": 2, "activationBlobCount": 3})
        yield Case("prefix", {"blobPrefix": "in"})
        yield Case("recursive", {"recursive": True})
        yield Case("glob", {"globPattern": "in/*.csv"})
        yield Case("missing", {"blobContainerName": "missing"}, fails=True)
