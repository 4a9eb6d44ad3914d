"""RabbitMQ, NATS JetStream, beanstalkd and Temporal."""

from datetime import timedelta
from typing import ClassVar

import pytest

from tests.scalers.harness import Harness
from tests.support.brokers import HOST, BeanstalkdServer, NatsServer, TemporalServer


class Beanstalkd(Harness):
    type = "beanstalkd"
    server = staticmethod(BeanstalkdServer)
    includes_held = tells_held = True
    endless: ClassVar = {"head": b"OK 999999999\r\n"}

    async def start(self):
        self.port = self.server.port
        connection = self.stack.enter_context(self.server.connect())
        self._lines = self.stack.enter_context(connection.makefile("rw", newline="\r\n"))
        self.say(f"use {self.name}")
        self.say(f"watch {self.name}")

    def say(self, command):
        print(command, file=self._lines, flush=True)
        return self._lines.readline().split()

    def metadata(self, port):
        return {"server": f"{HOST}:{port}", "tube": self.name, "value": 1}

    async def add(self, n, delay=0):
        for _ in range(n):
            assert self.say(f"put 0 {delay} 600 1\nx")[0] == "INSERTED"

    async def take(self, n):
        for _ in range(n):
            word, self.last_taken, _ = self.say("reserve-with-timeout 0")
            assert (word, self._lines.readline()) == ("RESERVED", "x\r\n")


class NatsJetStream(Harness):
    type = "nats-jetstream"
    server = staticmethod(NatsServer)
    includes_held = tells_held = True

    async def start(self, replicas=1, **consumer):
        import nats
        from nats.js.api import ConsumerConfig

        self.port = self.server.port
        client = await nats.connect(self.server.url)
        self.stack.push_async_callback(client.close)
        self.jetstream = client.jetstream(timeout=30)
        await self.jetstream.add_stream(name=self.name, num_replicas=replicas)
        config = ConsumerConfig(**consumer)
        self.worker = await self.jetstream.pull_subscribe(self.name, "workers", self.name, config)

    def metadata(self, port):
        where = {"natsServerMonitoringEndpoint": f"{HOST}:{port}", "account": "$G"}
        return where | {"stream": self.name, "consumer": "workers"}

    async def add(self, n):
        for _ in range(n):
            await self.jetstream.publish(self.name, b"x")

    async def take(self, n):
        return [(await self.worker.fetch(1, timeout=30))[0] for _ in range(n)]


class RabbitAmqp(Harness):
    type = "rabbitmq"
    marks = pytest.mark.slow
    server = "rabbit_server"
    includes_held = False
    scheme = "amqp"
    wrong_password: ClassVar = {"password": "not-the-password"}
    endless: ClassVar = {"head": b"\x01\x00\x00\x7f\xff\xff\xff"}

    async def start(self):
        import aiormq
        from yarl import URL

        server = self.server
        self.port = server.port if self.scheme == "amqp" else server.http_port
        url = URL(f"amqp://{HOST}:{server.port}").with_user(server.user)
        connection = await aiormq.connect(url.with_password(server.password))
        self.stack.push_async_callback(connection.close)
        self.channel = await connection.channel()
        await self.channel.queue_declare(self.name, durable=True)

    def metadata(self, port):
        return {"host": f"{self.scheme}://{HOST}:{port}", "queueName": self.name}

    def parameters(self, port):
        return {"username": self.server.user, "password": self.server.password}

    async def add(self, n, queue=None):
        for _ in range(n):
            await self.channel.basic_publish(b"x", routing_key=queue or self.name)

    async def take(self, n):
        for _ in range(n):
            assert (await self.channel.basic_get(self.name)).body == b"x"


class RabbitHttp(RabbitAmqp):
    scheme = "http"
    includes_held = tells_held = True
    endless: ClassVar = {}


class Temporal(Harness):
    type = "temporal"
    marks = pytest.mark.slow
    server = staticmethod(TemporalServer)
    includes_held = False

    async def start(self):
        from temporalio.client import Client

        self.port = self.server.port
        self.client = await Client.connect(self.server.address)
        self._started = 0

    def metadata(self, port):
        return {"endpoint": f"{HOST}:{port}", "taskQueue": self.name}

    async def add(self, n, **options):
        # By default a task that was taken comes back after 10 s.
        options["task_timeout"] = timedelta(minutes=2)
        for _ in range(n):
            self._started += 1
            await self.client.start_workflow(
                "work", id=f"{self.name}-{self._started}", task_queue=self.name, **options
            )

    async def take(self, n):
        for _ in range(n):
            assert (await self.poll()).task_token

    def poll(self, **fields):
        from temporalio.api.workflowservice.v1 import PollWorkflowTaskQueueRequest

        request = PollWorkflowTaskQueueRequest(
            namespace="default", task_queue={"name": self.name}, identity="worker", **fields
        )
        return self.client.workflow_service.poll_workflow_task_queue(request)
