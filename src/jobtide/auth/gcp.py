"""Google access tokens, and Google Secret Manager."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Mapping
from datetime import UTC
from typing import Any, Literal
from urllib.parse import quote

import google.auth
import msgspec
from google.auth import crypt, exceptions, jwt
from google.auth.transport.requests import Request

from jobtide.api.authentication import GcpSecret, GcpSecretManager
from jobtide.auth.cache import CacheHandle, Fetched, Unavailable
from jobtide.auth.credentials import AuthError, Credentials
from jobtide.auth.files import read_file
from jobtide.auth.oauth import request_token
from jobtide.auth.objects import read_secret
from jobtide.auth.tenant import Tenant, host_of
from jobtide.runtime.redaction import Redacted

_SECRET_MANAGER = "https://secretmanager.googleapis.com"
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class _Key(Redacted, frozen=True):
    type: Literal["service_account"]
    """The other types make their reader open files, fetch URLs or run programs."""
    client_email: str
    private_key: str
    private_key_id: str = ""
    project_id: str = ""
    token_uri: str = "https://oauth2.googleapis.com/token"


class _Payload(msgspec.Struct):
    data: bytes = b""


class _Version(msgspec.Struct):
    payload: _Payload


class _OwnRequest(Request):
    """For the operator's own identity: Google's APIs by the proxy variables, metadata directly."""

    def __init__(self, timeout_s: float) -> None:
        super().__init__()
        self._timeout_s = timeout_s

    def __call__(self, url: str, *arguments: Any, **options: Any) -> Any:
        # Federation reads the metadata of other clouds, which is on plain HTTP too.
        is_metadata = url.startswith("http:") or "metadata-flavor" in (options.get("headers") or ())
        self.session.trust_env = not is_metadata
        options.setdefault("timeout", self._timeout_s)
        return super().__call__(url, *arguments, **options)  # type: ignore[no-untyped-call]


async def trigger_token(
    handle: CacheHandle,
    tenant: Tenant,
    credentials: Credentials,
    metadata: Mapping[str, str],
    scope: str,
    host: str,
) -> tuple[str, str]:
    if await credentials.pod_identity() == "gcp":
        tenant.require("identities", "gcp", host)
        return await _token(handle, None, scope)
    text = await credentials.parameter("GoogleApplicationCredentials")
    key_variable = metadata.get("credentialsFromEnv")
    if not text and (name := key_variable or metadata.get("credentialsFromEnvFile")):
        text = await credentials.env(name)
        if text and not key_variable:
            text = await handle.get(_fetch_file, tenant.namespace_only().require_file(text, host))
    if not text:
        raise AuthError(
            "no Google credentials; give podIdentity.provider: gcp, the parameter"
            " GoogleApplicationCredentials, or a variable named by credentialsFromEnv"
        )
    return await _token(handle, _parse_key(text), scope)


async def stored_secret(
    handle: CacheHandle, tenant: Tenant, manager: GcpSecretManager, secret: GcpSecret
) -> str:
    if manager.pod_identity and manager.pod_identity.provider == "gcp":
        tenant.require("identities", "gcp", host_of(_SECRET_MANAGER, "the endpoint"))
        key = None
    elif manager.credentials:
        key = _parse_key(
            await read_secret(handle, tenant.object_namespace, manager.credentials.client_secret)
        )
    else:
        raise AuthError("give `credentials`, or podIdentity.provider: gcp")
    return await handle.get(_fetch_secret, key, secret)


def _parse_key(text: str) -> _Key:
    try:
        return msgspec.json.decode(text, type=_Key)
    except (msgspec.DecodeError, ValueError):
        raise AuthError("the Google credentials are not a service account's JSON key") from None


async def _token(handle: CacheHandle, key: _Key | None, scope: str) -> tuple[str, str]:
    """A token and its project: the key's, or without one the operator's own."""
    if key is None:
        return await handle.get(_fetch_own_token, scope, quiet=True)
    return await handle.get(_fetch_key_token, key, scope, quiet=True), key.project_id


async def _fetch_file(handle: CacheHandle, path: str) -> Fetched[str]:
    return Fetched(await read_file(path), refresh_s=handle.cache.policy.refresh_s)


async def _fetch_key_token(handle: CacheHandle, key: _Key, scope: str) -> Fetched[str]:
    # The request is ours, not the SDK's, because a tenant chooses `token_uri`.
    assertion = await asyncio.to_thread(_assertion, key, scope)
    form = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": assertion}
    return await request_token(handle.cache.http, key.token_uri, form)


def _assertion(key: _Key, scope: str) -> str:
    now = int(time.time())
    claims = {"iss": key.client_email, "scope": scope, "aud": key.token_uri}
    times = {"iat": now, "exp": now + 3600}
    try:
        signer = crypt.RSASigner.from_string(  # type: ignore[no-untyped-call]
            key.private_key, key.private_key_id or None
        )
        signed: bytes = jwt.encode(signer, claims | times)  # type: ignore[no-untyped-call]
    except (ValueError, TypeError):
        raise AuthError("the Google key's private_key is not an RSA key in PEM") from None
    return signed.decode()


async def _fetch_own_token(handle: CacheHandle, scope: str) -> Fetched[tuple[str, str]]:
    return await asyncio.to_thread(_own_token, scope, handle.cache.policy.timeout_s)


def _own_token(scope: str, timeout_s: float) -> Fetched[tuple[str, str]]:
    request = _OwnRequest(timeout_s)
    own: Any
    try:
        own, project = google.auth.default(scopes=[scope], request=request)
        own.refresh(request)
    except exceptions.DefaultCredentialsError:
        raise Unavailable(
            "the operator has no Google identity; set up Workload Identity for its ServiceAccount"
        ) from None
    except exceptions.GoogleAuthError as error:
        raise Unavailable(f"the operator got no Google token: {type(error).__name__}") from None
    lifetime_s = own.expiry.replace(tzinfo=UTC).timestamp() - time.time() if own.expiry else 3600
    return Fetched((own.token, os.getenv("CLOUDSDK_CORE_PROJECT") or project or ""), lifetime_s)


async def _fetch_secret(handle: CacheHandle, key: _Key | None, secret: GcpSecret) -> Fetched[str]:
    token, project = await _token(handle, key, _SCOPE)
    if not project:
        raise AuthError("no project; give project_id in the key, or CLOUDSDK_CORE_PROJECT")
    parts = ("projects", project, "secrets", secret.id, "versions", secret.version or "latest")
    name = "/".join(quote(part, safe="") for part in parts)
    reply = await handle.cache.http.request(
        "GET",
        f"{_SECRET_MANAGER}/v1/{name}:access",
        headers={"Authorization": f"Bearer {token}"},
        check=False,
    )
    if reply.status == 404:
        raise AuthError(f"{name} does not exist")
    value = reply.check().json(_Version).payload.data.decode(errors="surrogateescape")
    return Fetched(value, refresh_s=handle.cache.policy.refresh_s)
