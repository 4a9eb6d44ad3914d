"""What the Google Cloud triggers have in common."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Annotated, ClassVar, TypeVar

from jobtide.net import Address, Reply
from jobtide.scalers.common.sharing import Quota
from jobtide.triggers import Key, Settings, Trigger, TriggerError
from jobtide.triggers.settings import CloudLogin
from jobtide.triggers.urls import address_of, host_of


class GcpCredentialSettings(Settings, frozen=True, kw_only=True):
    """Declared so that they are known keys. `Credentials.gcp_token` is what reads them."""

    credentials_from_env: Annotated[
        str, Key("The worker's variable that holds a service account key, as JSON.")
    ] = ""
    credentials_from_env_file: Annotated[
        str, Key("The worker's variable that holds the path of such a key on the operator.")
    ] = ""


class GcpSettings(Settings, frozen=True, kw_only=True):
    api: ClassVar[str]
    """The URL of the REST API that the trigger reads."""

    credentials: GcpCredentialSettings

    def host_and_port(self) -> Address | None:
        return address_of(self.api)

    def cloud_login(self, given: Set[str]) -> CloudLogin:
        return CloudLogin("gcp")


GcpSettingsT = TypeVar("GcpSettingsT", bound=GcpSettings)


class GcpTrigger(Trigger[GcpSettingsT]):
    scope: ClassVar[str]
    permission: ClassVar[str]

    async def start(self) -> None:
        await self.context.allow(self.settings.api)
        account = (self.settings.api, await self._token())
        self.quota = await Quota.join(self.context, account, self.settings)

    async def call(self, path: str, params: Mapping[str, str], json: object = None) -> Reply:
        """A GET, or with `json` a POST. Other statuses than 403 and 429 are the caller's."""
        method, url = "POST" if json else "GET", self.settings.api + path
        headers = {"Authorization": f"Bearer {await self._token()}"}
        reply = await self.quota.request(method, url, params=params, headers=headers, json=json)
        if reply.status == 403:
            fix = f"check that the API is enabled, and grant {self.permission}"
            raise TriggerError(f"access is denied; {fix}", setup=True)
        return reply

    async def _token(self) -> str:
        return await self.context.credentials.gcp_token(self.scope, host=host_of(self.settings.api))
