"""OpenStack Swift: the objects in a container."""

from __future__ import annotations

import math
from typing import Annotated, ClassVar
from urllib.parse import quote

import msgspec

from jobtide.net import Address
from jobtide.scalers.common.sharing import number_in
from jobtide.scalers.openstack.keystone import OpenStackQuery, OpenStackSettings
from jobtide.triggers import A, HttpUrl, Key, Problem, Target, TriggerError
from jobtide.triggers.settings import WholeActivation
from jobtide.triggers.urls import address_of

_PAGE, _MOST_PAGES = 1000, 10


class SwiftSettings(OpenStackSettings, frozen=True, kw_only=True):
    held_in_count = True
    learns_hosts = True

    container_name: Annotated[str, Key("The container.")]
    swift_url: Annotated[
        HttpUrl, Key("The account's URL. By default, the catalog's.", name="swiftURL")
    ] = ""
    region_name: Annotated[str, Key("The region to look for in the catalog.", A)] = ""
    object_count: Annotated[Target, Key("How many objects one Job takes.")] = 2
    activation_object_count: WholeActivation = 0
    object_prefix: Annotated[str, Key("Only names that start with this count.")] = ""
    object_delimiter: Annotated[str, Key("All names in a folder that this ends count once.")] = ""
    only_files: Annotated[bool, Key("Folders do not count.")] = False
    object_limit: Annotated[int | None, msgspec.Meta(ge=1), Key("The highest count.")] = None

    def host_and_port(self) -> Address | None:
        return address_of(self.swift_url or self.login.auth_url)


class _Entry(msgspec.Struct):
    name: str = ""
    subdir: str = ""
    content_type: str = ""

    @property
    def is_file(self) -> bool:
        return not (self.subdir or self.name.endswith("/") or "/directory" in self.content_type)


class Swift(OpenStackQuery[SwiftSettings]):
    settings_type = SwiftSettings
    scaler_name = "openstackSwiftScaler"
    advice: ClassVar = {404: Problem("containerName", "the container does not exist")}

    @property
    def metric(self) -> str:
        parts = ("openstack-swift", self.settings.container_name, self.settings.object_prefix)
        return "-".join(filter(None, parts))

    async def query(self) -> float:
        settings = self.settings
        account = settings.swift_url or await self.public_url("object-store", settings.region_name)
        if not account:
            fix = "give it, or check projectID and regionName"
            raise TriggerError(f"Keystone's catalog names no object store; {fix}", key="swiftURL")
        url = f"{account.rstrip('/')}/{quote(settings.container_name, safe='')}"
        picks = settings.object_prefix or settings.object_delimiter or settings.only_files
        count = await (self._listed(url) if picks else self._all(url))
        return min(count, settings.object_limit or count)

    async def _all(self, url: str) -> int:
        count = number_in(await self.ask(url, method="HEAD"), "X-Container-Object-Count")
        if count is None:
            raise TriggerError("the reply lacks the container's count")
        return count

    async def _listed(self, url: str) -> int:
        settings, count = self.settings, 0
        picks = {"prefix": settings.object_prefix, "delimiter": settings.object_delimiter}
        params = {"format": "json", "limit": str(_PAGE)} | {k: v for k, v in picks.items() if v}
        for _ in range(_MOST_PAGES):
            reply = await self.ask(url, params=params)
            empty = reply.status == 204
            entries = [] if empty else await self.context.parse(reply.json, list[_Entry])
            count += sum(entry.is_file or not settings.only_files for entry in entries)
            if len(entries) < _PAGE or count >= (settings.object_limit or math.inf):
                return count
            params["marker"] = entries[-1].name or entries[-1].subdir
        if not count:
            raise TriggerError(f"the first {_PAGE * _MOST_PAGES:,} names are all folders")
        return count
