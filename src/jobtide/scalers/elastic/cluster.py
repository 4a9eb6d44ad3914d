"""How to reach a cluster of either kind, and whether its answer is whole."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from typing import Annotated

import msgspec

from jobtide.scalers.common.failover import ClusterSettings, problems_in_urls
from jobtide.scalers.common.http_auth import basic
from jobtide.triggers import A, Activation, E, Key, M, Problem, TriggerError
from jobtide.triggers.urls import is_http


class NodeSettings(ClusterSettings, frozen=True, kw_only=True):
    addresses: Annotated[tuple[str, ...], Key("The URLs of the cluster's nodes.", A, M)] = ()
    username: Annotated[str, Key("For basic authentication.", A, M)] = ""
    password: Annotated[str, Key("That user's password.", A, E, M, secret=True)] = ""
    activation_target_value: Activation = 0

    def urls(self) -> tuple[str, ...]:
        return self.addresses

    def problems(self) -> Iterator[Problem]:
        if self.addresses:
            yield from problems_in_urls("addresses", self.addresses)
        if self.username and not self.password:
            yield Problem("password", "is required with username")
        if self.password and not self.username:
            yield Problem("username", "is required with password")

    def headers(self) -> dict[str, str]:
        return {"Authorization": basic(self.username, self.password)} if self.username else {}


class ElasticSettings(NodeSettings, frozen=True, kw_only=True):
    cloud_id: Annotated[
        str, Key("A deployment in Elastic Cloud, in place of addresses.", A, M, name="cloudID")
    ] = ""
    api_key: Annotated[str, Key("An encoded API key, in place of a user.", A, M, secret=True)] = ""

    def urls(self) -> tuple[str, ...]:
        return (_cloud_url(self.cloud_id),) if self.cloud_id else self.addresses

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.cloud_id and self.addresses:
            yield Problem("cloudID", "excludes addresses; remove one of them")
        elif self.cloud_id and not _cloud_url(self.cloud_id):
            yield Problem("cloudID", "use the Cloud ID that the deployment shows, as name:base64")
        elif not self.urls():
            yield Problem("addresses|cloudID", "is required, unless cloudID is given")
        if self.api_key and self.username:
            yield Problem("apiKey", "excludes username; remove one of them")

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"ApiKey {self.api_key}"} if self.api_key else super().headers()


def _cloud_url(cloud_id: str) -> str:
    """The id encodes `domain[:port]$elasticsearch[:port]$kibana`. Empty if it does not."""
    try:
        text = base64.b64decode(cloud_id.rpartition(":")[2], validate=True).decode("ascii")
    except ValueError:
        return ""
    found = re.fullmatch(r"([\w.-]+)(:\d+)?\$([\w-]+)(:\d+)?(\$.*)?", text, re.DOTALL)
    url = f"https://{found[3]}.{found[1]}{found[4] or found[2] or ''}" if found else ""
    return url if is_http(url) else ""


class _Parts(msgspec.Struct):
    """Shards or clusters. Shards that were skipped because nothing can match are successful."""

    total: int
    successful: int


class Answer(msgspec.Struct, kw_only=True):
    """The reply to a search, which has status 200 also if parts of the cluster failed."""

    timed_out: bool
    shards: _Parts = msgspec.field(name="_shards")
    clusters: _Parts | None = msgspec.field(name="_clusters", default=None)

    def check(self) -> None:
        if self.timed_out:
            raise TriggerError("the search ran out of time, and found only a part")
        for name, parts in (("shards", self.shards), ("clusters", self.clusters)):
            if parts and parts.successful < parts.total:
                raise TriggerError(f"only {parts.successful} of {parts.total} {name} answered")
