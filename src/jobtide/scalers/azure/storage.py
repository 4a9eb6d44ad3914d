"""Signed requests to an Azure storage account, for queues and blobs."""

from __future__ import annotations

import base64
import hmac
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from email.utils import formatdate
from typing import Annotated, ClassVar, Literal, TypeVar
from urllib.parse import parse_qsl

from yarl import URL

from jobtide.manifests.problems import Problem
from jobtide.net import Reply
from jobtide.scalers.common.azure import AzureCloud, connection_fields, refuse
from jobtide.triggers.base import Trigger
from jobtide.triggers.errors import TriggerError
from jobtide.triggers.settings import Key, Settings
from jobtide.triggers.urls import endpoint_of, host_of

_VERSION = "2021-08-06"
_SCOPE = "https://storage.azure.com/.default"
_CONNECTION_FIX = (
    "use a storage account's connection string: AccountName and AccountKey, or an endpoint and"
    " SharedAccessSignature"
)


class StorageSettings(Settings, frozen=True, kw_only=True):
    service: ClassVar[Literal["blob", "queue"]]
    connection: str = ""
    """Each type declares it again, since they differ in where it is looked up."""
    account_name: Annotated[str, Key("The storage account, with pod identity.")] = ""
    cloud: AzureCloud

    def problems(self) -> Iterator[Problem]:
        if not (self.connection or self.account_name):
            yield Problem("connection", "is required, or accountName with a pod identity")
        if not re.fullmatch(r"[A-Za-z0-9]*", self.account_name):
            yield Problem("accountName", "use the account's name alone: letters and digits")

    def unused(self, given: Set[str]) -> Iterable[str]:
        return ("accountName", "cloud", "endpointSuffix") if "connection" in given else ()

    def hosts(self) -> Iterator[str]:
        if self.connection or self.account_name:
            yield host_of(self.url(by_identity=not self.connection))

    def url(self, *, by_identity: bool) -> str:
        """The account's. Empty if the connection string names none."""
        if by_identity:
            return self.cloud.url(self.account_name, self.service)
        fields = connection_fields(self.connection)
        account = fields.get("accountname", "")
        scheme = fields.get("defaultendpointsprotocol", "https")
        suffix = fields.get("endpointsuffix", "core.windows.net")
        usual = account and f"{scheme}://{account}.{self.service}.{suffix}"
        return fields.get(f"{self.service}endpoint", usual).rstrip("/")


def name_problems(key: str, name: str) -> Iterator[Problem]:
    """A name becomes part of a path."""
    if not re.fullmatch(r"\$?[A-Za-z0-9-]+", name):
        yield Problem(key, "use the name alone: letters, digits and hyphens")


SettingsT = TypeVar("SettingsT", bound=StorageSettings)


class StorageTrigger(Trigger[SettingsT]):
    name_key: ClassVar[str]
    min_interval_s = 1.0
    _url = ""

    @property
    def endpoint(self) -> str:
        return endpoint_of(self._url)

    async def start(self) -> None:
        settings = self.settings
        self._uses_identity = await self.context.credentials.pod_identity() == "azure"
        self._key, self._signature = b"", []
        if self._uses_identity:
            if not settings.account_name:
                raise TriggerError("is required with a pod identity", key="accountName")
            refuse((*settings.problems(), *settings.cloud.problems()))
            self._url = settings.url(by_identity=True)
            return
        fields = connection_fields(settings.connection)
        self._account = fields.get("accountname", "")
        self._signature = parse_qsl(fields.get("sharedaccesssignature", "").removeprefix("?"))
        url = settings.url(by_identity=False)
        try:
            self._key = base64.b64decode(fields.get("accountkey", ""), validate=True)
        except ValueError:
            raise TriggerError("its AccountKey is not base64", key="connection") from None
        if not (host_of(url) and (self._signature or (self._account and self._key))):
            raise TriggerError(_CONNECTION_FIX, key="connection")
        self._url = url

    async def get(self, path: str, params: Mapping[str, str]) -> Reply:
        url = f"{self._url}/{path}"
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
            raise TriggerError(f"{reply.endpoint} has none of this name", key=self.name_key)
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
