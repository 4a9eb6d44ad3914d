"""The blobs in an Azure Storage container."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import Annotated, Any
from urllib.parse import unquote

from jobtide.net import Reply
from jobtide.scalers.azure.glob import to_re2
from jobtide.scalers.azure.storage import StorageSettings, StorageTrigger
from jobtide.scalers.common.azure import compile_re2, xml_of
from jobtide.triggers import A, Activation, E, Key, M, Problem, Reading, Target

_PAGE_SIZE = 5000


class BlobSettings(StorageSettings, frozen=True, kw_only=True):
    service = "blob"
    name_key = "blobContainerName"
    held_in_count = True

    connection: Annotated[str, Key("The connection string.", A, E, M, secret=True)] = ""
    name: Annotated[str, Key("The container.", name="blobContainerName")]
    blob_count: Annotated[Target, Key("The blobs that one Job takes.")] = 5
    activation_blob_count: Activation = 0
    blob_prefix: Annotated[str, Key("The folder to count in, without the delimiter.")] = ""
    blob_delimiter: Annotated[str, Key("What separates folders.")] = "/"
    recursive: Annotated[bool, Key("Count at any depth.")] = False
    glob_pattern: Annotated[
        str, Key("Count whole names that match, at any depth: *, ?, [a-z], [!a-z] and {a,b}.")
    ] = ""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        try:
            self.expression()
        except ValueError as error:
            yield Problem("globPattern", str(error))

    def unused(self, given: Set[str]) -> Iterator[str]:
        yield from super().unused(given)
        if self.glob_pattern and not self.blob_prefix:
            yield "recursive"

    def expression(self) -> str:
        """No blob's name starts with a slash, so the pattern's is dropped."""
        return to_re2(self.glob_pattern.removeprefix("/"))


class AzureBlob(StorageTrigger[BlobSettings]):
    settings_type = BlobSettings
    scaler_name = "azureBlobScaler"
    metric_format = "azure-blob-{name}"
    # A large container takes many pages.
    deadline_timeouts = 10

    async def start(self) -> None:
        await super().start()
        self._glob: Any = None
        if self.settings.glob_pattern:
            expression = self.settings.expression()
            self._glob = await self.context.parse(compile_re2, expression, "globPattern")

    async def read(self) -> Reading:
        settings, count = self.settings, 0
        delimiter = "" if settings.recursive else settings.blob_delimiter
        params = {"restype": "container", "comp": "list", "maxresults": str(_PAGE_SIZE)}
        if settings.blob_prefix:
            params["prefix"] = settings.blob_prefix + delimiter
        if delimiter and not settings.glob_pattern:
            params["delimiter"] = delimiter
        while True:
            reply = await self.get(params)
            found, params["marker"] = await self.context.parse(self._page, reply)
            # Or it would count against the namespace's budget while the next page is read.
            del reply
            count += found
            if not params["marker"]:
                return settings.reading(count)

    def _page(self, reply: Reply) -> tuple[int, str]:
        """How many of its blobs count, and where the next page starts."""
        page = xml_of(reply, "EnumerationResults")
        # The service encodes a name that has a character which XML cannot hold.
        names = (
            unquote(name.text or "") if name.get("Encoded") == "true" else name.text or ""
            for name in page.iterfind("Blobs/Blob/Name")
        )
        count = sum(self._glob is None or bool(self._glob.fullmatch(name)) for name in names)
        return count, page.findtext("NextMarker", "")
