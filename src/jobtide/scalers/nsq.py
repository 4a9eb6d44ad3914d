"""Counts the messages of an NSQ channel, on each nsqd that nsqlookupd names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Annotated

import msgspec

from jobtide.net import Address
from jobtide.scalers.common import dsn
from jobtide.scalers.common.concurrency import gather
from jobtide.scalers.common.holders import Holders
from jobtide.scalers.common.http import HttpSettings, HttpTrigger
from jobtide.scalers.common.tls import Tls
from jobtide.triggers import Activation, E, Key, M, Problem, Reading, Target, TriggerError

_MOST_NODES = 500


class _Tls(Tls, frozen=True, kw_only=True):
    unsafe_ssl: Annotated[bool, Key("Do not check the servers' certificates.", M, E)] = False


class NsqSettings(HttpSettings, frozen=True, kw_only=True):
    learns_hosts = True
    held_in_count = False
    evidence = "split"

    lookups: Annotated[
        str, Key("Each nsqlookupd, as host:port,host:port.", M, E, name="nsqLookupdHTTPAddresses")
    ]
    topic: Annotated[str, Key("The topic. One that does not exist is empty.", M, E)]
    channel: Annotated[str, Key("The channel. Until it exists, the topic is counted.", M, E)]
    depth_threshold: Annotated[Target, Key("Messages for one Job.", M, E)] = 10
    activation_depth_threshold: Annotated[
        Activation, msgspec.Meta(ge=0), Key("No Job starts until the count is above this.", M, E)
    ] = 0
    use_https: Annotated[bool, Key("Use TLS, with nsqlookupd and with nsqd.", M, E)] = False
    tls: _Tls

    @property
    def uses_tls(self) -> bool:
        return self.use_https

    def addresses(self) -> list[Address]:
        port = 443 if self.use_https else 80
        return [dsn.parse_address(each, port) for each in dsn.split_list(self.lookups.strip(", "))]

    def host_and_port(self) -> Address:
        return self.addresses()[0]

    def hosts(self) -> Iterable[str]:
        return [address.host for address in self.addresses()]

    def problems(self) -> Iterator[Problem]:
        return dsn.problems_in("nsqLookupdHTTPAddresses", self.addresses)


class _Producer(msgspec.Struct):
    broadcast_address: str
    http_port: int


class _Lookup(msgspec.Struct):
    producers: tuple[_Producer, ...]


class _Client(msgspec.Struct):
    hostname: str
    """The client's IP address, if it gave no name."""
    in_flight_count: int


class _Channel(msgspec.Struct):
    channel_name: str
    depth: int
    in_flight_count: int = 0
    paused: bool = False
    clients: tuple[_Client, ...] | None = None


class _Topic(msgspec.Struct):
    topic_name: str
    depth: int
    channels: tuple[_Channel, ...] | None


class _Stats(msgspec.Struct):
    topics: tuple[_Topic, ...] | None


class Nsq(HttpTrigger[NsqSettings]):
    """Deferred messages are not counted. nsqd moves them to the channel when they are due."""

    settings_type = NsqSettings
    scaler_name = "nsqScaler"
    metric_format = "nsq-{topic}-{channel}"
    deadline_timeouts = 3

    async def start(self) -> None:
        await super().start()
        self._holders = Holders(self.context)

    async def read(self) -> Reading:
        found = await gather(map(self._nodes, self.settings.addresses()))
        nodes = list(set[Address]().union(*found))
        if len(nodes) > _MOST_NODES:
            raise TriggerError(f"the topic is on over {_MOST_NODES} nodes")
        channels = await gather(self._channel(node, include_clients="false") for node in nodes)
        busy = [node for node, each in zip(nodes, channels, strict=True) if each.in_flight_count]
        waiting = sum(each.depth for each in channels if not each.paused)
        held = sum(each.in_flight_count for each in channels)
        holders = await self._holders.of(held, lambda: self._clients(busy))
        return self.settings.reading(waiting, waiting=waiting, held=held, holders=holders)

    async def _nodes(self, lookup: Address) -> list[Address]:
        params = {"topic": self.settings.topic}
        reply = await self.request(self._url(lookup, "lookup"), params=params, check=False)
        # Any other server, nsqd included, answers this path with 404 too.
        if reply.status == 404 and b"TOPIC_NOT_FOUND" in reply.body:
            return []
        producers = reply.check().json(_Lookup).producers
        try:
            return [dsn.address(each.broadcast_address, str(each.http_port)) for each in producers]
        except dsn.DsnError:
            raise TriggerError(f"{lookup}: names an nsqd whose address is not valid") from None

    async def _clients(self, nodes: list[Address]) -> list[str]:
        name = self.settings.channel
        channels = await gather(self._channel(node, channel=name) for node in nodes)
        clients = (client for each in channels for client in each.clients or ())
        return [client.hostname for client in clients if client.in_flight_count > 0]

    async def _channel(self, node: Address, **params: str) -> _Channel:
        """A topic keeps its messages until a first worker subscribes and so makes a channel."""
        settings = self.settings
        params |= {"format": "json", "include_mem": "false", "topic": settings.topic}
        stats = await self.fetch(_Stats, self._url(node, "stats"), params=params)
        topics = [each for each in stats.topics or () if each.topic_name == settings.topic]
        channels = (each for topic in topics for each in topic.channels or ())
        unmade = _Channel(settings.channel, depth=sum(topic.depth for topic in topics))
        return next((each for each in channels if each.channel_name == settings.channel), unmade)

    def _url(self, server: Address, page: str) -> str:
        return f"{'https' if self.settings.use_https else 'http'}://{server}/{page}"
