"""HashiCorp Vault: logins, static and leased secrets, and certificates."""

from __future__ import annotations

import math
import os
import posixpath
import time
from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec

from jobtide.api.authentication import HashiCorpVault, PkiData, VaultCredential, VaultSecret
from jobtide.auth.cache import CacheHandle, Fetched
from jobtide.auth.credentials import AuthError
from jobtide.auth.files import read_file
from jobtide.auth.tenant import Tenant, host_of
from jobtide.auth.tokens import audience_advice, issue_token
from jobtide.runtime.redaction import Redacted

_OWN_TOKEN_FILE = "/var/run/secrets/kubernetes.io/serviceaccount/token"


class _Login(Redacted, frozen=True, kw_only=True):
    """A token as given, or a role with an account or a file to prove it."""

    address: str
    namespace: str
    token: str = ""
    mount: str = ""
    role: str = ""
    account: tuple[str, str, bool] | None = None
    """Its namespace and name, and whether its token is for the API server's audience."""
    advice: str = ""
    """What to add to a refusal of the login."""
    file: str = ""
    granted: bool = False
    """It is the operator's, so the tenant must not get hold of the token."""


class _Auth(msgspec.Struct):
    client_token: str = ""
    lease_duration: float = 0
    renewable: bool = False


class _Reply(msgspec.Struct):
    data: dict[str, Any] | None = None
    auth: _Auth | None = None
    lease_id: str = ""
    lease_duration: float = 0
    renewable: bool = False


class _Session(Redacted, frozen=True):
    handle: CacheHandle
    login: _Login
    token: str = ""

    async def call(self, path: str, body: dict[str, Any] | None = None) -> _Reply:
        headers = {"X-Vault-Token": self.token, "X-Vault-Namespace": self.login.namespace}
        reply = await self.handle.cache.http.request(
            "GET" if body is None else "POST",
            f"{self.login.address}/v1/{quote(path.strip('/'))}",
            headers={"X-Vault-Request": "true"} | {k: v for k, v in headers.items() if v},
            json=body,
            check=False,
        )
        refusals = {400: "refused the request to", 403: "denies access to", 404: "has nothing at"}
        if reply.status in refusals:
            advice = "" if self.token else self.login.advice
            raise AuthError(f"{reply.endpoint} {refusals[reply.status]} {path!r}{advice}")
        return _Reply() if reply.status == 204 else reply.check().json(_Reply)


async def stored_secret(
    handle: CacheHandle, tenant: Tenant, vault: HashiCorpVault, secret: VaultSecret
) -> str:
    # One read serves all its keys: a certificate must match its key, and a password its user.
    read = (secret.path, secret.type, secret.pki_data)
    keys = frozenset(s.key for s in vault.secrets if (s.path, s.type, s.pki_data) == read)
    values = await handle.get(_fetch_secret, _login(tenant, vault), *read, keys)
    if secret.key not in values:
        raise AuthError(f"{secret.path!r} has no key {secret.key!r}")
    return values[secret.key]


def _login(tenant: Tenant, vault: HashiCorpVault) -> _Login:
    host = host_of(vault.address, "address", schemes=("http", "https"))
    given = vault.credential or VaultCredential()
    login = partial(_Login, address=vault.address.rstrip("/"), namespace=vault.namespace)
    if vault.authentication == "token":
        if given.token:
            return login(token=given.token.strip())
        if not (own := os.environ.get("VAULT_TOKEN", "").strip()):
            raise AuthError("give credential.token; the operator has no VAULT_TOKEN")
        tenant.require("identities", "vault", host)
        return login(token=own, granted=True)
    if not (vault.mount and vault.role):
        raise AuthError("authentication: kubernetes needs `mount` and `role`")
    login = partial(login, mount=vault.mount, role=vault.role)
    if given.service_account_name:
        for_api_server = tenant.may_send_api_token(host)
        return login(
            account=(tenant.owner.ref.namespace, given.service_account_name, for_api_server),
            advice="" if for_api_server else f"; {audience_advice(tenant, host)}",
        )
    try:
        file = tenant.require_file(given.service_account or _OWN_TOKEN_FILE, host)
    except AuthError as error:
        raise AuthError(f"give credential.serviceAccountName, since {error}") from None
    return login(file=file, granted=True)


async def _fetch_token(handle: CacheHandle, login: _Login) -> Fetched[str]:
    if login.token:
        session = _Session(handle, login, login.token)
        return _renewable_token(session, await _renew_token(session), 0)
    if login.account:
        jwt = (await issue_token(handle, *login.account)).value
    else:
        jwt = await read_file(login.file)
    body = {"role": login.role, "jwt": jwt}
    reply = await _Session(handle, login).call(f"auth/{login.mount.strip('/')}/login", body)
    if not (reply.auth and reply.auth.client_token):
        raise AuthError(f"the login at {login.mount!r} gave no token")
    lifetime_s = reply.auth.lease_duration or math.inf
    return _renewable_token(
        _Session(handle, login, reply.auth.client_token), lifetime_s, lifetime_s / 2
    )


def _renewable_token(session: _Session, lifetime_s: float, least_s: float) -> Fetched[str]:
    """A token that cannot be renewed for `least_s` is near its maximum age, and is replaced."""

    async def renew() -> Fetched[str] | None:
        left_s = await _renew_token(session)
        return _renewable_token(session, left_s, least_s) if left_s >= least_s else None

    # A token that was given is its owner's to revoke.
    revoke = None if session.login.token else partial(session.call, "auth/token/revoke-self", {})
    return Fetched(session.token, lifetime_s, session.handle.cache.policy.refresh_s, renew, revoke)


async def _renew_token(session: _Session) -> float:
    """Renews the token if it allows that, and returns the seconds it has left."""
    data = (await session.call("auth/token/lookup-self")).data or {}
    if not data.get("expire_time"):
        return math.inf
    if data.get("renewable") and (auth := (await session.call("auth/token/renew-self", {})).auth):
        return auth.lease_duration
    return float(data["ttl"])


async def _fetch_secret(
    handle: CacheHandle,
    login: _Login,
    path: str,
    kind: str,
    pki: PkiData | None,
    keys: frozenset[str],
) -> Fetched[dict[str, str]]:
    refusal = AuthError(
        f"{path!r} is no secret, and the operator's login is granted only for those"
    )
    if login.granted and posixpath.normpath(f"/v1/{path}").startswith(("/v1/auth/", "/v1/sys/")):
        raise refusal
    session = _Session(handle, login, await handle.get(_fetch_token, login))
    request = {k: v for k, v in msgspec.structs.asdict(pki or PkiData()).items() if v}
    reply = await session.call(path, request if kind == "pki" else None)
    data = reply.data or {}
    # A path can begin with a Vault namespace, and so reach the token's own record.
    if login.granted and data.get("id") == session.token:
        raise refusal
    if kind == "secretV2" or (not kind and isinstance(data.get("data"), dict)):
        data = data.get("data") or {}
    values = {key: _text(data[key]) for key in keys if data.get(key) is not None}
    if reply.lease_id:
        return _leased_secret(session, values, reply, reply.lease_duration / 2)
    if kind == "pki" and "expiration" in data:
        return Fetched(values, data["expiration"] - time.time())
    return Fetched(values, refresh_s=handle.cache.policy.refresh_s)


def _leased_secret(
    session: _Session, values: dict[str, str], reply: _Reply, least_s: float
) -> Fetched[dict[str, str]]:
    lease = {"lease_id": reply.lease_id}

    async def renew() -> Fetched[dict[str, str]] | None:
        renewed = await session.call("sys/leases/renew", lease)
        if renewed.lease_duration < least_s:
            return None
        return _leased_secret(session, values, renewed, least_s)

    revoke = partial(session.call, "sys/leases/revoke", lease)
    lifetime_s = reply.lease_duration or math.inf
    return Fetched(values, lifetime_s, renew=renew if reply.renewable else None, revoke=revoke)


def _text(value: object) -> str:
    if isinstance(value, list):  # a certificate's `ca_chain`
        return "\n".join(map(_text, value))
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
