import base64

from azure.storage.blob import ContainerClient
from azure.storage.queue import QueueClient
from yarl import URL

from tests.scalers.harness import Harness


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


class AzureQueueVisibleOnly(AzureQueue):
    includes_held = False

    def metadata(self, port):
        return {"queueName": self.name, "queueLengthStrategy": "visibleonly"}


class AzureBlob(AzureQueue):
    type = "azure-blob"
    client_type, url = ContainerClient, "blob_url"
    take = None

    def create(self):
        self.client.create_container()

    def metadata(self, port):
        return {"blobContainerName": self.name}

    async def add(self, n):
        for number in range(n):
            self.client.upload_blob(str(number), b"x")
