"""One object, kept current by a watch on its name."""

from __future__ import annotations

import asyncio
from typing import Generic, TypeVar

from jobtide.kube.client import ApiClient
from jobtide.kube.informer import Informer

T = TypeVar("T")


class Watched(Generic[T]):
    def __init__(self, api: ApiClient, collection: str, name: str, shape: type[T]) -> None:
        self.value: T | None = None
        self.news = asyncio.Event()
        """Set at each change. Whoever waits for it clears it."""
        query = {"fieldSelector": f"metadata.name={name}"}
        self.informer = Informer(api, collection, shape, self, query=query)

    def waiting_for(self) -> list[str]:
        return [] if self.informer.settled else [self.informer.error or "the first list"]

    def listed(self, items: list[T], asked_at: float) -> None:
        self.value = next(iter(items), None)
        self.news.set()

    def changed(self, item: T, *, deleted: bool) -> None:
        self.value = None if deleted else item
        self.news.set()
