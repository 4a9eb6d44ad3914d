"""OpenStack Swift: the objects in a container."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Annotated, ClassVar

import msgspec
from yarl import URL

from jobtide.net import Address
from jobtide.scalers.common.paths import problems_in_segment, url_below
from jobtide.scalers.common.sharing import number_in
from jobtide.scalers.openstack.keystone import OpenStackQuery, OpenStackSettings
from jobtide.triggers import A, HttpUrl, Key, Problem, Reading, Target, TriggerError
from jobtide.triggers.settings import WholeActivation
from jobtide.triggers.urls import address_of

_PAGE, _MOST_PAGES = 1000, 10
_CUT_SHORT = (
    f"Counting stopped after {_PAGE * _MOST_PAGES:,} names. To count all, give the work a container"
    " of its own, and remove objectPrefix, objectDelimiter and onlyFiles."
)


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

    def problems(self) -> Iterator[Problem]:
        return problems_in_segment("containerName", self.container_name)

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

    async def query(self) -> Reading:
        settings = self.settings
        account = settings.swift_url or await self.public_url("object-store", settings.region_name)
        if not account:
            fix = "give it, or check projectID and regionName"
            raise TriggerError(f"Keystone's catalog names no object store; {fix}", key="swiftURL")
        url = url_below(account, settings.container_name)
        picks = settings.object_prefix or settings.object_delimiter or settings.only_files
        count, blind_spot = await self._listed(url) if picks else (await self._all(url), "")
        return settings.reading(min(count, settings.object_limit or count), blind_spot=blind_spot)

    async def _all(self, url: URL) -> int:
        count = number_in(await self.ask(url, method="HEAD"), "X-Container-Object-Count")
        if count is None:
            raise TriggerError("the reply lacks the container's count")
        return count

    async def _listed(self, url: URL) -> tuple[int, str]:
        settings, count = self.settings, 0
        picks = {"prefix": settings.object_prefix, "delimiter": settings.object_delimiter}
        params = {"format": "json", "limit": str(_PAGE)} | {k: v for k, v in picks.items() if v}
        for _ in range(_MOST_PAGES):
            reply = await self.ask(url, params=params)
            empty = reply.status == 204
            entries = [] if empty else await self.context.parse(reply.json, list[_Entry])
            count += sum(entry.is_file or not settings.only_files for entry in entries)
            if len(entries) < _PAGE or count >= (settings.object_limit or math.inf):
                return count, ""
            params["marker"] = entries[-1].name or entries[-1].subdir
        if count <= settings.activation_object_count:
            raise TriggerError(
                f"the first {_PAGE * _MOST_PAGES:,} names hold too few files to tell"
            )
        return count, _CUT_SHORT
