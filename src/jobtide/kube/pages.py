"""One page of a list, and where in the server's history it stands."""

from __future__ import annotations

from typing import Generic, TypeVar

import msgspec

from jobtide.kube.client import ApiError

T = TypeVar("T")


class Place(msgspec.Struct, rename={"version": "resourceVersion", "more": "continue"}):
    version: str = ""
    more: str = ""


class Page(msgspec.Struct, Generic[T]):
    metadata: Place
    items: list[T] | None = None


def is_older(version: str, other: str) -> bool:
    """For two `resourceVersion`s of one kind. False if they cannot be compared."""
    return version.isdecimal() and other.isdecimal() and int(version) < int(other)


def decoded(body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.DecodeError:
        raise ApiError(0, "the API server's reply cannot be read") from None
