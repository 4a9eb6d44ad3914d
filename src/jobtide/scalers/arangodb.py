"""The value of an AQL query."""

from __future__ import annotations

import base64
import hmac
import re
import time
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec

from jobtide.scalers.common.failover import ClusterQuery, ClusterSettings, problems_in_urls
from jobtide.scalers.common.http import AuthModesSettings, AuthModesTrigger
from jobtide.scalers.common.paths import problems_in_segment
from jobtide.triggers import A, Activation, Key, M, Problem, Target, TriggerError

T = TypeVar("T")

_SCHEMES = {"tcp": "http", "ssl": "https"}
# Long enough for clocks that differ.
_TOKEN_LIFE_S = 3600
_ONE_VALUE = 'must return one row such as {"value": 3}'


class ArangoDbSettings(ClusterSettings, AuthModesSettings, frozen=True, kw_only=True):
    endpoints: Annotated[tuple[str, ...], Key("The URLs of the server or coordinators.", A, M)]
    db_name: Annotated[str, Key("The database.", M, A)]
    query: Annotated[str, Key('AQL that only reads, and returns one row such as {"value": 3}.')]
    query_value: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_query_value: Activation = 0
    server_id: Annotated[
        str, Key("Names the client where bearerToken is the server's JWT secret.", name="serverID")
    ] = "jobtide"
    collection: Annotated[str, Key("Has no effect, since the query names its collections.")] = ""
    connection_limit: Annotated[str, Key("Has no effect, as in KEDA.")] = ""

    def urls(self) -> tuple[str, ...]:
        parts = (endpoint.partition("://") for endpoint in self.endpoints)
        return tuple(f"{_SCHEMES.get(scheme, scheme)}://{rest}" for scheme, _, rest in parts)

    def problems(self) -> Iterator[Problem]:
        yield from problems_in_urls("endpoints", self.urls())
        yield from problems_in_segment("dbName", self.db_name)

    @property
    def has_jwt_secret(self) -> bool:
        """KEDA's docs call bearerToken a token, and its code takes it for the secret."""
        is_token = re.fullmatch(r"eyJ[\w-]+\.[\w-]+\.[\w-]+", self.auth.bearer_token)
        return "bearer" in self.auth.modes and not is_token

    def headers(self) -> dict[str, str]:
        headers = super().headers()
        if self.has_jwt_secret:
            del headers["Authorization"]
        return headers


class _Plan(msgspec.Struct, rename="camel"):
    is_modification_query: bool


class _Explanation(msgspec.Struct):
    plan: _Plan


class _Extra(msgspec.Struct):
    warnings: list[msgspec.Raw] = []


class _Cursor(msgspec.Struct, rename="camel"):
    result: list[Any]
    has_more: bool
    extra: _Extra = msgspec.field(default_factory=_Extra)

    def value(self) -> float:
        match self.result, self.has_more:
            case [{"value": None}], False if self.extra.warnings:
                raise TriggerError("the query returned null with a warning; check its expressions")
            case [{"value": None}], False:
                # What SUM and MAX give for no rows.
                return 0
            case [{"value": value}], False if type(value) in (int, float):
                return float(value)
        raise TriggerError(_ONE_VALUE, key="query")


def _signed_token(secret: str, server_id: str) -> str:
    def encode(part: bytes) -> bytes:
        return base64.urlsafe_b64encode(part).rstrip(b"=")

    claims = {"iss": "arangodb", "server_id": server_id, "exp": int(time.time()) + _TOKEN_LIFE_S}
    parts = ({"alg": "HS256", "typ": "JWT"}, claims)
    text = b".".join(encode(msgspec.json.encode(part)) for part in parts)
    return (text + b"." + encode(hmac.digest(secret.encode(), text, "sha256"))).decode()


class ArangoDb(ClusterQuery[ArangoDbSettings], AuthModesTrigger[ArangoDbSettings]):
    settings_type = ArangoDbSettings
    scaler_name = "arangoDBScaler"
    advice: ClassVar = {
        400: Problem("query", "check the AQL"),
        404: Problem("dbName", "check it, and the collections that the query names"),
    }
    _only_reads = False

    async def query(self) -> float:
        # There is no read-only mode, but the plan tells without running anything.
        if not self._only_reads:
            if (await self._ask(_Explanation, "explain")).plan.is_modification_query:
                fix = "remove INSERT, UPDATE, REPLACE, UPSERT and REMOVE"
                raise TriggerError(f"would write at each read; {fix}", key="query")
            self._only_reads = True
        options = {"maxRuntime": self.settings.timeout or self.context.policy.timeout_s}
        # A third row leaves a cursor on the server, which then expires at once.
        return (await self._ask(_Cursor, "cursor", batchSize=2, ttl=1, options=options)).value()

    async def _ask(self, shape: type[T], api: str, **fields: object) -> T:
        settings, headers = self.settings, {}
        if settings.has_jwt_secret:
            token = _signed_token(settings.auth.bearer_token, settings.server_id)
            headers["Authorization"] = f"Bearer {token}"
        body = {"query": settings.query, **fields}
        reply = await self.post("_db", settings.db_name, "_api", api, json=body, headers=headers)
        return await self.context.parse(lambda: reply.json(shape))
