"""Signs in to Keystone, which gives the token for every other service."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
from yarl import URL

from jobtide.net import Reply
from jobtide.runtime.clock import monotonic
from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.triggers import A, HttpUrl, Key, Problem, Settings, TriggerError
from jobtide.triggers.urls import host_of


class KeystoneLogin(Settings, frozen=True, kw_only=True):
    auth_url: Annotated[HttpUrl, Key("Keystone's URL.", A, name="authURL")]
    user_id: Annotated[str, Key("The user's ID.", A, name="userID")] = ""
    password: Annotated[str, Key("The user's password.", A, secret=True)] = ""
    project_id: Annotated[str, Key("The project's ID.", A, name="projectID")] = ""
    app_id: Annotated[
        str, Key("An application credential, in place of a user.", A, name="appCredentialID")
    ] = ""
    app_credential_secret: Annotated[str, Key("Its secret.", A, secret=True)] = ""

    def problems(self) -> Iterator[Problem]:
        if self.app_id and not self.app_credential_secret:
            yield Problem("appCredentialSecret", "is required with appCredentialID")
        elif not self.app_id and not (self.user_id and self.password):
            fix = "give userID and password, or appCredentialID and appCredentialSecret"
            yield Problem("userID|password|appCredentialID", fix)

    def request(self) -> dict[str, Any]:
        if self.app_id:
            credential = {"id": self.app_id, "secret": self.app_credential_secret}
            method = "application_credential"
            return {"auth": {"identity": {"methods": [method], method: credential}}}
        user = {"user": {"id": self.user_id, "password": self.password}}
        scope = {"scope": {"project": {"id": self.project_id}}} if self.project_id else {}
        return {"auth": {"identity": {"methods": ["password"], "password": user}, **scope}}


class OpenStackSettings(HttpSettings, frozen=True, kw_only=True):
    timeout: Annotated[int, msgspec.Meta(ge=1, le=300), Key("Seconds for each request.")] = 30
    login: KeystoneLogin

    def hosts(self) -> list[str]:
        return [*super().hosts(), host_of(self.login.auth_url)]


class _Endpoint(msgspec.Struct):
    url: str
    interface: str
    region: str | None = None
    region_id: str | None = None


class _Service(msgspec.Struct):
    type: str
    endpoints: list[_Endpoint] = []


class _Token(msgspec.Struct):
    issued_at: datetime
    expires_at: datetime
    catalog: list[_Service] = []


class _Issued(msgspec.Struct):
    token: _Token


OpenStackSettingsT = TypeVar("OpenStackSettingsT", bound=OpenStackSettings)


class OpenStackQuery(HttpQuery[OpenStackSettingsT]):
    _renew_at = -math.inf

    @property
    def deadline_s(self) -> float:
        return super().deadline_s + self.settings.timeout

    async def account(self) -> Hashable:
        return self.settings.login

    async def ask(self, url: URL, **options: Any) -> Reply:
        """A `request` with the token."""
        await self._sign_in()
        headers = {"X-Auth-Token": self._token, "Accept": "application/json"}
        return await self.request(url, headers=headers, timeout_s=self.settings.timeout, **options)

    async def public_url(self, service_type: str, region: str) -> str:
        """The first in the catalog, or empty."""
        await self._sign_in()
        found = (
            endpoint.url
            for service in self._catalog
            for endpoint in service.endpoints
            if (service.type, endpoint.interface) == (service_type, "public")
            if not region or region in (endpoint.region, endpoint.region_id)
        )
        return next(found, "")

    async def _sign_in(self) -> None:
        if (now := monotonic()) < self._renew_at:
            return
        login = self.settings.login
        url = f"{login.auth_url.rstrip('/').removesuffix('/v3')}/v3/auth/tokens"
        reply = await self.request(
            url, method="POST", json=login.request(), timeout_s=self.settings.timeout, check=False
        )
        if reply.status in (401, 404):
            fix = "check authURL, the credentials and projectID"
            raise TriggerError(f"{reply.endpoint}: Keystone refuses the login; {fix}", setup=True)
        token = (await self.context.parse(reply.check().json, _Issued)).token
        self._token, self._catalog = reply.headers.get("X-Subject-Token", ""), token.catalog
        self._renew_at = now + 0.8 * (token.expires_at - token.issued_at).total_seconds()
