"""Signed requests to an Azure storage account, for queues and blobs."""

from __future__ import annotations

import base64
import hmac
import re
from collections.abc import Iterator, Mapping
from email.utils import formatdate
from typing import Annotated, ClassVar, TypeVar
from urllib.parse import parse_qsl

from yarl import URL

from jobtide.net import Reply
from jobtide.scalers.azure.account import AccountSettings
from jobtide.triggers import Key, Problem, Trigger, TriggerError
from jobtide.triggers.urls import address_of, host_of

_VERSION = "2021-08-06"
_SCOPE = "https://storage.azure.com/.default"
_CONNECTION_FIX = (
    "use a storage account's connection string: AccountName and AccountKey, or an endpoint and"
    " SharedAccessSignature"
)


class StorageSettings(AccountSettings, frozen=True, kw_only=True):
    account_key = "accountName"
    name_key: ClassVar[str]
    """The key of `name`, the queue or container, which each type declares again."""

    account: Annotated[str, Key("The storage account, with pod identity.", name="accountName")] = ""
    name: str

    def problems(self) -> Iterator[Problem]:
        if not (self.connection or self.account):
            yield Problem("connection", "is required, or accountName with a pod identity")
        if not re.fullmatch(r"[A-Za-z0-9]*", self.account):
            yield Problem("accountName", "use the account's name alone: letters and digits")
        # It becomes part of a path.
        if not re.fullmatch(r"\$?[A-Za-z0-9-]+", self.name):
            yield Problem(self.name_key, "use the name alone: letters, digits and hyphens")

    def connection_url(self) -> str:
        fields = self.fields
        account = fields.get("accountname", "")
        scheme = fields.get("defaultendpointsprotocol", "https")
        suffix = fields.get("endpointsuffix", "core.windows.net")
        usual = account and f"{scheme}://{account}.{self.service}.{suffix}"
        return fields.get(f"{self.service}endpoint", usual).rstrip("/")


SettingsT = TypeVar("SettingsT", bound=StorageSettings)


class StorageTrigger(Trigger[SettingsT]):
    min_interval_s = 1.0
    _url = ""

    @property
    def endpoint(self) -> str:
        return str(address_of(self._url) or "")

    async def start(self) -> None:
        settings = self.settings
        self._uses_identity = await self.context.credentials.pod_identity() == "azure"
        self._key, self._signature = b"", []
        if self._uses_identity:
            self._url = settings.identity_url()
            return
        fields = settings.fields
        self._account = fields.get("accountname", "")
        self._signature = parse_qsl(fields.get("sharedaccesssignature", "").removeprefix("?"))
        url = settings.connection_url()
        try:
            self._key = base64.b64decode(fields.get("accountkey", ""), validate=True)
        except ValueError:
            raise TriggerError("its AccountKey is not base64", key="connection") from None
        if not (host_of(url) and (self._signature or (self._account and self._key))):
            raise TriggerError(_CONNECTION_FIX, key="connection")
        self._url = url

    async def get(self, params: Mapping[str, str], path: str = "") -> Reply:
        url = f"{self._url}/{self.settings.name}{path}"
        await self.context.allow(url)
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": _VERSION}
        if self._uses_identity:
            token = await self.context.credentials.azure_token(_SCOPE, host=host_of(url))
            headers["Authorization"] = f"Bearer {token}"
        elif not self._signature:
            headers["Authorization"] = self._shared_key(URL(url).raw_path, params, headers)
        query = [*params.items(), *self._signature]
        reply = await self.context.http.request(
            "GET", url, params=query, headers=headers, check=False
        )
        if reply.status == 404:
            cause = f"{reply.endpoint} has none of this name"
            raise TriggerError(cause, key=self.settings.name_key)
        if reply.status == 403:
            cause = "HTTP 403; check the key or role, and the account's firewall"
            raise TriggerError(cause, setup=True)
        return reply.check()

    def _shared_key(self, path: str, params: Mapping[str, str], headers: Mapping[str, str]) -> str:
        # The empty lines stand for standard headers that a GET does not send.
        lines = ["GET", *[""] * 11, *map(":".join, sorted(headers.items()))]
        lines += [f"/{self._account}{path}", *map(":".join, sorted(params.items()))]
        digest = hmac.digest(self._key, "\n".join(lines).encode(), "sha256")
        return f"SharedKey {self._account}:{base64.b64encode(digest).decode()}"
