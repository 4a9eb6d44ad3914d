"""Google Cloud Storage: the objects in a bucket."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated

import msgspec

from jobtide.scalers.common.gcp import GcpSettings, GcpTrigger
from jobtide.triggers import Key, Problem, Reading, Target, TriggerError
from jobtide.triggers.settings import WholeActivation

_PAGE_SIZE = 1000


class StorageSettings(GcpSettings, frozen=True, kw_only=True):
    api = "https://storage.googleapis.com"
    held_in_count = True

    bucket_name: Annotated[str, Key("The bucket. One that does not exist counts 0.")]
    target_object_count: Annotated[Target, Key("How many objects one Job takes.")] = 100
    activation_target_object_count: WholeActivation = 0
    max_bucket_items_to_scan: Annotated[
        int, msgspec.Meta(gt=0), Key("Stop counting at this many.")
    ] = 1000
    blob_prefix: Annotated[str, Key("Count only names that begin with this.")] = ""
    blob_delimiter: Annotated[str, Key("Leave out names that have this after the prefix.")] = ""

    def problems(self) -> Iterator[Problem]:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", self.bucket_name):
            yield Problem("bucketName", "use the bucket's name alone, with no gs://")

    def warnings(self) -> Iterator[Problem]:
        if self.bucket_name != self.bucket_name.lower():
            yield Problem("bucketName", "no bucket's name has a capital; write it in lower case")


class _Object(msgspec.Struct):
    name: str
    size: str


class _Page(msgspec.Struct, rename="camel"):
    items: tuple[_Object, ...] = ()
    next_page_token: str = ""


class _FirstPage(msgspec.Struct, frozen=True):
    """The first page of objects, which the service lists in order of name."""

    names: tuple[str, ...] = ()
    whole: bool = True

    def lacks(self, earlier: _FirstPage) -> int:
        """How many were removed since, leaving out those that arrivals pushed to the next page."""
        gone = set(earlier.names).difference(self.names)
        return sum(self.whole or name < self.names[-1] for name in gone)


class GcpStorage(GcpTrigger[StorageSettings]):
    """Counts a bucket's objects that are not empty, until a worker removes them."""

    settings_type = StorageSettings
    scaler_name = "gcsScaler"
    metric_format = "gcp-storage-{bucket_name}"
    scope = "https://www.googleapis.com/auth/devstorage.read_only"
    permission = "storage.objects.list"
    # Each page is billed.
    min_interval_s = 2.0
    deadline_timeouts = 20
    _first_page = _FirstPage()
    _removed = 0

    async def start(self) -> None:
        # Such a bucket can never exist, so it must not count 0 like one that is yet to be made.
        for problem in self.settings.warnings():
            raise TriggerError(problem.message, key=problem.field)
        await super().start()

    async def read(self) -> Reading:
        (count, first_page), age_s = await self.quota.ask(self._count, every_s=self.min_interval_s)
        self._removed += first_page.lacks(self._first_page)
        self._first_page = first_page
        return self.settings.reading(
            count,
            # At its limit the count stands still under real work.
            taken=self._removed if count == self.settings.max_bucket_items_to_scan else None,
            stale_s=age_s,
        )

    async def _count(self) -> tuple[int, _FirstPage]:
        settings, count, first_page = self.settings, 0, _FirstPage()
        params = {
            "prefix": settings.blob_prefix,
            "delimiter": settings.blob_delimiter,
            "maxResults": str(_PAGE_SIZE),
            "fields": "items(name,size),nextPageToken",
        }
        while count < settings.max_bucket_items_to_scan:
            given = {name: value for name, value in params.items() if value}
            reply = await self.call(f"/storage/v1/b/{settings.bucket_name}/o", given)
            if reply.status == 404:
                break
            page = await self.context.parse(reply.check().json, _Page)
            # The console makes folders as empty objects.
            names = tuple(item.name for item in page.items if item.size != "0")
            count += len(names)
            if names and not first_page.names:
                first_page = _FirstPage(names, whole=not page.next_page_token)
            if not page.next_page_token:
                break
            params["pageToken"] = page.next_page_token
        return min(count, settings.max_bucket_items_to_scan), first_page
