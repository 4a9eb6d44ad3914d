"""Get one object, or list many a page at a time. All of it raises ApiError."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from typing import Any, Generic, TypeVar

import msgspec

from jobtide.kube.client import ApiClient, ApiError

T = TypeVar("T")

_PAGE = 500


class ListMeta(msgspec.Struct, rename={"version": "resourceVersion", "more": "continue"}):
    version: str = ""
    more: str = ""


class Page(msgspec.Struct, Generic[T]):
    metadata: ListMeta
    items: list[T] | None = None


def is_older(version: str, other: str) -> bool:
    """For two `resourceVersion`s of one kind. False if they cannot be compared."""
    return version.isdecimal() and other.isdecimal() and int(version) < int(other)


def decoded(body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, RecursionError):
        raise ApiError(0, "the API server's reply cannot be read") from None


async def get(api: ApiClient, path: str, shape: type[T], **options: Any) -> T | None:
    """None if there is no such object."""
    try:
        return decoded((await api.request("GET", path, **options)).body, shape)
    except ApiError as error:
        if error.status == 404:
            return None
        raise


async def pages(
    api: ApiClient, path: str, shape: type[T], query: Mapping[str, str], **options: Any
) -> AsyncIterator[Page[T]]:
    query = {"limit": str(_PAGE), **query}
    while query.get("continue") != "":
        reply = await api.request("GET", path, query=query, **options)
        page: Page[T] = decoded(reply.body, Page[shape])  # type: ignore[valid-type]
        yield page
        # The token stands for the first page's version, and the server refuses both at once.
        query = {key: text for key, text in query.items() if key != "resourceVersion"}
        query["continue"] = page.metadata.more


async def list_all(api: ApiClient, path: str, shape: type[T], query: Mapping[str, str]) -> list[T]:
    return [item async for page in pages(api, path, shape, query) for item in page.items or ()]
