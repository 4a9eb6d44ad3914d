"""List, then watch: resume after a drop, and list again when the server has lost our place.

A server whose etcd was restored accepts a watch from a place that it has not reached, and sends
nothing. A quiet one sends nothing either, not even a bookmark. So after a watch that was silent or
broke off, a list of one object asks where the server stands.
"""

from __future__ import annotations

import asyncio
import contextlib
import random
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, Protocol, TypeVar

import msgspec
import structlog

from jobtide.kube.client import JSON, METADATA, METADATA_LIST, ApiClient, ApiError
from jobtide.kube.reading import ListMeta, is_older, pages
from jobtide.runtime.retry import Retry

log = structlog.get_logger()

T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)

# A watch can go silent without closing, and this bounds how long that goes unnoticed.
_WATCH_S = (20, 30)
_WATCH_SLACK_S = 3
_LONGEST_RETRY_S = 4
# An optional kind may be forbidden on purpose, and each refusal is a line in the audit log.
_LONGEST_FORBIDDEN_RETRY_S = 60
# A starting API server refuses everything for a moment.
_REFUSALS_TO_BELIEVE = 3


class _Versioned(msgspec.Struct):
    metadata: ListMeta


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_place = msgspec.json.Decoder(_Versioned).decode


class Store(Protocol[T_contra]):
    def listed(self, items: list[Any], asked_at: float) -> None:
        """Replace everything. `asked_at` is the event loop's time when the list began."""

    def changed(self, item: T_contra, *, deleted: bool) -> None: ...


class Informer(Generic[T]):
    def __init__(
        self,
        api: ApiClient,
        path: str,
        shape: type[T],
        store: Store[T],
        *,
        query: Mapping[str, str] | None = None,
        metadata_only: bool = False,
        changes_only: bool = False,
        optional: bool = False,
        custom: bool = False,
        on_page: Callable[[list[T]], Iterable[Any]] = lambda items: items,
        on_settled: Callable[[], None] = lambda: None,
    ) -> None:
        """With `changes_only` the store is not told of all that exists, only that it may differ.

        A `custom` kind whose CRD is not installed reads as empty, and so does an `optional` one
        that is forbidden from the start.

        `on_page` is given each page of a list as it comes, and returns what `listed` is to get of
        it. A large list then neither fills the memory nor holds up the event loop at its end.
        """
        self._api, self._path, self._store, self._query = api, path, store, dict(query or {})
        self._decode_item = msgspec.json.Decoder(shape).decode
        self._shape = shape
        self._accepts = (METADATA_LIST, METADATA) if metadata_only else (JSON, JSON)
        self._changes_only, self._optional, self._on_settled = changes_only, optional, on_settled
        self._custom, self._on_page = custom, on_page
        self._version = ""
        self._must_list = True
        self._in_doubt = False
        self._retry = Retry(0.2)
        self._failures = 0
        self.settled = False
        """Whether the store has had its first complete list."""
        self.error = ""
        self.refusal = ""
        """The error, once the server has kept turning the watch away."""
        self.on_refusal: Callable[[], None] = lambda: None
        """Called when `refusal` changes."""
        self.on_rewind: Callable[[], None] = lambda: None
        """Called on finding that the server has gone back in time."""

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        while True:
            started = clock()
            try:
                if self._in_doubt and not self._must_list:
                    await self._check_place()
                if self._must_list:
                    await self._list(started)
                await self._watch()
            except ApiError as error:
                self._failed(error, started)
            except (msgspec.DecodeError, RecursionError):
                self._must_list = True
                self._failed(ApiError(0, "the API server's reply cannot be read"), started)
            if clock() - started < _LONGEST_RETRY_S:
                withheld = self._optional and self.refusal and not self._version
                await self._retry.sleep(
                    _LONGEST_FORBIDDEN_RETRY_S if withheld else _LONGEST_RETRY_S
                )
            else:
                self._retry.reset()

    async def _check_place(self) -> None:
        # With a label selector, the server would read on until it found a match.
        query = {key: value for key, value in self._query.items() if key != "labelSelector"}
        try:
            reply = await self._api.request(
                "GET", self._path, query=query | {"limit": "1"}, accept=METADATA_LIST
            )
        except ApiError as error:
            # A server that was down may be restored, and past our place again before it is asked.
            self._must_list = error.status != 429
            raise
        self._notice_rewind(_decode_place(reply.body).metadata.version)

    def _notice_rewind(self, version: str) -> None:
        if is_older(version, self._version):
            log.warning("the API server has gone back to an older revision", path=self._path)
            self._version, self._must_list = "", True
            self.on_rewind()

    async def _list(self, asked_at: float) -> None:
        items: list[Any] = []
        query = self._query | ({"limit": "1"} if self._changes_only else {})
        listing: Any = pages(
            self._api, self._path, self._shape, query, accept=self._accepts[0], timeout_s=60
        )
        async with contextlib.aclosing(listing):
            async for page in listing:
                self._notice_rewind(page.metadata.version)
                items += self._on_page(page.items or [])
                if self._changes_only:
                    break
        self._version, self._must_list = page.metadata.version, False
        self._working()
        self._settle(items, asked_at)

    async def _watch(self) -> None:
        seconds = random.randint(*_WATCH_S)
        query = self._query | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        lines: Any = self._api.watch(
            self._path, query, accept=self._accepts[1], timeout_s=seconds + _WATCH_SLACK_S
        )
        self._in_doubt, silent = True, True
        async with contextlib.aclosing(lines):
            async for line in lines:
                event = _decode_event(line)
                if event.type == "ERROR":
                    raise ApiError.from_reply(0, event.object)
                silent = False
                self._working()
                if event.type != "BOOKMARK":
                    item = self._decode_item(event.object)
                    self._store.changed(item, deleted=event.type == "DELETED")
                self._version = _decode_place(event.object).metadata.version
        self._in_doubt = silent
        self._working()

    def _settle(self, items: list[Any], asked_at: float) -> None:
        self._store.listed(items, asked_at)
        if not self.settled:
            self.settled = True
            self._on_settled()

    def _working(self) -> None:
        self._failures = 0
        if self.error:
            self.error = ""
            log.info("watching again", path=self._path)
            self._set_refusal("")

    def _set_refusal(self, refusal: str) -> None:
        if refusal != self.refusal:
            self.refusal = refusal
            self.on_refusal()

    def _failed(self, error: ApiError, asked_at: float) -> None:
        # Some servers answer 504 for a place that is ahead of theirs.
        if error.status in (404, 410, 504):
            self._must_list = True
        if error.status == 410:
            return
        self._failures += 1
        # For Jobs or pods, a 404 is a gateway's, and says nothing of what exists.
        absent = error.status == 404 and self._custom
        message = "its CRD is not installed" if absent else str(error)
        refused = error.status == 403 and self._failures >= _REFUSALS_TO_BELIEVE
        if (absent and message != self.error) or (refused and self._optional and not self.settled):
            self._settle([], asked_at)
        if refused:
            self._set_refusal(message)
        if message != self.error:
            tell = log.debug if absent and self._optional else log.warning
            tell("cannot watch", path=self._path, error=message)
        self.error = message
