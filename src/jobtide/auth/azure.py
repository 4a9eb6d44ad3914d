"""Microsoft Entra tokens, and Azure Key Vault."""

from __future__ import annotations

import os
from urllib.parse import quote

import msgspec

from jobtide.api.authentication import (
    AzureCloud,
    AzureKeyVault,
    AzureSecret,
    PodIdentity,
    SecretValue,
)
from jobtide.auth.cache import CacheHandle, Fetched
from jobtide.auth.clouds import (
    AZURE_CLOUD_NAMES,
    AZURE_CLOUDS,
    AZURE_PUBLIC,
    azure_environment,
    is_azure_cloud,
    own_azure_authority,
)
from jobtide.auth.credentials import AuthError
from jobtide.auth.files import read_file
from jobtide.auth.oauth import request_token
from jobtide.auth.objects import read_secret
from jobtide.auth.tenant import Tenant, host_of


class _Client(msgspec.Struct, frozen=True):
    authority: str
    directory: str
    client_id: str
    secret: tuple[str, SecretValue] | None = None
    """Namespace and reference. Without one, it signs in with the operator's federated token."""


class _Secret(msgspec.Struct):
    value: str


async def trigger_token(
    handle: CacheHandle, tenant: Tenant, identity: PodIdentity, scope: str, host: str
) -> str:
    if identity.provider != "azure-workload":
        raise AuthError("this needs an authenticationRef with podIdentity.provider: azure-workload")
    return await handle.get(_fetch_token, _workload(tenant, identity, host), scope, quiet=True)


async def stored_secret(
    handle: CacheHandle, tenant: Tenant, vault: AzureKeyVault, secret: AzureSecret
) -> str:
    host = host_of(vault.vault_uri, "vaultUri")
    authority, resource = _cloud(vault.cloud, host)
    if vault.pod_identity and vault.pod_identity.provider == "azure-workload":
        client = _workload(tenant, vault.pod_identity, host)
    elif given := vault.credentials:
        reference = (tenant.object_namespace, given.client_secret)
        client = _Client(authority, given.tenant_id, given.client_id, reference)
    else:
        raise AuthError("give `credentials`, or podIdentity.provider: azure-workload")
    return await handle.get(_fetch_secret, client, resource, vault.vault_uri, secret)


def _cloud(cloud: AzureCloud | None, host: str) -> tuple[str, str]:
    """The authority, and the resource that Key Vault's tokens are for."""
    name = cloud.type.lower() if cloud else ""
    if cloud and name == "private":
        host_of(cloud.active_directory_endpoint, "cloud.activeDirectoryEndpoint")
        host_of(cloud.key_vault_resource_url, "cloud.keyVaultResourceURL")
        return cloud.active_directory_endpoint, cloud.key_vault_resource_url
    if not name:
        domain = f"https://{host.partition('.')[2]}"
        by_host = (each for each in AZURE_CLOUDS.values() if each.key_vault_endpoint == domain)
        found = next(by_host, AZURE_PUBLIC)
    elif is_azure_cloud(name):
        found = azure_environment(name)
    else:
        raise AuthError(f"cloud.type is not known; use {AZURE_CLOUD_NAMES}")
    return found.active_directory_endpoint, found.key_vault_endpoint


def _workload(tenant: Tenant, identity: PodIdentity, host: str) -> _Client:
    own = _Client(
        own_azure_authority(),
        os.environ.get("AZURE_TENANT_ID", ""),
        os.environ.get("AZURE_CLIENT_ID", ""),
    )
    client = _Client(
        (identity.identity_tenant_id and identity.identity_authority_host) or own.authority,
        identity.identity_tenant_id or own.directory,
        identity.identity_id or own.client_id,
    )
    if client.client_id.lower() == own.client_id.lower():
        tenant.require("identities", "azure", host)
    else:
        tenant.require("roles", client.client_id, host)
    if client.authority.rstrip("/") != own.authority.rstrip("/"):
        # The authority is handed the operator's federated token, which is good for every role.
        tenant.require("identities", "azure", host_of(client.authority, "identityAuthorityHost"))
    if not (client.directory and client.client_id and os.getenv("AZURE_FEDERATED_TOKEN_FILE")):
        raise AuthError(
            "the operator has no Azure workload identity; label its pod"
            " azure.workload.identity/use=true and give its ServiceAccount a client ID"
        )
    return client


async def _fetch_token(handle: CacheHandle, client: _Client, scope: str) -> Fetched[str]:
    form = {
        "grant_type": "client_credentials",
        "client_id": client.client_id,
        "scope": scope if scope.endswith("/.default") else f"{scope.rstrip('/')}/.default",
    }
    if client.secret:
        form["client_secret"] = await read_secret(handle, *client.secret)
    else:
        form["client_assertion_type"] = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
        # The kubelet replaces this file, so it is read for each token.
        form["client_assertion"] = await read_file(os.environ["AZURE_FEDERATED_TOKEN_FILE"])
    url = f"{client.authority.rstrip('/')}/{quote(client.directory, safe='')}/oauth2/v2.0/token"
    return await request_token(handle.cache.http, url, form)


async def _fetch_secret(
    handle: CacheHandle, client: _Client, resource: str, vault_uri: str, secret: AzureSecret
) -> Fetched[str]:
    token = await handle.get(_fetch_token, client, resource, quiet=True)
    name, version = quote(secret.name, safe=""), quote(secret.version, safe="")
    reply = await handle.cache.http.request(
        "GET",
        f"{vault_uri.rstrip('/')}/secrets/{name}/{version}",
        params={"api-version": "7.4"},
        headers={"Authorization": f"Bearer {token}"},
        check=False,
    )
    if reply.status == 404:
        raise AuthError(f"{reply.endpoint} has no secret {secret.name!r}")
    return Fetched(reply.check().json(_Secret).value, refresh_s=handle.cache.policy.refresh_s)
