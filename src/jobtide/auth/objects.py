"""Reads from the cluster: single keys of Secrets and ConfigMaps, and ServiceAccounts."""

from __future__ import annotations

import base64
import re
from typing import Literal

from jobtide.api.authentication import SecretValue
from jobtide.api.cluster import Kind, ObjectKey
from jobtide.api.policy import Policy
from jobtide.auth.cache import CacheHandle, Fetched
from jobtide.auth.credentials import AuthError
from jobtide.manifests.values import Manifest

DataKind = Literal["Secret", "ConfigMap"]


class Missing(AuthError):
    """The object or its key does not exist."""


class Restricted(AuthError):
    """The policy forbids reading this Secret."""


def object_key(kind: Kind, namespace: str, name: str, group: str = "") -> ObjectKey:
    # The name goes into a URL, where `../` would lead to another namespace.
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}", name):
        raise AuthError(f"{name[:80]!r} is not a valid {kind} name")
    return ObjectKey(kind, namespace, name, group)


def data_of(source: ObjectKey, manifest: Manifest | None) -> dict[str, str]:
    if manifest is None:
        raise Missing(f"{source} does not exist")
    data: dict[str, str] = manifest.get("data") or {}
    if source.kind == "ConfigMap":
        return data
    return {k: base64.b64decode(v).decode(errors="surrogateescape") for k, v in data.items()}


def required(value: str | None, source: ObjectKey, key: str) -> str:
    if value is None:
        raise Missing(f"{source} has no key {key!r}")
    return value


def check_access(policy: Policy, source: ObjectKey) -> None:
    allowed = policy.cluster_object_namespace
    if source.kind == "Secret" and policy.restrict_secret_access and source.namespace != allowed:
        raise Restricted(
            f"{source} may not be read: restrictSecretAccess (KEDA_RESTRICT_SECRET_ACCESS) allows"
            f" only Secrets in {allowed}; use a ClusterTriggerAuthentication"
        )


async def find_key(handle: CacheHandle, source: ObjectKey, key: str) -> str | None:
    """None if the object lacks the key; raises Missing if there is no such object."""
    check_access(handle.cache.policy, source)
    return await handle.get(_fetch_key, source, key, watch=source)


async def read_key(handle: CacheHandle, kind: DataKind, namespace: str, name: str, key: str) -> str:
    source = object_key(kind, namespace, name)
    return required(await find_key(handle, source, key), source, key)


async def read_secret(handle: CacheHandle, namespace: str, value: SecretValue) -> str:
    ref = value.value_from.secret_key_ref
    return (await read_key(handle, "Secret", namespace, ref.name, ref.key)).strip()


async def account_annotation(
    handle: CacheHandle, namespace: str, name: str, annotation: str
) -> str:
    account = object_key("ServiceAccount", namespace, name)
    return await handle.get(_fetch_annotation, account, annotation, watch=account)


async def _fetch_key(handle: CacheHandle, source: ObjectKey, key: str) -> Fetched[str | None]:
    return Fetched(data_of(source, await handle.cache.cluster.get(source)).get(key))


async def _fetch_annotation(
    handle: CacheHandle, account: ObjectKey, annotation: str
) -> Fetched[str]:
    if (manifest := await handle.cache.cluster.get(account)) is None:
        raise Missing(f"{account} does not exist")
    return Fetched((manifest.get("metadata", {}).get("annotations") or {}).get(annotation, ""))
