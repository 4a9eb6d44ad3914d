"""Counts the documents of a MongoDB collection that match a query."""

from __future__ import annotations

import functools
import json
from collections.abc import AsyncGenerator, Iterator, Set
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import quote

from msgspec.structs import replace

from jobtide.manifests.problems import Problem
from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.queries import Queries, reading
from jobtide.scalers.common.tls import TLS_KEYS, Tls
from jobtide.scalers.common.wakeups import ListeningTrigger, Wakeups
from jobtide.scalers.mongodb import dsn as mongodb
from jobtide.triggers import A, Activation, E, Key, M, Reading, Settings, Target, TriggerError

if TYPE_CHECKING:
    from jobtide.scalers.mongodb.client import Client

_QUERY_KEYS = ("query", "heldQuery")
_A_FILTER = 'use a JSON object such as {"state": "new"}'


class MongoDbSettings(Settings, frozen=True, kw_only=True):
    learns_hosts = True

    db_name: Annotated[str, Key("The database.", A, M)]
    collection: Annotated[str, Key("The collection.")]
    queries: Queries
    query_value: Annotated[Target, Key("Documents for one Job.")]
    activation_query_value: Activation = 0
    connection_string: Annotated[
        str, Key("A URL. Stands for the next five keys.", A, M, E, secret=True)
    ] = ""
    scheme: Annotated[Literal["mongodb", "mongodb+srv"], Key("The URL's scheme.", A, M)] = "mongodb"
    host: Annotated[str, Key("The server.", A, M)] = ""
    port: Annotated[str, Key("Its port; 27017 if not given.", A, M)] = ""
    username: Annotated[str, Key("A user of dbName.", A, M)] = ""
    password: Annotated[str, Key("That user's password.", A, M, E, secret=True)] = ""
    watch_changes: Annotated[
        bool, Key("Read at each change, by a change stream. Needs a replica set. Only in jobtide.")
    ] = False
    use_tls: Annotated[
        Literal["enable", "disable"], Key("Use TLS, whatever the URL says.", A, name="tls")
    ] = "disable"
    tls: Tls

    def dsn(self) -> mongodb.MongoDsn:
        if self.connection_string:
            return mongodb.parse(self.connection_string)
        srv = self.scheme == "mongodb+srv"
        server = parts.host_name(self.host) if srv else parts.address(self.host, self.port, 27017)
        dsn = mongodb.parse(f"{self.scheme}://{server}/{quote(self.db_name, safe='')}")
        return replace(dsn, user=self.username, password=self.password)

    def problems(self) -> Iterator[Problem]:
        if self.connection_string or self.host:
            key = "connectionString" if self.connection_string else "host"
            yield from parts.problems_in(key, self.dsn)
        else:
            yield Problem("connectionString|host", "is required, unless host is given")
        for key, text in zip(_QUERY_KEYS, self.queries.texts, strict=False):
            if not _is_object(text):
                yield Problem(key, _A_FILTER)

    def unused(self, given: Set[str]) -> Iterator[str]:
        if "connectionString" in given:
            yield from ("scheme", "host", "port", "username", "password")
        elif self.scheme == "mongodb+srv":
            yield "port"
        if dsn := parts.parsed(self.dsn):
            if dsn.tls:
                yield "tls"
            elif self.use_tls == "disable":
                yield from TLS_KEYS
            if not dsn.check_certificate:
                yield "unsafeSsl"

    def hosts(self) -> list[str]:
        return [address.host for address in self.dsn().addresses]


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


class MongoDb(ListeningTrigger[MongoDbSettings]):
    settings_type = MongoDbSettings
    libraries = ("pymongo",)
    extra = "mongodb"
    scaler_name = "mongoDBScaler"
    metric_format = "mongodb-{collection}"
    min_interval_s = 1.0
    _client: Client | None = None

    async def start(self) -> None:
        from jobtide.scalers.mongodb.client import Client, connect

        context, settings, dsn = self.context, self.settings, self.settings.dsn()
        self._filters = list(map(_filter, _QUERY_KEYS, settings.queries.texts))
        tls = settings.tls if dsn.check_certificate else replace(settings.tls, unsafe_ssl=True)
        secure = None
        if dsn.tls or settings.use_tls == "enable":
            secure = tls.context(context.policy, check_hostname=dsn.check_hostname)

        async def leave() -> None:
            client.guards.remove(context.addresses)

        for host, _ in dsn.addresses:
            await context.credentials.allow_host(host)
        new = functools.partial(connect, dsn, secure, context.policy.timeout_s)
        client = self._client = await context.shared((dsn, secure), new, Client.aclose)
        client.guards.append(context.addresses)
        context.defer(leave)
        self._collection = client.driver[settings.db_name][settings.collection]
        if settings.watch_changes and context.signal:
            self.wakeups = Wakeups(context, "a change stream", self._watch, client.explain_watch)

    async def poll(self) -> Reading:
        settings = self.settings
        limit_ms = max(round(settings.queries.timeout * 1000), 1)
        numbers = [
            await self._collection.count_documents(query, maxTimeMS=limit_ms)
            for query in self._filters
        ]
        return reading(settings, numbers)

    def explain(self, error: Exception) -> TriggerError | None:
        return self._client.explain(error) if self._client else None

    @property
    def endpoint(self) -> str:
        dsn = self.settings.dsn()
        return dsn.addresses[0].host if dsn.srv else ",".join(map(str, dsn.addresses))

    @property
    def deadline_s(self) -> float:
        return super().deadline_s + self.settings.queries.total_s

    async def _watch(self) -> AsyncGenerator[bool]:
        async with await self._collection.watch([{"$project": {"_id": 1}}]) as changes:
            # Some servers and proxies open a stream, and refuse to go on with it.
            await changes.try_next()
            yield True
            async for _ in changes:
                yield True


def _filter(key: str, text: str) -> Any:
    from jobtide.scalers.mongodb import extended_json

    try:
        return extended_json.parse(text)
    except Exception:  # Each of the extended types fails in its own way.
        raise TriggerError(f"is not valid extended JSON; {_A_FILTER}", key=key) from None
