"""librdkafka's mock cluster of three brokers. Its topics have four partitions."""

import contextlib
from typing import ClassVar

from confluent_kafka import Consumer, Producer, TopicPartition

from tests.scalers.harness import Case
from tests.scalers.kafka.front import PASSWORD, USER, Front
from tests.scalers.kafka.realm import REALM, Realm
from tests.scalers.stand_in import StandIn


@contextlib.contextmanager
def mock_cluster(_):
    with Producer({"test.mock.num.brokers": 3, "log_level": 0, "linger.ms": 0}) as producer:
        yield producer


class Kafka(StandIn):
    type = "kafka"
    server = staticmethod(mock_cluster)
    redirects = True
    wrong_password: ClassVar = {"password": "not-the-password"}
    endless: ClassVar = {"head": b"\x7f\xff\xff\xff"}
    sasl = "plaintext"

    async def listen(self):
        self.brokers = [each.port for each in self.server.list_topics(timeout=30).brokers.values()]
        self.front = Front(self.brokers)
        self.create(self.name)
        await self.front.up()
        self.stack.push_async_callback(self.front.down)
        return self.front.ports[self.brokers[0]]

    def create(self, topic):
        self.server.list_topics(topic, timeout=30)
        self.front.topics.append(topic)

    def metadata(self, port):
        return {
            "bootstrapServers": f"127.0.0.1:{port}",
            "consumerGroup": self.name,
            "topic": self.name,
            "offsetResetPolicy": "earliest",
        }

    def parameters(self, port):
        return {"sasl": self.sasl, "username": USER, "password": PASSWORD}

    async def add(self, n, topic=None):
        for i in range(n):
            self.server.produce(topic or self.name, b"work", partition=i % 4)
        assert self.server.flush(30) == 0

    def overflow(self, n):
        """Writes to partition 0, where the mock's limit of 5 MiB retains only the last two."""
        settings = {"bootstrap.servers": f"127.0.0.1:{self.brokers[0]}", "linger.ms": 0}
        with Producer(settings | {"message.max.bytes": 3 * 2**20}) as producer:
            for _ in range(n):
                producer.produce(self.name, bytes(2 * 2**20), partition=0)
                assert producer.flush(30) == 0

    def worker(self):
        settings = {"group.id": self.name, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        return Consumer(settings | {"bootstrap.servers": f"127.0.0.1:{self.brokers[0]}"})

    async def take(self, n):
        with self.worker() as worker:
            worker.assign([TopicPartition(self.name, number, 0) for number in range(4)])
            assert len(worker.consume(n, 30)) == n

    def commit(self, *offsets, topic=None):
        with self.worker() as worker:
            each = [TopicPartition(topic or self.name, *pair) for pair in enumerate(offsets)]
            worker.commit(offsets=each, asynchronous=False)

    def parity_ports(self):
        return self.front.ports.values()

    async def parity_cases(self):
        latest = {"offsetResetPolicy": "latest"}
        yield Case("no commit", latest)
        yield Case("no commit, to zero", latest | {"scaleToZeroOnInvalidOffset": True})
        yield Case("earliest, to zero", {"scaleToZeroOnInvalidOffset": True})
        await self.add(18)
        self.commit(1, 2, 5, 4)
        yield Case("commits", latest | {"activationLagThreshold": 9})
        yield Case("more than the partitions", {"lagThreshold": 1})
        yield Case("idle consumers", {"lagThreshold": 1, "allowIdleConsumers": True})
        yield Case("partitions with lag", {"lagThreshold": 1, "limitToPartitionsWithLag": True})
        yield Case("some partitions", {"partitionLimitation": "1-2"})
        yield Case("SCRAM", parameters={"sasl": "scram_sha256"})
        # For every topic, KEDA's apache-kafka describes the group, which the mock cannot do.
        if self.type == "kafka":
            yield Case("every topic", {"topic": None})
            yield Case("evenly", {"lagThreshold": 3, "ensureEvenDistributionOfPartitions": True})
        if self.type == "kafka":
            realm = self.front.realm = self.stack.enter_context(Realm(self.folder))
            self.front.mechanisms.append("GSSAPI")
            login = {"sasl": "gssapi", "realm": REALM, "kerberosConfig": realm.profile}
            yield Case("Kerberos", parameters=login)
            keytab = {"username": "other", "password": None, "keytab": realm.keytab("other")}
            yield Case("a keytab", parameters=login | keytab)
            yield Case("Kerberos refused", parameters=login | self.wrong_password, fails=True)
        self.front.needs_login = False
        yield Case("no sign-in", parameters=dict.fromkeys(["sasl", "username", "password"]))


class ApacheKafka(Kafka):
    type = "apache-kafka"
    sasl = "scram_sha512"
