"""A number in the result of a search."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Set
from typing import Annotated, ClassVar, TypeVar
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from jobtide.net import Reply
from jobtide.scalers.common import gjson
from jobtide.scalers.common.failover import ClusterQuery
from jobtide.scalers.common.paths import problems_in_segment
from jobtide.scalers.common.tls import Tls
from jobtide.scalers.elastic.cluster import Answer, ElasticSettings, NodeSettings
from jobtide.triggers import A, Context, Key, M, Problem, Settings, Target, TriggerError
from jobtide.triggers.values import NUMBER

_COUNTED_BY_DEFAULT = 10_000
_TOTAL = "hits.total.value"
_TEMPLATE = "searchTemplateName"


class Search(Settings, frozen=True, kw_only=True):
    index: Annotated[str, Key("The indexes to search, with ; between them.", A, M)]
    query: Annotated[str, Key("The body of the search, as JSON.", A, M)] = ""
    search_template_name: Annotated[str, Key("A stored template, in place of query.", A, M)] = ""
    parameters: Annotated[str, Key("The template's parameters, as a:1;b:2.")] = ""
    value_location: Annotated[str, Key(f"A GJSON path in the reply, such as {_TOTAL}.", A, M)]
    target_value: Annotated[Target, Key("How much of the value one Job takes.", A, M)]
    ignore_null_values: Annotated[bool, Key("Null or nothing at that path counts as 0.")] = False

    def indexes(self) -> str:
        """KEDA sends a name as it stands, so date math comes with its percent escapes."""
        return unquote(",".join(_items(self.index)))

    def body(self) -> bytes:
        if self.query:
            return self.query.encode()
        pairs = (item.split(":", 1) for item in _items(self.parameters))
        params = {name.strip(): value.strip() for name, value in pairs}
        template = {"id": self.search_template_name}
        return msgspec.json.encode({**template, "params": params} if params else template)

    def problems(self) -> Iterator[Problem]:
        yield from problems_in_segment("index", self.indexes())
        # The path would name another API, and some of those write.
        if re.match(r"$|_(?!all$)", self.indexes()):
            yield Problem("index", "use names, patterns or _all; no other starts with _")
        if self.query and self.search_template_name:
            yield Problem("query", f"excludes {_TEMPLATE}; remove one of them")
        elif not self.query and not self.search_template_name:
            yield Problem(f"query|{_TEMPLATE}", f"is required, unless {_TEMPLATE} is given")
        if not all(":" in item for item in _items(self.parameters)):
            yield Problem("parameters", "use pairs such as a:1;b:2")
        try:
            gjson.parse(self.value_location)
        except ValueError as error:
            yield Problem("valueLocation", str(error))

    def unused(self, given: Set[str]) -> Iterable[str]:
        return () if _TEMPLATE in given else ("parameters",)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(";") if item.strip()]


class ElasticsearchSettings(ElasticSettings, frozen=True, kw_only=True):
    search: Search


class _OpenSearchTls(Tls, frozen=True, kw_only=True):
    ca: Annotated[str, Key("A CA certificate to trust, as PEM.", A, M, name="caCert")] = ""
    cert: Annotated[str, Key("A client certificate, as PEM.", A, M, name="clientCert")] = ""
    key: Annotated[str, Key("Its key, as PEM.", A, M, name="clientKey", secret=True)] = ""


class OpenSearchSettings(NodeSettings, frozen=True, kw_only=True):
    enable_tls: Annotated[
        bool, Key("Sign in with clientCert, and not with username.", M, A, name="enableTLS")
    ] = False
    tls: _OpenSearchTls
    search: Search

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if not self.addresses:
            yield Problem("addresses", "is required")
        for key, value in (("clientCert", self.tls.cert), ("clientKey", self.tls.key)):
            if self.enable_tls and not value:
                yield Problem(key, "is required with enableTLS")

    def unused(self, given: Set[str]) -> Iterable[str]:
        if self.enable_tls:
            return ("username", "password")
        return () if "enableTLS" in given else ("clientCert", "clientKey", "keyPassword")

    def headers(self) -> dict[str, str]:
        return {} if self.enable_tls else super().headers()


class _Total(msgspec.Struct, frozen=True):
    value: int
    relation: str


class _Hits(msgspec.Struct):
    total: _Total | int | None = None


class _Result(Answer, kw_only=True):
    hits: _Hits


def _read(reply: Reply, search: Search) -> tuple[float, bool]:
    """The number, and whether it is a total at which the server stopped counting unasked."""
    result = reply.json(_Result)
    result.check()
    found = gjson.find_in_text(gjson.parse(search.value_location), reply.body)
    if found is None:
        if search.ignore_null_values:
            return 0, False
        raise TriggerError("the reply has nothing at valueLocation, and ignoreNullValues is false")
    if type(found) not in (int, float, str) or not re.fullmatch(NUMBER, str(found)):
        raise TriggerError("the reply has something other than a number there", key="valueLocation")
    is_cut = result.hits.total == _Total(_COUNTED_BY_DEFAULT, "gte")
    return float(str(found)), is_cut and search.value_location == _TOTAL


SearchSettingsT = TypeVar("SearchSettingsT", ElasticsearchSettings, OpenSearchSettings)


class _SearchTrigger(ClusterQuery[SearchSettingsT]):
    # An index's default refresh interval.
    stale_s = 1.0
    advice: ClassVar = {
        400: Problem("query", "check the search, or the template and its parameters"),
        404: Problem("index", f"check that it exists, and any {_TEMPLATE}"),
    }

    @property
    def metric(self) -> str:
        return f"{self.context.spec.type}-{self.settings.search.search_template_name or 'query'}"

    async def query(self) -> float:
        value, is_cut = await self._search({})
        if is_cut:
            try:
                value, _ = await self._search({"track_total_hits": "true"})
            except TriggerError as error:
                # The server refuses that for a template which sets this very limit itself.
                if error.key != "query":
                    raise
        return value

    async def _search(self, params: dict[str, str]) -> tuple[float, bool]:
        search = self.settings.search
        api = ("_search",) if search.query else ("_search", "template")
        headers = {"Content-Type": "application/json"}
        reply = await self.post(
            search.indexes(), *api, params=params, headers=headers, body=search.body()
        )
        return await self.context.parse(_read, reply, search)


class Elasticsearch(_SearchTrigger[ElasticsearchSettings]):
    settings_type = ElasticsearchSettings
    scaler_name = "elasticsearchScaler"


class OpenSearch(_SearchTrigger[OpenSearchSettings]):
    settings_type = OpenSearchSettings
    scaler_name = "opensearchScaler"

    def __init__(self, settings: OpenSearchSettings, context: Context) -> None:
        if not settings.enable_tls:
            settings = replace(settings, tls=replace(settings.tls, cert="", key=""))
        super().__init__(settings, context)
