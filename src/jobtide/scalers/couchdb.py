"""Counts the documents that a Mango query finds in CouchDB."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Set
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec.structs import replace

from jobtide.net import Address
from jobtide.scalers.common.dsn import DsnError, address, problems_in, split_url
from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_auth import basic
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.paths import problems_in_segment, url_below
from jobtide.triggers import A, Activation, E, Key, M, Problem, Reading, Target
from jobtide.triggers.settings import Port
from jobtide.triggers.urls import address_of

_DEFAULT_LIMIT = 10_000
_HIGHEST_LIMIT = 100_000
# A text index gives no more in one page, whatever the limit.
_SHORTEST_FULL_PAGE = 200


class _Query(msgspec.Struct):
    """What decides which documents are found."""

    selector: dict[str, msgspec.Raw]
    limit: Annotated[int, msgspec.Meta(gt=0)] = _DEFAULT_LIMIT
    use_index: str | list[str] | None = None


class CouchDbSettings(HttpSettings, frozen=True, kw_only=True):
    connection_string: Annotated[
        str, Key("The server's URL, in place of host and port.", A, M, E, secret=True)
    ] = ""
    host: Annotated[str, Key("The server, for plain HTTP.", A, M)] = ""
    port: Annotated[Port, Key("Its port.", A, M)] = 5984
    username: Annotated[str, Key("The user, if password is given.", A, M)] = "admin"
    password: Annotated[str, Key("That user's password.", A, M, E, secret=True)] = ""
    db_name: Annotated[str, Key("The database.", A, M)]
    query: Annotated[str, Key("A Mango query, as JSON. Its selector, limit and use_index count.")]
    query_value: Annotated[Target, Key("Documents for one Job.")]
    activation_query_value: Activation = 0

    def url(self) -> str:
        if not (text := self.connection_string):
            return f"http://{address(self.host, str(self.port))}"
        url = text if "://" in text else f"http://{text}"
        split_url(url, "http", "https")
        if "#" in url or not address_of(url):
            raise DsnError("use a URL such as https://user:password@host:6984, with # as %23")
        return url

    def mango(self) -> _Query:
        try:
            query = msgspec.json.decode(self.query, type=_Query)
        except (msgspec.DecodeError, RecursionError):
            fix = 'use JSON such as {"selector": {"state": "new"}}, with any limit above 0'
            raise DsnError(fix) from None
        return replace(query, limit=min(query.limit, _HIGHEST_LIMIT))

    def host_and_port(self) -> Address | None:
        return address_of(self.url())

    def problems(self) -> Iterator[Problem]:
        if self.connection_string or self.host:
            yield from problems_in(
                "connectionString" if self.connection_string else "host", self.url
            )
        else:
            yield Problem("host|connectionString", "is required, unless connectionString is given")
        yield from problems_in_segment("dbName", self.db_name)
        yield from problems_in("query", self.mango)

    def unused(self, given: Set[str]) -> tuple[str, ...]:
        return ("host", "port") if self.connection_string else ()

    def identity(self) -> Hashable:
        return super().identity(), self.url()

    def headers(self) -> dict[str, str]:
        return {"Authorization": basic(self.username, self.password)} if self.password else {}


class _Page(msgspec.Struct):
    docs: list[msgspec.Raw]
    bookmark: str
    """A query that fails half way still has status 200, and an error in place of this."""


class CouchDb(HttpQuery[CouchDbSettings]):
    settings_type = CouchDbSettings
    scaler_name = "couchDBScaler"
    # KEDA spells it so.
    metric_format = "coucdb-{db_name}"
    advice: ClassVar = {
        400: Problem("query", "check its selector, and dbName"),
        404: Problem("dbName", "there is no such database"),
    }

    async def query(self) -> float | Reading:
        settings, query = self.settings, self.settings.mango()
        url = url_below(settings.url(), settings.db_name, "_find")
        body: dict[str, Any] = {"selector": query.selector, "fields": ["_id"]}
        if query.use_index:
            body["use_index"] = query.use_index
        count = 0
        while count < query.limit:
            body["limit"] = query.limit - count
            page = await self.fetch(_Page, url, method="POST", json=body)
            count, body["bookmark"] = count + len(page.docs), page.bookmark
            if len(page.docs) < _SHORTEST_FULL_PAGE and count < query.limit:
                return count
        fix = f"Set the query's limit, up to {_HIGHEST_LIMIT:,}."
        return settings.reading(count, blind_spot=f"Counting stopped at {count:,} documents. {fix}")
