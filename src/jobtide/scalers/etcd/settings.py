"""The keys of the etcd trigger."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from typing import Annotated, Literal, NamedTuple

import msgspec

from jobtide.net import Address
from jobtide.scalers.common.dsn import DsnError, parse_address, problems_in, split_list
from jobtide.scalers.common.tls import TLS_KEYS, Tls
from jobtide.triggers import A, Activation, E, Key, Problem, Settings, Target


class Member(NamedTuple):
    address: Address
    tls: Tls | None


class EtcdSettings(Settings, frozen=True, kw_only=True):
    endpoints: Annotated[str, Key("The members, as host:port or URLs, with commas.")]
    watch_key: Annotated[str, Key("The key whose value is the count.")]
    value: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_value: Activation = 0
    watch_progress_notify_interval: Annotated[
        int,
        msgspec.Meta(gt=0),
        Key("The server's own, in seconds. A watch that is silent for twice as long is renewed."),
    ] = 600
    username: Annotated[str, Key("The user.", A, E)] = ""
    password: Annotated[str, Key("That user's password.", A, E, secret=True)] = ""
    tls_mode: Annotated[
        Literal["enable", "disable"], Key("TLS, for endpoints that have no scheme.", A, name="tls")
    ] = "disable"
    tls: Tls

    def members(self) -> tuple[Member, ...]:
        if not (endpoints := list(filter(None, split_list(self.endpoints)))):
            raise DsnError("needs a member, as host:port")
        return tuple(map(self._member, endpoints))

    def _member(self, endpoint: str) -> Member:
        scheme, _, rest = endpoint.rpartition("://")
        if scheme not in ("", "http", "https"):
            raise DsnError("use host:port, http://host:port or https://host:port")
        is_secure = scheme == "https" if scheme else self.tls_mode == "enable"
        return Member(parse_address(rest.rstrip("/"), 2379), self.tls if is_secure else None)

    def host_and_port(self) -> Address:
        return self.members()[0].address

    def hosts(self) -> list[str]:
        return [member.address.host for member in self.members()]

    def problems(self) -> Iterator[Problem]:
        yield from problems_in("endpoints", self.members)
        if self.username and not self.password:
            yield Problem("password", "is required with username")
        if self.password and not self.username:
            yield Problem("username", "is required with password")

    def warnings(self) -> Iterator[Problem]:
        if self.tls_mode == "enable" and "http://" in self.endpoints:
            yield Problem(
                "endpoints", "has http://, which turns TLS off; remove it, or use https://"
            )

    def unused(self, given: Set[str]) -> Iterable[str]:
        return () if "tls" in given or "https://" in self.endpoints else TLS_KEYS
