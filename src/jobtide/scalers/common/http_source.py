"""A trigger that reads a number of the user's choosing from a URL."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, TypeVar

from jobtide.net import Reply
from jobtide.scalers.common.http_auth import HttpAuth, OAuthToken
from jobtide.scalers.common.tls import Tls
from jobtide.triggers.base import Trigger
from jobtide.triggers.settings import Duration, Key, Settings


class HttpSettings(Settings, frozen=True, kw_only=True):
    timeout: Annotated[
        Duration | None, Key("For each request. By default, the policy's timeoutSeconds.")
    ] = None
    auth: HttpAuth
    tls: Tls


HttpSettingsT = TypeVar("HttpSettingsT", bound=HttpSettings)


class HttpSource(Trigger[HttpSettingsT]):
    min_interval_s = 1.0

    @property
    def deadline_s(self) -> float:
        return super().deadline_s + (self.settings.timeout or 0)

    async def start(self) -> None:
        self._tls = self.settings.tls.context(self.context.policy)
        self._oauth = OAuthToken(self.settings.auth.oauth, self.context)

    async def allow(self, url: str) -> None:
        await self.context.allow(url)

    async def get(self, url: str, headers: Mapping[str, str] = {}) -> Reply:
        auth = self.settings.auth
        await self.allow(url)
        headers = {**headers, **auth.headers()}
        for name, value in headers.items():
            # An ingress that many share sends the request wherever this says.
            if name.lower() == "host":
                await self.context.allow(f"//{value}")
        if "oauth" in auth.modes:
            headers["Authorization"] = await self._oauth.header()
        return await self.context.http.request(
            "GET",
            url,
            params=auth.params(),
            headers=headers,
            tls=self._tls,
            timeout_s=self.settings.timeout,
        )
