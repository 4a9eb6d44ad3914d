"""RabbitMQ, NATS JetStream, beanstalkd and Temporal."""

from dataclasses import replace
from datetime import timedelta
from typing import ClassVar
from urllib.parse import quote

import pytest

from tests.scalers.harness import Case, Harness
from tests.support.brokers import HOST, BeanstalkdServer, NatsServer, TemporalServer
from tests.support.waiting import eventually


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

    async def parity_cases(self):
        yield Case("activation", {"activationValue": 3, "value": 2.5, "timeout": 10})
        yield Case("no such tube", {"tube": "none(+$)"})
        await self.add(2, delay=600)
        yield Case("delayed left out")
        yield Case("delayed", {"includeDelayed": True})


class NatsJetStream(Harness):
    type = "nats-jetstream"
    server = staticmethod(NatsServer)
    includes_held = tells_held = True
    parity_differences: ClassVar = {
        "only the other sends ?config=true": "The count needs no configuration of the streams.",
    }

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

    async def parity_cases(self):
        yield Case("activation", {"activationLagThreshold": 3, "lagThreshold": 2})
        yield Case("by ID", {"account": None, "accountID": "$G"})
        where = {"natsServerMonitoringEndpoint": f"{HOST}:{self.port}", "account": "$G"}
        yield Case("from a Secret", dict.fromkeys(where), where)
        yield Case("no such consumer", {"consumer": "none"}, fails=True)
        yield Case("no such stream", {"stream": "none"}, fails=True)
        yield Case("no such account", {"account": "none"}, fails=True)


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

    def parity_base(self):
        return Case("", {"mode": "QueueLength", "value": 2})

    async def parity_cases(self):
        yield Case("activation", {"activationValue": 3, "value": 0.5})
        yield Case("queueLength", {"mode": None, "value": None, "queueLength": 7})
        yield Case("vhost", {"vhostName": "/"})
        user, password = self.server.user, self.server.password
        host = f"{self.scheme}://{user}:{quote(password, safe='')}@{HOST}:{self.port}/%2F"
        no_login = {"username": None, "password": None}
        yield Case("login in the host", {"host": None}, no_login | {"host": host})
        from_env = {"usernameFromEnv": "U", "passwordFromEnv": "P"}
        yield Case("from variables", from_env, no_login, env={"U": user, "P": password})
        yield Case("no such queue", {"queueName": "none"}, fails=True)


class RabbitHttp(RabbitAmqp):
    scheme = "http"
    includes_held = tells_held = True
    endless: ClassVar = {}
    parity_differences: ClassVar = {
        (
            "only jobtide sends ?columns=",
            "only jobtide sends ?sort=name",
            "only the other sends ?pagination=false",
            "two pages: only the other fails",
        ): "jobtide asks only for the columns that it uses, and reads every page of matches.",
        (
            "only jobtide asks GET /api/consumers/",
            "only jobtide asks GET /api/vhosts/*/channels",
        ): "It also asks who holds messages.",
    }

    def wait_for(self, statistic, value, queue=None):
        path = f"queues/%2F/{queue or self.name}"
        eventually(lambda: self.server.api("GET", path).get(statistic), value)

    def parity_base(self):
        """jobtide asks more about a queue that has no statistics yet."""
        return replace(super().parity_base(), before=lambda: self.wait_for("consumers", 0))

    async def parity_cases(self):
        async for case in super().parity_cases():
            yield case
        await self.channel.queue_declare(other := f"{self.name}-other", durable=True)
        await self.add(2, other)
        await self.take(1)
        self.wait_for("messages", 2, other)
        self.wait_for("messages_unacknowledged", 1)
        yield Case("ready only", {"excludeUnacknowledged": True})
        regex = {"useRegex": True, "queueName": f"^{self.name}.*"}
        for operation in ("sum", "avg", "max"):
            yield Case(operation, regex | {"operation": operation})
        yield Case("no match", regex | {"queueName": "^none$"})
        yield Case("two pages", regex | {"pageSize": 1})
        await self.channel.queue_declare(idle := f"idle-{self.name}", durable=True)
        self.wait_for("messages", 0, idle)
        for mode in ("MessageRate", "DeliverGetRate", "PublishedToDeliveredRatio"):
            yield Case(mode, {"queueName": idle, "mode": mode})
        yield Case(
            "ExpectedQueueConsumptionTime",
            {"queueName": idle, "mode": "ExpectedQueueConsumptionTime"},
        )


class Temporal(Harness):
    type = "temporal"
    marks = pytest.mark.slow
    server = staticmethod(TemporalServer)
    includes_held = False
    parity_differences: ClassVar = {
        "only the other asks gRPC */GetSystemInfo": "jobtide does not ask what the server can do.",
        (
            "only jobtide sends field 2.2=1 ",
            "only jobtide sends field 7=010203",
            "only the other sends field 7=020103",
        ): "With the older versioning, it spells out the default kind and sorts the task types.",
    }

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

    async def parity_cases(self):
        yield Case("activation", {"activationTargetQueueSize": 3, "targetQueueSize": 2})
        for kinds in ("workflow", "activity", "workflow,activity,nexus"):
            yield Case(kinds, {"queueTypes": kinds})
        yield Case("unversioned", {"selectUnversioned": True})
        yield Case("all active", {"selectAllActive": True})
        yield Case("a build", {"buildId": "one"})
        env = {"QUEUE": self.name}
        yield Case("from variables", {"taskQueue": None, "taskQueueFromEnv": "QUEUE"}, env=env)
        version = {"workerDeploymentName": "none", "workerDeploymentBuildId": "one"}
        yield Case("no such deployment", version, fails=True)
        yield Case("no such namespace", {"namespace": "none"}, fails=True)

    def poll(self, **fields):
        from temporalio.api.workflowservice.v1 import PollWorkflowTaskQueueRequest

        request = PollWorkflowTaskQueueRequest(
            namespace="default", task_queue={"name": self.name}, identity="worker", **fields
        )
        return self.client.workflow_service.poll_workflow_task_queue(request)
