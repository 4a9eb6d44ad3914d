"""Kafka: a consumer group's lag, read without joining the group."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from typing import Annotated, Any

from jobtide.net import Address, NetError
from jobtide.runtime.clock import monotonic
from jobtide.scalers.common.concurrency import gather
from jobtide.scalers.common.dsn import DsnError, parse_address
from jobtide.scalers.kafka.brokers import Brokers, check
from jobtide.scalers.kafka.lag import LagCounter, LagRules, Offsets, Partition
from jobtide.scalers.kafka.sasl import Authenticator, LoginSettings
from jobtide.triggers import E, Key, M, Problem, Reading, Settings, Trigger, TriggerError
from jobtide.triggers.settings import CloudLogin

_UNKNOWN_TOPIC = 3
_OLDEST, _NEWEST = -2, -1


class KafkaSettings(Settings, frozen=True, kw_only=True):
    learns_hosts = True
    held_in_count = True

    bootstrap_servers: Annotated[tuple[str, ...], Key("Brokers, each as host:port.", M, E)]
    consumer_group: Annotated[str, Key("The workers' consumer group.", M, E)]
    topic: Annotated[
        tuple[str, ...], Key("The topics. By default, all that the group has commits for.", M, E)
    ] = ()
    version: Annotated[str, Key("Has no effect: each broker is asked what it speaks.")] = ""
    rules: LagRules
    login: LoginSettings

    def problems(self) -> Iterator[Problem]:
        with suppress(DsnError):
            if self.addresses:
                return
        yield Problem("bootstrapServers", "use host:port, with commas between brokers")

    def warnings(self) -> Iterator[Problem]:
        if self.rules.partition_limitation and not self.topic:
            yield Problem("topic", "is not set, so partitionLimitation has no effect")

    def unused(self, given: Set[str]) -> Iterator[str]:
        if "topic" not in given:
            yield "partitionLimitation"

    def hosts(self) -> Iterator[str]:
        return (address.host for address in self.addresses)

    def cloud_login(self, given: Set[str]) -> CloudLogin | None:
        return CloudLogin("aws") if self.login.uses_iam else None

    @property
    def addresses(self) -> list[Address]:
        return [parse_address(server, 9092) for server in self.bootstrap_servers]


class Kafka(Trigger[KafkaSettings]):
    """Counts the messages after a consumer group's commits."""

    settings_type = KafkaSettings
    libraries = ("aiokafka",)
    extra = "kafka"
    scaler_name = "kafkaScaler"
    min_interval_s = 1.0

    @property
    def endpoint(self) -> str:
        return str(self.settings.addresses[0])

    @property
    def metric(self) -> str:
        return f"kafka-{','.join(self.settings.topic) or self.settings.consumer_group + '-topics'}"

    @property
    def deadline_s(self) -> float:
        """Time for every bootstrap server to fail, and then for the requests."""
        return super().deadline_s * (len(self.settings.bootstrap_servers) + 3)

    async def start(self) -> None:
        self._brokers = Brokers(Authenticator(self.settings.login, self.context), self.context)
        self.context.defer(self._brokers.aclose)
        self._counter = LagCounter(self.settings.rules)
        self._seeds = self.settings.addresses

    async def read(self) -> Reading:
        coordinator, topics = await self._coordinator(), self.settings.topic
        # Commits come before ends, so that none is ahead of its partition's end.
        if topics:
            leaders = await self._leaders(coordinator, topics)
            commits = await self._commits(coordinator, leaders)
        else:
            commits = await self._commits(coordinator, None)
            leaders = await self._leaders(coordinator, {topic for topic, _ in commits})
        starts = await self._offsets(leaders, _OLDEST)
        ends = await self._offsets(leaders, _NEWEST)
        offsets = {each: Offsets(ends[each], commits.get(each), starts[each]) for each in leaders}
        return self._counter.reading(offsets, monotonic())

    async def _coordinator(self) -> Address:
        from aiokafka.protocol.coordination import FindCoordinatorRequest

        request, failures = FindCoordinatorRequest(self.settings.consumer_group, 0), []
        for seed in self._seeds:
            try:
                reply = await self._brokers.ask(seed, request)
            except NetError as error:
                failures.append(str(error))
                continue
            self._seeds = sorted(self._seeds, key=lambda other: other != seed)
            check(reply.error_code, seed)
            return Address(reply.host, reply.port)
        raise NetError("; ".join(failures))

    async def _leaders(self, broker: Address, topics: Iterable[str]) -> dict[Partition, Address]:
        from aiokafka.protocol.metadata import MetadataRequest

        settings, leaders = self.settings, {}
        request = MetadataRequest(sorted(topics), allow_auto_topic_creation=False)
        reply = await self._brokers.ask(broker, request)
        brokers = {node: Address(host, port) for node, host, port, *_ in reply.brokers}
        for code, topic, *_, partitions in reply.topics:
            # A group's commits can outlive a topic.
            if settings.topic or code != _UNKNOWN_TOPIC:
                check(code, broker)
            for _, number, leader, *_ in partitions:
                if settings.topic and not settings.rules.selects(number):
                    continue
                if leader not in brokers:
                    raise TriggerError(f"{broker}: partition {number} has no leader")
                leaders[Partition(topic, number)] = brokers[leader]
        if settings.topic and not leaders:
            raise TriggerError("matches none of the partitions", key="partitionLimitation")
        return leaders

    async def _commits(
        self, coordinator: Address, partitions: Iterable[Partition] | None
    ) -> dict[Partition, int]:
        from aiokafka.protocol.commit import OffsetFetchRequest

        wanted = None if partitions is None else list(_by_topic(partitions).items())
        request = OffsetFetchRequest(self.settings.consumer_group, wanted)
        reply, commits = await self._brokers.ask(coordinator, request), {}
        check(getattr(reply, "error_code", 0), coordinator)
        for partition, (offset, _, code) in _rows(reply):
            check(code, coordinator)
            if offset >= 0:
                commits[partition] = offset
        return commits

    async def _offsets(self, leaders: Mapping[Partition, Address], at: int) -> dict[Partition, int]:
        from aiokafka.protocol.offset import OffsetRequest

        async def ask(leader: Address) -> list[tuple[Partition, int]]:
            led = _by_topic(each for each, its in leaders.items() if its == leader)
            wanted = [(topic, [(n, at) for n in numbers]) for topic, numbers in led.items()]
            rows = list(_rows(await self._brokers.ask(leader, OffsetRequest(-1, 0, wanted))))
            for _, (code, *_) in rows:
                check(code, leader)
            return [(partition, fields[-1]) for partition, fields in rows]

        return dict(row for rows in await gather(map(ask, set(leaders.values()))) for row in rows)


class ApacheKafka(Kafka):
    """The same as kafka."""

    scaler_name = "apacheKafkaScaler"


def _by_topic(partitions: Iterable[Partition]) -> dict[str, list[int]]:
    topics = defaultdict(list)
    for topic, number in partitions:
        topics[topic].append(number)
    return topics


def _rows(reply: Any) -> Iterator[tuple[Partition, list[Any]]]:
    for topic, partitions in reply.topics or ():
        for number, *fields in partitions:
            yield Partition(topic, number), fields
