"""Authentication: the API server presents a client certificate, and names the user in headers."""

from __future__ import annotations

import ssl
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

import msgspec
import structlog
from multidict import CIMultiDictProxy

from jobtide.kube.client import ApiClient, path_of
from jobtide.operator.external_metrics.watched import Watched
from jobtide.operator.reviews import User
from jobtide.runtime.tasks import run_all

log = structlog.get_logger()

_NAMESPACE, _NAME = "kube-system", "extension-apiserver-authentication"


class _ConfigMap(msgspec.Struct):
    data: dict[str, str] = {}


class Settings(msgspec.Struct, frozen=True):
    """The API server's `--requestheader-*` flags. With no `ca`, nobody is believed."""

    ca: str = ""
    allowed_names: tuple[str, ...] = ()
    username_headers: tuple[str, ...] = ()
    uid_headers: tuple[str, ...] = ()
    group_headers: tuple[str, ...] = ()
    extra_headers_prefix: tuple[str, ...] = ()

    def user(self, peer: Mapping[str, Any] | None, headers: CIMultiDictProxy[str]) -> User | None:
        """`peer` is the caller's certificate, which the handshake has checked against `ca`."""
        if not peer or (self.allowed_names and _common_name(peer) not in self.allowed_names):
            return None

        def values(names: tuple[str, ...]) -> list[str]:
            return [value for name in names for value in headers.getall(name, ()) if value]

        if not (names := values(self.username_headers)):
            return None
        extra: dict[str, list[str]] = {}
        for prefix in self.extra_headers_prefix:
            for name, value in headers.items():
                if name.lower().startswith(prefix.lower()):
                    extra.setdefault(unquote(name[len(prefix) :].lower()), []).append(value)
        uid = next(iter(values(self.uid_headers)), "")
        return User(names[0], uid, tuple(values(self.group_headers)), extra)


class FrontProxy:
    """Follows the ConfigMap in which the API server publishes its settings."""

    def __init__(self, api: ApiClient) -> None:
        self.settings = Settings()
        self._source = Watched(api, path_of("v1", "configmaps", _NAMESPACE), _NAME, _ConfigMap)

    def waiting_for(self) -> list[str]:
        return self._source.waiting_for()

    async def run(self) -> None:
        await run_all(self._source.informer.run(), self._follow())

    async def _follow(self) -> None:
        while await self._source.news.wait():
            self._source.news.clear()
            try:
                self.settings = _parse((self._source.value or _ConfigMap()).data)
            except (KeyError, ValueError, TypeError, ssl.SSLError):
                log.warning(
                    "cannot read how the API server identifies itself; check its --requestheader"
                    " flags",
                    config_map=f"{_NAMESPACE}/{_NAME}",
                )


def _parse(data: Mapping[str, str]) -> Settings:
    ca = data["requestheader-client-ca-file"]
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_verify_locations(cadata=ca)

    def listed(key: str) -> tuple[str, ...]:
        text = data.get(f"requestheader-{key}") or "null"
        return tuple(msgspec.convert(msgspec.json.decode(text) or [], list[str]))

    return Settings(
        ca=ca,
        allowed_names=listed("allowed-names"),
        username_headers=listed("username-headers"),
        uid_headers=listed("uid-headers"),
        group_headers=listed("group-headers"),
        extra_headers_prefix=listed("extra-headers-prefix"),
    )


def _common_name(certificate: Mapping[str, Any]) -> str | None:
    """Of several, the last counts, as it does for Kubernetes."""
    return dict(pair for part in certificate["subject"] for pair in part).get("commonName")
