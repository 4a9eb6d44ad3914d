"""Reads GitHub's REST API within its rate limits, and one request at a time as it asks."""

from __future__ import annotations

import asyncio
import math
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
from yarl import URL

from jobtide.net import NetError, Reply
from jobtide.runtime.clock import monotonic
from jobtide.runtime.retry import Retry
from jobtide.scalers.common.sharing import Quota, number_in
from jobtide.scalers.github.app import Installation
from jobtide.triggers import Context, TriggerError

T = TypeVar("T")

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_PAGE_SIZE = 100
_MOST_ENTRIES = 10_000
# GitHub allows 900 for each endpoint, and the token may have other users.
_REQUESTS_PER_MINUTE = 800
_RETRIES, _FIRST_RETRY_S = 2, 0.2
# Enough for about 25,000 pages. Those dropped cost quota when they are next asked for.
_MOST_BYTES_KEPT = 16 * 2**20
_BYTES_PER_PAGE = 600


class Listing(msgspec.Struct, Generic[T]):
    """A page that wraps its list in an object. A subclass gives the member's name."""

    items: list[T]


Shape = type[list[T]] | type[Listing[T]]


class RateLimit:
    """What one token or installation has spent."""

    def __init__(self) -> None:
        self.remaining = math.inf
        """Requests left in this hour. A reply of 304 costs none."""
        self._turns: deque[float] = deque(maxlen=_REQUESTS_PER_MINUTE)

    async def wait_turn(self) -> None:
        now, turns = monotonic(), self._turns
        turn = max(now, turns[0] + 60) if len(turns) == turns.maxlen else now
        turns.append(turn)
        await asyncio.sleep(turn - now)


class Pages:
    """For each URL, the ETag and the little that was decoded from the page."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[str, Sequence[Any], int]] = {}
        self._bytes = 0

    def get(self, url: str) -> tuple[str, Sequence[Any]]:
        return self._kept.get(url, ("", (), 0))[:2]

    def keep(self, url: str, etag: str, items: Sequence[Any]) -> None:
        self._forget(url)
        size = _BYTES_PER_PAGE + len(etag) + len(msgspec.json.encode(items))
        self._kept[url] = (etag, items, size)
        self._bytes += size
        while self._bytes > _MOST_BYTES_KEPT:
            self._forget(next(iter(self._kept)))

    def _forget(self, url: str) -> None:
        if url in self._kept:
            self._bytes -= self._kept.pop(url)[2]


@dataclass(eq=False, repr=False)
class Api:
    _context: Context
    _url: str
    _login: Installation | str
    _quota: Quota
    rate_limit: RateLimit
    _pages: Pages

    @property
    def is_installation(self) -> bool:
        """An installation's token may also be made elsewhere, and given as a personal one."""
        return not isinstance(self._login, str) or self._login.startswith("ghs_")

    async def every(self, path: str, shape: Shape[T], **params: str) -> list[T] | None:
        """None if not found. Pages go by number, so that no link can lead the token away."""
        found: list[T] = []
        while len(found) < _MOST_ENTRIES:
            number = str(len(found) // _PAGE_SIZE + 1)
            more = await self.page(path, shape, **params, per_page=str(_PAGE_SIZE), page=number)
            if more is None:
                return None
            found += more
            if len(more) < _PAGE_SIZE:
                return found
        raise TriggerError(f"a list has {_MOST_ENTRIES} entries or more; set repos")

    async def page(self, path: str, shape: Shape[T], **params: str) -> Sequence[T] | None:
        """None if not found."""
        login, url = self._login, str(URL(self._url + path).extend_query(params))
        token = login if isinstance(login, str) else await login.token(self._send)
        headers = _HEADERS | {"Authorization": f"Bearer {token}"}
        etag, found = self._pages.get(url)
        reply = await self._send("GET", url, headers | ({"If-None-Match": etag} if etag else {}))
        if reply.status == 401 and not isinstance(login, str):
            login.invalidate()
        if reply.status == 403:
            raise TriggerError("access is denied; let the token read Actions", setup=True)
        if reply.status == 404:
            return None
        if not (etag and reply.status == 304):
            etag, listed = reply.headers.get("ETag", ""), reply.check().json(shape)
            found = listed.items if isinstance(listed, Listing) else listed
        self._pages.keep(url, etag, found)
        return found

    async def _send(self, method: str, url: str, headers: Mapping[str, str]) -> Reply:
        """Tries again, since a read of many requests would otherwise seldom get through."""

        async def request() -> Reply:
            await self.rate_limit.wait_turn()
            reply = await self._context.http.request(method, url, headers=headers, check=False)
            self._note_rate_limit(reply)
            return reply

        retry = Retry(_FIRST_RETRY_S)
        for _ in range(_RETRIES):
            with suppress(NetError):
                if (reply := await self._quota.send(request)).status < 500:
                    return reply
            await retry.sleep()
        return await self._quota.send(request)

    def _note_rate_limit(self, reply: Reply) -> None:
        if (remaining := number_in(reply, "X-RateLimit-Remaining")) is not None:
            self.rate_limit.remaining = remaining
        if remaining == 0:
            self._quota.pause((number_in(reply, "X-RateLimit-Reset") or 0) - time.time())
        if reply.status in (403, 429) and b"rate limit" in reply.body:
            raise self._quota.throttled(number_in(reply, "Retry-After") or 60)
