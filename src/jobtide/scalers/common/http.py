"""The base of triggers that ask an HTTP server of the user's choosing."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Set
from typing import Annotated, Any, TypeVar

from yarl import URL

from jobtide.net import Reply
from jobtide.scalers.common.http_auth import HttpAuth, OAuthToken
from jobtide.scalers.common.tls import TLS_KEYS, Tls
from jobtide.triggers import Key, Settings, Trigger
from jobtide.triggers.settings import Duration

T = TypeVar("T")


class HttpSettings(Settings, frozen=True, kw_only=True):
    """For a type that has its own keys for signing in, or none."""

    tls: Tls

    @property
    def uses_tls(self) -> bool:
        return True

    def unused(self, given: Set[str]) -> Iterable[str]:
        return () if self.uses_tls else TLS_KEYS

    def headers(self) -> dict[str, str]:
        """They are sent with every request."""
        return {}

    def identity(self) -> Hashable:
        """All that the server can know the client by."""
        return tuple(self.headers().items()), self.tls.cert


class AuthModesSettings(HttpSettings, frozen=True, kw_only=True):
    """For a type that signs in as the key authModes says."""

    timeout: Annotated[
        Duration | None, Key("For each request. By default, the policy's timeoutSeconds.")
    ] = None
    auth: HttpAuth

    def headers(self) -> dict[str, str]:
        return self.auth.headers()

    def identity(self) -> Hashable:
        return super().identity(), self.auth


HttpSettingsT = TypeVar("HttpSettingsT", bound=HttpSettings)
AuthModesSettingsT = TypeVar("AuthModesSettingsT", bound=AuthModesSettings)


class HttpTrigger(Trigger[HttpSettingsT]):
    @property
    def min_interval_s(self) -> float:
        return 1.0

    async def start(self) -> None:
        settings = self.settings
        self._tls = settings.tls.context(self.context.policy) if settings.uses_tls else None

    async def allow(self, url: str) -> None:
        await self.context.allow(url)

    async def fetch(self, shape: type[T], url: str | URL, **options: Any) -> T:
        """The JSON reply to `request`, decoded into `shape`."""
        reply = await self.request(url, **options)
        return await self.context.parse(lambda: reply.json(shape))

    async def request(
        self,
        url: str | URL,
        *,
        method: str = "GET",
        headers: Mapping[str, str] = {},
        **options: Any,
    ) -> Reply:
        """`options` are those of `HttpClient.request`, but `params` must be a mapping."""
        await self.allow(str(url))
        headers = {**headers, **self.settings.headers()}
        for name, value in headers.items():
            # An ingress that many share sends the request wherever this says.
            if name.lower() == "host":
                await self.context.allow(f"//{value}")
        return await self._send(method, url, headers=headers, tls=self._tls, **options)

    async def _send(self, method: str, url: str | URL, **options: Any) -> Reply:
        return await self.context.http.request(method, url, **options)


class AuthModesTrigger(HttpTrigger[AuthModesSettingsT]):
    @property
    def deadline_s(self) -> float:
        return super().deadline_s + (self.settings.timeout or 0)

    async def start(self) -> None:
        await super().start()
        self._oauth = OAuthToken(self.settings.auth.oauth, self.context)

    async def _send(self, method: str, url: str | URL, **options: Any) -> Reply:
        auth = self.settings.auth
        if "oauth" in auth.modes:
            options["headers"]["Authorization"] = await self._oauth.header()
        options["params"] = {**options.get("params", {}), **auth.params()}
        options["timeout_s"] = self.settings.timeout or options.get("timeout_s")
        return await super()._send(method, url, **options)
