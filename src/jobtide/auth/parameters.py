"""Which of an authentication object's sources gives a parameter."""

from __future__ import annotations

import importlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any, Protocol, TypeVar

from jobtide.api.authentication import AuthenticationSpec
from jobtide.auth.cache import CacheHandle
from jobtide.auth.credentials import AuthError
from jobtide.auth.files import file_parameter
from jobtide.auth.objects import read_key, read_secret
from jobtide.auth.tenant import Tenant

ParameterSource = tuple[str, Callable[[], Awaitable[str]], bool]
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


def find_source(
    name: str,
    spec: AuthenticationSpec,
    handle: CacheHandle,
    tenant: Tenant,
    variable: Callable[[str, str], Awaitable[str]],
    bound_token: Callable[[str], Awaitable[str]],
) -> ParameterSource | None:
    """Of the sources that give `name`, the one that outranks the rest.

    `variable` takes a name and a container, and `bound_token` a ServiceAccount.
    """
    namespace = tenant.object_namespace
    if spec.file_path:
        return "filePath", partial(file_parameter, handle, tenant, spec.file_path, name), True
    if isinstance(value := spec.oauth2 and spec.oauth2.parameters().get(name), str):
        return "oauth2", partial(_constant, value), False
    if value:
        return "oauth2", partial(read_secret, handle, namespace, value), True
    if token := _last_for(name, spec.bound_service_account_token):
        return "boundServiceAccountToken", partial(bound_token, token.service_account_name), True
    stores: tuple[tuple[str, str, Any], ...] = (
        ("awsSecretManager", "aws", spec.aws_secret_manager),
        ("gcpSecretManager", "gcp", spec.gcp_secret_manager),
        ("azureKeyVault", "azure", spec.azure_key_vault),
        ("hashiCorpVault", "vault", spec.hashi_corp_vault),
    )
    for field, module, store in stores:
        if store and (secret := _last_for(name, store.secrets)):
            return field, partial(_from_store, module, handle, tenant, store, secret), True
    read = partial(read_key, handle)
    if ref := _last_for(name, spec.secret_target_ref):
        return "secretTargetRef", partial(read, "Secret", namespace, ref.name, ref.key), True
    if ref := _last_for(name, spec.config_map_target_ref):
        return "configMapTargetRef", partial(read, "ConfigMap", namespace, ref.name, ref.key), False
    if env := _last_for(name, spec.env):
        container = env.container_name or tenant.owner.first_container
        return "env", partial(variable, env.name, container), False
    return None


def _last_for(name: str, entries: Sequence[E]) -> E | None:
    return next((entry for entry in reversed(entries) if entry.parameter == name), None)


async def _from_store(module: str, *arguments: object) -> str:
    value: str = await import_provider(module).stored_secret(*arguments)
    return value


async def _constant(value: str) -> str:
    return value
