"""Who is asking, and what of the operator's own the policy grants them."""

from __future__ import annotations

import ipaddress
import os
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Literal

import msgspec
from yarl import URL

from jobtide.api.policy import Grant, Policy, matches
from jobtide.api.triggers import Owner
from jobtide.auth.credentials import AuthError

GrantField = Literal["identities", "roles", "files"]


class Tenant(msgspec.Struct, frozen=True):
    policy: Policy
    owner: Owner
    cluster_authentication: str = ""
    """The ClusterTriggerAuthentication on whose word it asks, if any."""

    @property
    def object_namespace(self) -> str:
        """The namespace of the Secrets and ConfigMaps that the authentication object names."""
        if self.cluster_authentication:
            return self.policy.cluster_object_namespace
        return self.owner.ref.namespace

    def namespace_only(self) -> Tenant:
        """For what the owner asks by itself, which the grants of a shared object do not cover."""
        return Tenant(self.policy, self.owner)

    def grants(self, host: str | None) -> list[Grant]:
        """Those that are for this tenant and this host; with no host, for any."""
        namespace, shared = self.owner.ref.namespace, self.cluster_authentication
        return [
            grant
            for grant in self.policy.grants
            if matches(namespace, grant.namespaces)
            or (shared and matches(shared, grant.cluster_authentications))
            if host is None or host_matches(host, grant.hosts)
        ]

    def may_share(self, host: str) -> bool:
        """Whether a grant lets the ClusterTriggerAuthentication's own values go to `host`.

        One that gives a namespace some role or identity says nothing of others' Secrets.
        """
        return any(
            grant.grants_every_file
            or matches(self.cluster_authentication, grant.cluster_authentications)
            for grant in self.grants(host)
        )

    def may_send_api_token(self, host: str | None) -> bool:
        """Whether `host` may get a token that the API server accepts."""
        return any(g.grants_every_file or "kubernetes" in g.identities for g in self.grants(host))

    def require(self, field: GrantField, name: str, host: str) -> None:
        """Raise unless one grant gives `name` to this tenant, for `host`."""
        if not any(matches(name, getattr(grant, field)) for grant in self.grants(host)):
            what = {"identities": "identity", "roles": "role", "files": "file"}[field]
            raise AuthError(
                f"the operator's {what} {name!r} may not be used for {host!r};"
                f" {self.how_to_grant(host, f'{field}: [{name!r}]')}"
            )

    def how_to_grant(self, host: str, *what: str) -> str:
        namespace, shared = self.owner.ref.namespace, self.cluster_authentication
        who = f"clusterAuthentications: [{shared}]" if shared else f"namespaces: [{namespace}]"
        grant = ", ".join((who, *what, f"hosts: [{host!r}]"))
        return f"an administrator can allow it under `grants` in the --policy file: {{{grant}}}"

    def require_file(self, path: str, host: str) -> str:
        """The path that was checked, with no `..` left. Open that one."""
        path = os.path.normpath(path)
        self.require("files", path, host)
        return path


def host_matches(host: str, patterns: Collection[str]) -> bool:
    if "*" in patterns:
        return True
    host = host.lower().removesuffix(".")
    patterns = [pattern.lower().removesuffix(".") for pattern in patterns]
    with suppress(ValueError):
        return matches(str(ipaddress.ip_address(host.strip("[]"))), patterns)
    # `evil.test/.example.com` fits `*.example.com`, and a URL made of it leads elsewhere.
    if not re.fullmatch(r"[a-z0-9_.-]+", host):
        return False
    # A pattern for addresses, such as `10.0.*`, must not admit the name `10.0.evil.test`.
    return matches(host, [pattern for pattern in patterns if re.search("[a-z]", pattern)])


def host_of(url: str, field: str, *, schemes: Collection[str] = ("https",)) -> str:
    try:
        parsed = URL(url)
        if parsed.scheme in schemes and parsed.raw_host and not (parsed.query or parsed.fragment):
            return parsed.raw_host
    except ValueError:
        pass
    raise AuthError(f"{field} is not valid; use the form https://host:port")
