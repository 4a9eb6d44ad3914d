"""Azure's query APIs, which take a Microsoft Entra token: an application's, or a pod identity's."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Set
from typing import Annotated, Any, ClassVar, TypeVar

from yarl import URL

from jobtide.auth.cache import Fetched
from jobtide.auth.clouds import azure_environment, own_azure_authority
from jobtide.auth.oauth import request_token
from jobtide.net import Address, Reply, StatusError
from jobtide.scalers.common.azure import cloud_problems, is_private
from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_auth import OAuth, OAuthToken
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.paths import problems_in_segment, url_below
from jobtide.triggers import Key, Problem, TriggerError
from jobtide.triggers.settings import CloudLogin, layout
from jobtide.triggers.urls import address_of, host_of, is_http

TENANT = "The application's Microsoft Entra tenant. Not with pod identity."
CLIENT = "The application's client ID. Not with pod identity."
SECRET = "The application's secret. Not with pod identity."
_CLOUDS = "AzurePublicCloud, AzureUSGovernmentCloud, AzureChinaCloud or Private"
_LOGIN = ("tenant_id", "client_id", "client_secret")
# The URL is also a token's scope, in which a space would start another.
_PLAIN_HTTPS = re.compile(r"https://[][\w.:~/-]+", re.ASCII | re.IGNORECASE)


class EntraSettings(HttpSettings, frozen=True, kw_only=True):
    """Each type declares the first four fields again, with its own keys and places."""

    service: ClassVar[str] = ""
    """The field of `AzureEnvironment` that holds the API's URL. With none, `url` always does."""
    in_path: ClassVar[tuple[str, ...]] = ()
    """The fields that become parts of a request's path."""

    url: str = ""
    tenant_id: str = ""
    client_id: str = ""
    client_secret: str = ""
    cloud: Annotated[str, Key(f"{_CLOUDS}.")] = "AzurePublicCloud"
    active_directory_endpoint: Annotated[
        str, Key("For the cloud Private: where the application signs in. Not with pod identity.")
    ] = ""

    def problems(self) -> Iterator[Problem]:
        yield from cloud_problems(self.cloud, self.key_of("url"), self.url)
        for field in ("url", "active_directory_endpoint"):
            if (url := getattr(self, field)) and not (is_http(url) and _PLAIN_HTTPS.fullmatch(url)):
                yield Problem(self.key_of(field), "use the form https://host or https://host/path")
        for field in ("tenant_id", *self.in_path):
            for name in getattr(self, field).split("/"):
                yield from problems_in_segment(self.key_of(field), name)

    def warnings(self) -> Iterator[Problem]:
        for field in self._only_if_private():
            if getattr(self, field):
                yield Problem(
                    self.key_of(field), "has no effect; set cloud to Private, or remove it"
                )

    def unused(self, given: Set[str]) -> Iterator[str]:
        return map(self.key_of, self._only_if_private())

    def _only_if_private(self) -> tuple[str, ...]:
        if is_private(self.cloud):
            return ()
        return (
            ("active_directory_endpoint", "url") if self.service else ("active_directory_endpoint",)
        )

    def host_and_port(self) -> Address | None:
        return address_of(self.api)

    def hosts(self) -> Iterator[str]:
        yield host_of(self.api)
        if self.client_secret:
            yield host_of(self.authority)

    def hosts_advice(self) -> str:
        return "With an application's secret, also cover the host where it signs in"

    def cloud_login(self, given: Set[str]) -> CloudLogin | None:
        return None if self.client_secret else CloudLogin("azure", self.key_of("client_secret"))

    def key_of(self, attribute: str) -> str:
        return next(f.names[0] for f in layout(type(self)).fields if f.attribute == attribute)

    @property
    def api(self) -> str:
        """Empty if the cloud has no such service."""
        if is_private(self.cloud) or not self.service:
            return self.url.rstrip("/")
        return str(getattr(azure_environment(self.cloud), self.service)).rstrip("/")

    @property
    def authority(self) -> str:
        if is_private(self.cloud):
            return (self.active_directory_endpoint or own_azure_authority()).rstrip("/")
        return azure_environment(self.cloud).active_directory_endpoint.rstrip("/")


class _ApplicationToken(OAuthToken):
    """Sends the secret in the form at once, as Microsoft's libraries do."""

    async def _fetch(self) -> Fetched[str]:
        login = self._settings
        await self._context.allow(login.token_url)
        client = {"client_id": login.client_id, "client_secret": login.client_secret}
        form = client | {"grant_type": "client_credentials", "scope": " ".join(login.scopes)}
        return await request_token(self._context.http, login.token_url, form)


EntraSettingsT = TypeVar("EntraSettingsT", bound=EntraSettings)


class EntraQuery(HttpQuery[EntraSettingsT]):
    role: ClassVar[str]
    """What the identity needs."""

    async def audience(self) -> str:
        """Whom tokens are for. By default, only the API that gets them."""
        return self.settings.api

    async def account(self) -> Hashable:
        settings = self.settings
        self._application: OAuthToken | None = None
        if await self.context.credentials.pod_identity() == "azure":
            self._scope = f"{await self.audience()}/.default"
            return await self._authorization()
        for field in _LOGIN:
            if not getattr(settings, field):
                fix = "is required, unless podIdentity.provider is azure-workload"
                raise TriggerError(fix, key=settings.key_of(field))
        token_url = url_below(settings.authority, settings.tenant_id, "oauth2", "v2.0", "token")
        login = OAuth(
            token_url=str(token_url),
            client_id=settings.client_id,
            client_secret=settings.client_secret,
            scopes=(f"{await self.audience()}/.default",),
        )
        self._application = _ApplicationToken(login, self.context)
        return login

    async def start(self) -> None:
        if not self.settings.api:
            raise TriggerError(f"does not have this service; use {_CLOUDS}", key="cloud")
        await super().start()

    async def _authorization(self) -> str:
        if self._application:
            return await self._application.header()
        host = host_of(self.settings.api)
        return f"Bearer {await self.context.credentials.azure_token(self._scope, host=host)}"

    async def _send(self, method: str, url: str | URL, **options: Any) -> Reply:
        self._quota.check()
        options["headers"]["Authorization"] = await self._authorization()
        try:
            return await super()._send(method, url, **options)
        except StatusError as error:
            if error.status != 403:
                raise
            raise TriggerError(f"{error}; grant {self.role}", setup=True) from None
