"""Counts the documents that a Solr query finds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, ClassVar

import msgspec

from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_auth import basic
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.paths import problems_in_segment, url_below
from jobtide.triggers import A, Activation, HttpUrl, Key, M, Problem, Target, TriggerError


class SolrSettings(HttpSettings, frozen=True, kw_only=True):
    host: Annotated[HttpUrl, Key("The server's URL, without /solr.")]
    collection: Annotated[str, Key("The collection or core.")]
    query: Annotated[str, Key("Finds the documents to count.")] = "*:*"
    target_query_value: Annotated[Target, Key("Documents for one Job.")]
    activation_target_query_value: Activation = 0
    username: Annotated[str, Key("For basic authentication.", A, M)] = ""
    password: Annotated[str, Key("That user's password.", A, M, secret=True)] = ""

    def problems(self) -> Iterator[Problem]:
        yield from problems_in_segment("collection", self.collection)
        if self.password and not self.username:
            yield Problem("username", "is required with password")

    def headers(self) -> dict[str, str]:
        return {"Authorization": basic(self.username, self.password)} if self.username else {}


class _Header(msgspec.Struct, rename="camel"):
    partial_results: bool | str = False


class _Found(msgspec.Struct, rename="camel"):
    num_found: int


class _Answer(msgspec.Struct, rename="camel"):
    response_header: _Header
    response: _Found


class Solr(HttpQuery[SolrSettings]):
    settings_type = SolrSettings
    scaler_name = "solrScaler"
    # The soft commits of Solr's default configuration.
    stale_s = 3.0
    advice: ClassVar = {
        400: Problem("query", "check its syntax and its fields"),
        404: Problem("collection", "check its name, and that host does not end in /solr"),
    }

    async def query(self) -> float:
        settings = self.settings
        url = url_below(settings.host, "solr", settings.collection, "select")
        # The handler's own defaults could hide the header, or stop counting early.
        whole = {"omitHeader": "false", "minExactCount": str(2**31 - 1)}
        params = {"q": settings.query, "wt": "json", "rows": "0", **whole}
        answer = await self.fetch(_Answer, url, params=params)
        if answer.response_header.partial_results:
            raise TriggerError("the server could answer only in part; check its shards and limits")
        return answer.response.num_found
