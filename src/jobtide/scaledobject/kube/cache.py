"""One kind's objects, watched from the time that they are first wanted, by their workload."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from jobtide.kube.client import ApiClient, path_of
from jobtide.kube.informer import Informer
from jobtide.kube.reading import is_older
from jobtide.runtime.tasks import run_all
from jobtide.scaledobject.kube.objects import Cached, Key, following

T = TypeVar("T")


class Cache(Generic[T]):
    def __init__(
        self,
        api: ApiClient,
        kind: tuple[str, str],
        namespaces: Sequence[str],
        shape: type[T],
        slim: Callable[[T], Cached],
        changed: Callable[[Key | None], None],
        selector: str = "",
    ) -> None:
        """`kind` is an API version and a plural. `changed` is given None for news of the watch."""
        self._slim, self._changed = slim, changed
        self._by_name: dict[tuple[str, str], Cached] = {}
        self._by_key: dict[Key, dict[str, Cached]] = {}
        self._wanted = asyncio.Event()
        self._watches: dict[str, Informer[Any]] = {
            scope: Informer(
                api,
                path_of(*kind, scope),
                shape,
                _Scope(self, scope),
                query={"labelSelector": selector} if selector else None,
                on_page=lambda items: map(self._kept, items),
                on_settled=lambda: changed(None),
            )
            for scope in namespaces or ("",)
        }
        self.informers = list(self._watches.values())
        for informer in self.informers:
            informer.on_refusal = lambda: changed(None)

    def watch(self, namespace: str) -> Informer[Any]:
        """The one that covers it. Trouble in one namespace must hold up no other."""
        return self._watches.get(namespace) or self._watches[""]

    @property
    def wanted(self) -> bool:
        return self._wanted.is_set()

    def want(self) -> None:
        self._wanted.set()

    async def run(self) -> None:
        await self._wanted.wait()
        await run_all(*(informer.run() for informer in self.informers))

    def named(self, namespace: str, name: str) -> Cached | None:
        return self._by_name.get((namespace, name))

    def under(self, key: Key) -> Mapping[str, Cached]:
        return self._by_key.get(key) or {}

    def __iter__(self) -> Iterator[Cached]:
        return iter(self._by_name.values())

    def update(self, new: Cached) -> None:
        """From a reply, ahead of the watch. It adds nothing, which may have been deleted since."""
        if self.named(new.key[0], new.name):
            self.put(new)

    def put(self, new: Cached) -> None:
        old = self.named(new.key[0], new.name)
        if old and is_older(new.version, old.version):
            return
        new = following(old, new)
        is_news = not old or old.value != new.value or old.key != new.key
        if old and not is_news:
            new = replace(old, version=new.version)
        elif old and old.key != new.key:
            self.remove(old)
        self._by_name[new.key[0], new.name] = new
        self._by_key.setdefault(new.key, {})[new.name] = new
        if is_news:
            self._changed(new.key)

    def remove(self, gone: Cached) -> None:
        if old := self._by_name.pop((gone.key[0], gone.name), None):
            siblings = self._by_key[old.key]
            del siblings[old.name]
            if not siblings:
                del self._by_key[old.key]
            self._changed(old.key)

    def _kept(self, item: T) -> Cached:
        """A list that shows no change needs no second copy of the cache."""
        new = self._slim(item)
        old = self.named(new.key[0], new.name)
        return old if old and old.version == new.version else new

    def _relist(self, items: Iterable[Cached], scope: str) -> None:
        listed = {(each.key[0], each.name): each for each in items}
        for name, old in list(self._by_name.items()):
            if name not in listed and scope in ("", name[0]):
                self.remove(old)
        for each in listed.values():
            self.put(each)


class _Scope(Generic[T]):
    def __init__(self, cache: Cache[T], namespace: str) -> None:
        self._cache, self._namespace = cache, namespace

    def listed(self, items: list[Cached], asked_at: float) -> None:
        self._cache._relist(items, self._namespace)

    def changed(self, item: T, *, deleted: bool) -> None:
        (self._cache.remove if deleted else self._cache.put)(self._cache._slim(item))
