"""Signed requests to an Azure storage account, for queues, blobs and checkpoints."""

from __future__ import annotations

import base64
import hmac
import re
from collections.abc import Iterator, Mapping
from email.utils import formatdate
from typing import Annotated, ClassVar, TypeVar
from urllib.parse import parse_qsl, quote

from yarl import URL

from jobtide.net import Reply
from jobtide.scalers.azure.account import AccountSettings
from jobtide.scalers.azure.connection import storage_url
from jobtide.triggers import Context, Key, Problem, Trigger, TriggerError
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
        return storage_url(self.fields, self.service)


class StorageAccount:
    """Signs with the connection string's fields, or with none, with the pod identity."""

    def __init__(
        self, context: Context, url: str, fields: Mapping[str, str] | None, key: str = "connection"
    ) -> None:
        """`key` is the setting that holds the connection string."""
        self._context, self.url, self._uses_identity = context, url, fields is None
        fields = fields or {}
        self._account = fields.get("accountname", "")
        self._signature = parse_qsl(fields.get("sharedaccesssignature", "").removeprefix("?"))
        try:
            self._key = base64.b64decode(fields.get("accountkey", ""), validate=True)
        except ValueError:
            raise TriggerError("its AccountKey is not base64", key=key) from None
        can_sign = self._signature or (self._account and self._key)
        if not (self._uses_identity or (host_of(url) and can_sign)):
            raise TriggerError(_CONNECTION_FIX, key=key)

    async def token(self) -> str:
        """The pod identity's, if it signs in."""
        if not self._uses_identity:
            return ""
        return await self._context.credentials.azure_token(_SCOPE, host=host_of(self.url))

    async def get(self, path: str, params: Mapping[str, str] = {}) -> Reply:
        """Other statuses than 403 are the caller's."""
        url, context = f"{self.url}/{quote(path, safe='/$')}", self._context
        await context.allow(url)
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": _VERSION}
        if token := await self.token():
            headers["Authorization"] = f"Bearer {token}"
        elif not self._signature:
            headers["Authorization"] = self._shared_key(URL(url).raw_path, params, headers)
        query = [*params.items(), *self._signature]
        reply = await context.http.request("GET", url, params=query, headers=headers, check=False)
        if reply.status == 403:
            cause = "HTTP 403; check the key or role, and the account's firewall"
            raise TriggerError(f"{reply.endpoint}: {cause}", setup=True)
        return reply

    def _shared_key(self, path: str, params: Mapping[str, str], headers: Mapping[str, str]) -> str:
        # The empty lines stand for standard headers that a GET does not send.
        lines = ["GET", *[""] * 11, *map(":".join, sorted(headers.items()))]
        lines += [f"/{self._account}{path}", *map(":".join, sorted(params.items()))]
        digest = hmac.digest(self._key, "\n".join(lines).encode(), "sha256")
        return f"SharedKey {self._account}:{base64.b64encode(digest).decode()}"


SettingsT = TypeVar("SettingsT", bound=StorageSettings)


class StorageTrigger(Trigger[SettingsT]):
    min_interval_s = 1.0
    _url = ""

    @property
    def endpoint(self) -> str:
        return str(address_of(self._url) or "")

    async def start(self) -> None:
        settings = self.settings
        if await self.context.credentials.pod_identity() == "azure":
            self._account = StorageAccount(self.context, settings.identity_url(), None)
        else:
            self._account = StorageAccount(self.context, settings.connection_url(), settings.fields)
        self._url = self._account.url

    async def get(self, params: Mapping[str, str], path: str = "") -> Reply:
        reply = await self._account.get(self.settings.name + path, params)
        if reply.status == 404:
            cause = f"{reply.endpoint} has none of this name"
            raise TriggerError(cause, key=self.settings.name_key)
        return reply.check()
