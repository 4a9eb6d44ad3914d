"""Counts a JetStream consumer's messages, through the NATS monitoring port."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Set
from typing import Annotated, TypeVar

import msgspec

from jobtide.auth.credentials import AuthError
from jobtide.net import Address, NetError
from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.concurrency import gather
from jobtide.scalers.common.dsn import DsnError
from jobtide.scalers.common.http import HttpSettings, HttpTrigger
from jobtide.triggers import A, Activation, Key, M, Problem, Reading, Target, TriggerError

T = TypeVar("T")

# By default a server lists only 1,024 accounts.
_MOST_ACCOUNTS = "1000000"


class NatsJetStreamSettings(HttpSettings, frozen=True, kw_only=True):
    learns_hosts = True
    held_in_count = True
    evidence = "counter"

    nats_server_monitoring_endpoint: Annotated[str, Key("As host:port, usually 8222.", A, M)]
    stream: Annotated[str, Key("The stream.")]
    consumer: Annotated[str, Key("The consumer.")]
    account: Annotated[str, Key("The account's name; $G where none is configured.", A, M)] = ""
    account_id: Annotated[str, Key("Instead, its ID.", A, M, name="accountID")] = ""
    lag_threshold: Annotated[Target, Key("Messages for one Job.")] = 10
    activation_lag_threshold: Activation = 0
    use_https: Annotated[bool, Key("The monitoring port uses TLS.")] = False

    @property
    def uses_tls(self) -> bool:
        return self.use_https

    def host_and_port(self) -> Address:
        port = 443 if self.use_https else 80
        return parts.parse_address(self.nats_server_monitoring_endpoint, port)

    def problems(self) -> Iterator[Problem]:
        yield from parts.problems_in("natsServerMonitoringEndpoint", self.host_and_port)
        if not (self.account or self.account_id):
            yield Problem(
                "account|accountID", "is required, unless accountID is given; the default is $G"
            )

    def unused(self, given: Set[str]) -> Iterator[str]:
        yield from super().unused(given)
        if self.account_id:
            yield "account"


class _Cluster(msgspec.Struct, frozen=True):
    leader: str = ""
    cluster_size: int = 0
    urls: tuple[str, ...] = ()


class _Delivered(msgspec.Struct):
    consumer_seq: int


class _Consumer(msgspec.Struct):
    name: str
    num_pending: int
    num_ack_pending: int
    delivered: _Delivered
    created: str = ""
    cluster: _Cluster = _Cluster()


class _Stream(msgspec.Struct):
    name: str
    consumer_detail: tuple[_Consumer, ...] = ()


class _Account(msgspec.Struct):
    id: str
    name: str
    stream_detail: tuple[_Stream, ...] = ()


class _Jsz(msgspec.Struct):
    server_id: str
    account_details: tuple[_Account, ...] = ()
    meta_cluster: _Cluster = _Cluster()


class _Varz(msgspec.Struct):
    server_id: str
    server_name: str
    connect_urls: tuple[str, ...] = ()
    cluster: _Cluster = _Cluster()


class NatsJetStream(HttpTrigger[NatsJetStreamSettings]):
    settings_type = NatsJetStreamSettings
    scaler_name = "natsJetStreamScaler"
    metric_format = "nats-jetstream-{stream}"
    # Leaves time to look for the leader while a server is silent.
    deadline_timeouts = 4

    async def start(self) -> None:
        await super().start()
        settings = self.settings
        self._server = settings.host_and_port()
        self._account = settings.account_id or settings.account
        """The ID, once it is known. Under an operator it is a public key, and not the name."""
        self._account_seen = False
        self._leader_id = ""
        """Of the server that last gave the counts. It is new at each start."""
        self._names: dict[str, str] = {}
        """The names of the cluster's servers, by ID. Only a consumer's leader knows its counts."""

    async def read(self) -> Reading:
        consumer = await self._consumer()
        delivered = consumer.delivered.consumer_seq
        waiting, held = consumer.num_pending, consumer.num_ack_pending
        # A message that is due for redelivery still counts as unacknowledged, until a worker asks
        # for it. With nothing else waiting, calling it held would mean that no worker ever does.
        apart = bool(waiting or not held)
        return self.settings.reading(
            waiting + held,
            waiting=waiting if apart else None,
            held=held if apart else None,
            taken=delivered,
            # A consumer that is made again counts from zero, and a restart can lose deliveries.
            checkpoint=f"{self._leader_id} {consumer.created} {delivered}",
            needs_reclaim=True,
        )

    async def _consumer(self) -> _Consumer:
        try:
            jsz = await self._jsz(self._server)
        except NetError:
            if self._server == self.settings.host_and_port():
                raise
        else:
            if consumer := self._led_by(jsz):
                return consumer
            if jsz.meta_cluster.cluster_size <= 1:
                raise self._missing("has no")
        servers = await self._servers()
        for server, found in zip(servers, await gather(map(self._try, servers)), strict=True):
            if found:
                self._server = server
                return found
        raise self._missing("no server of the cluster that could be reached leads")

    def _led_by(self, jsz: _Jsz) -> _Consumer | None:
        settings, alone = self.settings, jsz.meta_cluster.cluster_size <= 1
        consumers = (
            consumer
            for account in jsz.account_details
            for stream in account.stream_detail
            if stream.name == settings.stream
            for consumer in stream.consumer_detail
            if consumer.name == settings.consumer
        )
        name = self._names.get(jsz.server_id)
        found = next((each for each in consumers if alone or each.cluster.leader == name), None)
        if found:
            self._leader_id = jsz.server_id
        return found

    async def _servers(self) -> list[Address]:
        """Where the cluster's monitoring ports may be. Servers do not tell those of their peers."""
        given = self.settings.host_and_port()
        varz = await self._get(given, "varz", _Varz)
        hosts = [parts.split_address(url)[0] for url in varz.connect_urls]
        if not hosts:
            routes = [parts.split_address(url)[0] for url in varz.cluster.urls]
            # As a StatefulSet's pods are named under its Service.
            pods = [route.partition(".")[0] for route in routes if route[:1].isalpha()]
            hosts = routes + [f"{pod}.{given.host}" for pod in pods]
        self._names.clear()
        hosts = list(dict.fromkeys([given.host, *hosts]))[: parts.MAX_HOSTS]
        return [Address(host, given.port) for host in hosts]

    async def _try(self, server: Address) -> _Consumer | None:
        try:
            async with asyncio.timeout(self.context.policy.timeout_s):
                varz = await self._get(parts.parse_address(str(server)), "varz", _Varz)
                self._names[varz.server_id] = varz.server_name
                return self._led_by(await self._jsz(server))
        except (NetError, AuthError, DsnError, TimeoutError):
            return None

    async def _jsz(self, server: Address) -> _Jsz:
        """With no account but the trigger's."""
        jsz = await self._jsz_of(server, self._account)
        if jsz.account_details or self.settings.account_id:
            return jsz
        listed = await self._get(server, "jsz", _Jsz, accounts="true", limit=_MOST_ACCOUNTS)
        ids = [each.id for each in listed.account_details if each.name == self.settings.account]
        if len(ids) > 1:
            raise TriggerError(f"is the name of {len(ids)} accounts; set accountID", key="account")
        return await self._jsz_of(server, ids[0]) if ids else jsz

    async def _jsz_of(self, server: Address, account: str) -> _Jsz:
        jsz = await self._get(server, "jsz", _Jsz, acc=account, consumers="true")
        # Asked for an ID that it does not have, an older server lists every account.
        jsz.account_details = tuple(each for each in jsz.account_details if each.id == account)
        if jsz.account_details:
            self._account, self._account_seen = account, True
        return jsz

    async def _get(self, server: Address, page: str, shape: type[T], **params: str) -> T:
        scheme = "https" if self.settings.use_https else "http"
        return await self.fetch(shape, f"{scheme}://{server}/{page}", params=params)

    def _missing(self, lead_in: str) -> TriggerError:
        settings = self.settings
        account = f'account "{settings.account_id or settings.account}"'
        if not self._account_seen:
            fix = "check it, or under an operator set accountID to the account's public key"
            return TriggerError(f"found no {account} that uses JetStream; {fix}", setup=True)
        stream = f'stream "{settings.stream}" in {account}'
        return TriggerError(f'{lead_in} consumer "{settings.consumer}" of {stream}')
