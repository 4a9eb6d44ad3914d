"""An Azure service that is named by a connection string, or by a name beside a pod identity."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Set
from typing import ClassVar

from jobtide.scalers.azure.connection import fields_of
from jobtide.scalers.common.azure import AzureCloud, Service, refuse
from jobtide.triggers import Settings, TriggerError
from jobtide.triggers.settings import CloudLogin
from jobtide.triggers.urls import host_of

_NOT_A_CONNECTION = (
    "is not a connection string; copy it whole from the Azure portal, with its endpoint or account"
    " and its key"
)


class AccountSettings(Settings, frozen=True, kw_only=True):
    """A storage account or a Service Bus namespace."""

    service: ClassVar[Service]
    account_key: ClassVar[str]
    """The key of `account`, which each type declares again, as it does `connection`."""

    account: str = ""
    connection: str = ""
    cloud: AzureCloud

    @property
    def fields(self) -> dict[str, str]:
        return fields_of(self.connection)

    def connection_url(self) -> str:
        """Empty, or a TriggerError, if the connection string names none."""
        raise NotImplementedError

    def identity_url(self) -> str:
        """Checks the keys that act only with a pod identity."""
        if not self.account:
            raise TriggerError("is required with a pod identity", key=self.account_key)
        refuse((*self.problems(), *self.cloud.problems()))
        return self.cloud.url(self.account, self.service)

    def unused(self, given: Set[str]) -> Iterable[str]:
        return (self.account_key, "cloud", "endpointSuffix") if "connection" in given else ()

    def hosts(self) -> Iterator[str]:
        if self.connection:
            yield host_of(self.connection_url())
        elif self.account:
            yield host_of(self.cloud.url(self.account, self.service))

    def cloud_login(self, given: Set[str]) -> CloudLogin:
        names = self.fields.keys()
        signs = names & {"sharedaccesskey", "sharedaccesssignature"}
        with contextlib.suppress(TriggerError):
            if any(self.hosts()) and (signs or names >= {"accountname", "accountkey"}):
                return CloudLogin("azure", "connection")
        return CloudLogin("azure", "connection", _NOT_A_CONNECTION)
