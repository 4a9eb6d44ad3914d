"""A real ActiveMQ behind a real Jolokia. For Artemis, an MBean of our own stands behind it."""

import asyncio
import base64
import json
import os
import urllib.request
from pathlib import Path
from typing import ClassVar

import pytest

from tests.scalers.harness import Case, Harness
from tests.support.process import Server, free_port
from tests.support.programs import from_apt, program

PASSWORD = "s3cret:word"
LOGIN = {"username": "admin", "password": PASSWORD}
JARS = (
    *("activemq-broker", "activemq-client", "activemq-stomp", "activemq-openwire-legacy"),
    *("geronimo-jms_1.1_spec", "geronimo-j2ee-management-1.1-spec", "hawtbuf", "slf4j-api"),
    *("jackson-annotations", "jackson-core", "jackson-databind", "jolokia-core", "json-simple"),
)
# Like the brokers' own, it wants an Origin. Of the queue "guarded", only the size may be read.
POLICY = """<restrict>
  <cors><allow-origin>http://127.0.0.1*</allow-origin><strict-checking/></cors>
  <deny><mbean>
    <name>org.apache.activemq:destinationName=guarded,*</name><attribute>InFlightCount</attribute>
  </mbean></deny>
</restrict>"""


class BrokerServer(Server):
    def __init__(self, folder):
        self.port, self.stomp_port = free_port(), free_port()
        roots = (from_apt("libactivemq-java", "libjolokia-core-java"), Path("/"))
        jars = [str(root / f"usr/share/java/{name}.jar") for root in roots for name in JARS]
        (policy := folder / "policy.xml").write_text(POLICY)
        command = [program("java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m"]
        command += ["-Dsun.net.httpserver.nodelay=true", "-cp", os.pathsep.join(jars)]
        command += [Path(__file__).parents[1] / "activemq/Broker.java"]
        command += [self.port, self.stomp_port, policy, *LOGIN.values()]
        super().__init__(
            command, log=folder / "log", ready=lambda: self.ask(type="version"), cwd=folder
        )

    def ask(self, **request):
        login = base64.b64encode(":".join(LOGIN.values()).encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Origin": "http://127.0.0.1"}
        url, body = f"http://127.0.0.1:{self.port}/api/jolokia/", json.dumps(request).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(url, body, headers), timeout=30) as reply:
            answer = json.load(reply)
        assert answer["status"] == 200, answer
        return answer["value"]

    def call(self, mbean, operation, *arguments):
        return self.ask(type="exec", mbean=mbean, operation=operation, arguments=arguments)


class Stomp:
    def __init__(self, reader, writer):
        self._reader, self._writer = reader, writer

    def send(self, command, headers):
        lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
        self._writer.write(f"{command}\n{lines}\n\0".encode())

    async def expect(self, command):
        """The next frame's headers."""
        frame = (await asyncio.wait_for(self._reader.readuntil(b"\0"), 30)).decode()
        first, *lines = frame.strip().partition("\n\n")[0].split("\n")
        assert first == command, frame
        return dict(line.split(":", 1) for line in lines)

    def close(self):
        self._writer.close()


class Jolokia(Harness):
    marks = (pytest.mark.slow,)
    server = staticmethod(BrokerServer)
    includes_held = True
    tells_held = True
    wrong_password: ClassVar = {"password": "not-the-password"}

    async def start(self):
        self.port = self.server.port
        self.create(self.name)

    def parameters(self, port):
        return dict(LOGIN)


class ActiveMq(Jolokia):
    type = "activemq"
    parity_differences: ClassVar = {
        (
            "only jobtide asks GET */Paused,*,QueueSize",
            "only the other asks GET */QueueSize",
        ): "The same request also tells waiting from held messages.",
        "only jobtide asks GET *,endpoint=Consumer,": "It names the holders of work.",
        "slash: only the other fails": "A name is escaped for Jolokia.",
    }
    BROKER = "org.apache.activemq:type=Broker,brokerName=main"

    def create(self, name):
        self.name = name
        self.server.call(self.BROKER, "addQueue", name)

    def metadata(self, port):
        endpoint = f"127.0.0.1:{port}"
        return {"managementEndpoint": endpoint, "brokerName": "main", "destinationName": self.name}

    async def connect(self, client=None, version="1.0"):
        stomp = Stomp(*await asyncio.open_connection("127.0.0.1", self.server.stomp_port))
        self.stack.callback(stomp.close)
        stomp.send(
            "CONNECT", {"accept-version": version} | ({"client-id": client} if client else {})
        )
        await stomp.expect("CONNECTED")
        return stomp

    async def add(self, n):
        stomp = await self.connect()
        for _ in range(n):
            stomp.send("SEND", {"destination": f"/queue/{self.name}", "receipt": "1"})
            await stomp.expect("RECEIPT")

    async def take(self, n, client=None, version="1.0", **headers):
        """Gives the worker's connection."""
        stomp = await self.connect(client, version)
        headers |= {"ack": "client-individual", "activemq.prefetchSize": n}
        stomp.send("SUBSCRIBE", {"destination": f"/queue/{self.name}", **headers})
        stomp.messages = [await stomp.expect("MESSAGE") for _ in range(n)]
        return stomp

    async def parity_cases(self):
        yield Case("thresholds", {"targetQueueSize": 7, "activationTargetQueueSize": 3})
        yield Case("origin", {"corsHeader": "http://127.0.0.1:1"})
        yield Case("from env", {"passwordFromEnv": "P"}, {"password": None}, env={"P": PASSWORD})
        mbean = f"{self.BROKER},destinationType=Queue,destinationName={self.name}"
        url = f"http://127.0.0.1:{self.port}/api/jolokia/read/{mbean}"
        keys = dict.fromkeys(self.metadata(self.port))
        yield Case("whole URL", keys | {"restAPITemplate": f"{url}/QueueSize"})
        yield Case("other attribute", keys | {"restAPITemplate": f"{url}/EnqueueCount"})
        yield Case("no queue", {"destinationName": "absent"}, fails=True)
        self.create(f"{self.name}/b")
        yield Case("slash")


class Artemis(Jolokia):
    type = "artemis-queue"
    parity_differences: ClassVar = {
        (
            "only jobtide asks GET */Paused,*,MessageCount",
            "only the other asks GET */MessageCount",
        ): "The same request also tells waiting from held and scheduled messages.",
        "defaults: active": "activationQueueLength is 0 by default, as KEDA's docs say.",
    }

    def create(self, name, routing="anycast"):
        self.name = name
        self.mbean = self.server.call("test:type=Artemis", "addQueue", name, routing)

    def metadata(self, port):
        return {
            "managementEndpoint": f"127.0.0.1:{port}",
            "brokerName": "main",
            "brokerAddress": self.name,
            "queueName": self.name,
        }

    def parity_base(self):
        return Case("", {"activationQueueLength": 0})

    def change(self, pending=0, delivering=0, scheduled=0, *, paused=False):
        self.server.call(self.mbean, "change", pending, delivering, scheduled, paused)

    async def add(self, n):
        self.change(pending=n)

    async def take(self, n):
        self.change(pending=-n, delivering=n)

    async def parity_cases(self):
        yield Case("defaults", {"activationQueueLength": None})
        yield Case("thresholds", {"queueLength": 7, "activationQueueLength": 2})
        yield Case("in metadata", LOGIN, dict.fromkeys(LOGIN))
        url = f"http://127.0.0.1:{self.port}/console/jolokia/read/{self.mbean}/MessageCount"
        keys = dict.fromkeys(self.metadata(self.port))
        yield Case("whole URL", keys | {"restApiTemplate": url})
        self.change(scheduled=4)
        yield Case("scheduled")
