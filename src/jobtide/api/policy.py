"""What the administrator allows: where the operator may connect, and with whose identity."""

from __future__ import annotations

import ipaddress
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec

from jobtide.api.durations import parse_duration
from jobtide.manifests.problems import InputError
from jobtide.manifests.text import TextError, decode
from jobtide.manifests.yaml_tree import load

Identity = Literal["aws", "azure", "gcp", "vault", "kubernetes"]
"""`vault` is the operator's `VAULT_TOKEN`, and `kubernetes` a token that the API server accepts."""


class PolicyError(InputError):
    """The policy cannot be used. The message names the setting and where it was given."""


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether `name` fits one of the shell-style patterns."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)


class Grant(msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """Grants something of the operator's own to some tenants. Names are shell-style patterns."""

    namespaces: tuple[str, ...] = ()
    """Given to every ScaledJob and TriggerAuthentication in these namespaces."""
    cluster_authentications: tuple[str, ...] = ()
    """Given to these ClusterTriggerAuthentications, whose own values may also go to `hosts`."""
    identities: tuple[Identity, ...] = ()
    roles: tuple[str, ...] = ()
    """AWS role ARNs and Azure client IDs that the operator may assume. Not its own identity."""
    files: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    """Where all of the above may be sent."""

    def __post_init__(self) -> None:
        if not (self.namespaces or self.cluster_authentications):
            raise ValueError("say whom it is for, in `namespaces` or `clusterAuthentications`")
        if not (self.identities or self.roles or self.files or self.cluster_authentications):
            raise ValueError("say what it grants, in `identities`, `roles` or `files`")
        if not self.hosts:
            raise ValueError("say where that may be sent, in `hosts`")
        if bad := [host for host in self.hosts if re.search(r"/|^[^:]*:\d+$", host)]:
            raise ValueError(f"`hosts` has {bad[0]!r}; give the host alone, with no scheme or port")

    @property
    def grants_every_file(self) -> bool:
        """Then it grants the operator's own token, with which any Secret or token can be had."""
        return "*" in self.files


_EVERYTHING = Grant(
    namespaces=("*",), identities=get_args(Identity), roles=("*",), files=("*",), hosts=("*",)
)


class Policy(msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """The defaults grant nothing of the operator's own."""

    timeout_s: Annotated[float, msgspec.Meta(gt=0)] = msgspec.field(
        default=3, name="timeoutSeconds"
    )
    max_reply_bytes: Annotated[int, msgspec.Meta(gt=0)] = 16 * 2**20
    max_bytes_in_flight: Annotated[int, msgspec.Meta(gt=0)] = 16 * 2**20
    """Of one namespace's replies. Past it, its triggers receive large replies one at a time."""
    cluster_object_namespace: str = "jobtide"
    """Where a ClusterTriggerAuthentication's Secrets, ConfigMaps and ServiceAccounts live."""
    restrict_secret_access: bool = False
    """Read Secrets in `cluster_object_namespace` only."""
    denied_networks: tuple[str, ...] = ()
    """Besides link-local and metadata addresses, which are always denied."""
    ca_dirs: tuple[str, ...] = ()
    min_tls_version: Literal["TLS10", "TLS11", "TLS12", "TLS13"] = "TLS12"
    file_path_root: str = ""
    token_lifetime_s: Annotated[int, msgspec.Meta(ge=600, le=6 * 3600)] = msgspec.field(
        default=3600, name="tokenLifetimeSeconds"
    )
    token_audiences: tuple[str, ...] = ("jobtide.sh",)
    """Of bound ServiceAccount tokens. The API server's own is added only for granted hosts."""
    refresh_s: Annotated[float, msgspec.Meta(gt=0)] = msgspec.field(
        default=300, name="refreshSeconds"
    )
    """How often values from files and external stores are read again."""
    grants: tuple[Grant, ...] = ()

    def __post_init__(self) -> None:
        for network in self.denied_networks:
            try:
                ipaddress.ip_network(network, strict=False)
            except ValueError:
                raise ValueError(
                    f"`deniedNetworks` has {network!r}; use a network such as 10.0.0.0/8"
                ) from None

    def trusting(self) -> Policy:
        """This policy with everything granted, for a process that acts as its only user."""
        return msgspec.structs.replace(
            self, grants=(_EVERYTHING,), file_path_root=self.file_path_root or "."
        )


def load_policy(
    file: Path | None = None,
    *,
    ca_dirs: Sequence[Path | str] = (),
    file_path_root: Path | str | None = None,
    environ: Mapping[str, str] = os.environ,
) -> Policy:
    """Flags outrank the file, and the file outranks KEDA's environment variables."""
    values: dict[str, Any] = {"caDirs": ["/custom/ca"]}
    for variable, (key, parse, example) in _VARIABLES.items():
        if text := environ.get(variable):
            try:
                values[key] = parse(text)
                msgspec.convert(values, Policy)
            except (ValueError, KeyError, msgspec.ValidationError):
                raise PolicyError(f"{variable}: got {text!r}; use {example}") from None
    try:
        if file:
            values |= msgspec.convert(load(decode(file.read_bytes()), strict=True), dict[str, Any])
        if ca_dirs:
            values["caDirs"] = [str(path) for path in ca_dirs]
        if file_path_root:
            values["filePathRoot"] = str(file_path_root)
        return msgspec.convert(values, Policy)
    except (OSError, TextError, msgspec.ValidationError) as error:
        raise PolicyError(f"policy file {file}: {error}") from None


# In rising order of rank, where two set the same key.
_VARIABLES: dict[str, tuple[str, Any, str]] = {
    "POD_NAMESPACE": ("clusterObjectNamespace", str, "a namespace"),
    "KEDA_CLUSTER_OBJECT_NAMESPACE": ("clusterObjectNamespace", str, "a namespace"),
    "KEDA_RESTRICT_SECRET_ACCESS": (
        "restrictSecretAccess",
        lambda text: {"true": True, "false": False}[text.lower()],
        "true or false",
    ),
    "KEDA_HTTP_DEFAULT_TIMEOUT": (
        "timeoutSeconds",
        lambda text: int(text) / 1000,
        "milliseconds, such as 3000",
    ),
    "KEDA_HTTP_MIN_TLS_VERSION": ("minTlsVersion", str, "TLS10, TLS11, TLS12 or TLS13"),
    "KEDA_BOUND_SERVICE_ACCOUNT_TOKEN_EXPIRY": (
        "tokenLifetimeSeconds",
        lambda text: int(parse_duration(text)),
        "a duration from 10m to 6h",
    ),
}
