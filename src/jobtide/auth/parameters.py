"""Which of an authentication object's sources gives a parameter."""

from __future__ import annotations

import importlib
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from types import ModuleType
from typing import Any, Protocol, TypeVar

from jobtide.api.authentication import AuthenticationSpec, OAuth2
from jobtide.auth.cache import CacheHandle
from jobtide.auth.credentials import AuthError
from jobtide.auth.files import file_parameter
from jobtide.auth.objects import read_key, read_secret
from jobtide.auth.tenant import Tenant

Source = tuple[str, Callable[[], Awaitable[str]], bool]
"""Its field, how to read it, and whether whatever it gives is secret."""


class _Entry(Protocol):
    @property
    def parameter(self) -> str: ...


E = TypeVar("E", bound=_Entry)


def import_provider(name: str) -> ModuleType:
    """The module for a cloud or a secret store. Its SDK is large, and may not be installed."""
    try:
        return importlib.import_module(f"jobtide.auth.{name}")
    except ImportError:
        raise AuthError(f"this needs an extra: pip install 'jobtide[{name}]'") from None


def sources(
    name: str,
    spec: AuthenticationSpec,
    handle: CacheHandle,
    tenant: Tenant,
    variable: Callable[[str, str], Awaitable[str]],
    bound_token: Callable[[str], Awaitable[str]],
) -> Iterator[Source]:
    """The sources that give `name`, the winner first.

    `variable` takes a name and a container, and `bound_token` a ServiceAccount.
    """
    if spec.file_path:
        yield "filePath", partial(file_parameter, handle, tenant, spec.file_path, name), True
        return
    if spec.oauth2:
        yield from _oauth2(name, spec.oauth2, handle, tenant)
    for token in _giving(name, spec.bound_service_account_token):
        yield "boundServiceAccountToken", partial(bound_token, token.service_account_name), True
    stores: tuple[tuple[str, str, Any], ...] = (
        ("awsSecretManager", "aws", spec.aws_secret_manager),
        ("gcpSecretManager", "gcp", spec.gcp_secret_manager),
        ("azureKeyVault", "azure", spec.azure_key_vault),
        ("hashiCorpVault", "vault", spec.hashi_corp_vault),
    )
    for field, module, store in stores:
        for secret in _giving(name, store.secrets if store else ()):
            yield field, partial(_from_store, module, handle, tenant, store, secret), True
    for ref in _giving(name, spec.secret_target_ref):
        read = partial(read_key, handle, "Secret", tenant.object_namespace, ref.name, ref.key)
        yield "secretTargetRef", read, True
    for ref in _giving(name, spec.config_map_target_ref):
        read = partial(read_key, handle, "ConfigMap", tenant.object_namespace, ref.name, ref.key)
        yield "configMapTargetRef", read, False
    for env in _giving(name, spec.env):
        first = tenant.owner.first_container
        yield "env", partial(variable, env.name, env.container_name or first), False


def _giving(name: str, entries: Iterable[E]) -> list[E]:
    return [entry for entry in entries if entry.parameter == name][::-1]


async def _from_store(module: str, *arguments: object) -> str:
    value: str = await import_provider(module).stored_secret(*arguments)
    return value


def _oauth2(name: str, oauth2: OAuth2, handle: CacheHandle, tenant: Tenant) -> Iterator[Source]:
    if isinstance(value := oauth2.parameters().get(name), str):
        yield "oauth2", partial(_constant, value), False
    elif value:
        yield "oauth2", partial(read_secret, handle, tenant.object_namespace, value), True


async def _constant(value: str) -> str:
    return value
