"""Answer scrapers, so that neither many nor slow ones pile up work or memory."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterator

from aiohttp import hdrs, web

from jobtide.operator.compressed import Body

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Each takes 2 MiB for 10,000 objects, and up to 7 once they have timed Jobs.
_MOST_BODIES = 3


class Scrapers:
    """Those that ask while a body is being made share it. It goes when the last has read it."""

    def __init__(self, scrape: Callable[[], Coroutine[None, None, Body]]) -> None:
        self._scrape = scrape
        self._making: asyncio.Task[Body] | None = None
        self._readers: dict[Body, list[asyncio.Transport | None]] = {}
        self._turn = asyncio.Lock()

    async def answer(self, request: web.Request) -> web.StreamResponse:
        self._making = self._making or asyncio.create_task(self._make())
        body = await asyncio.shield(self._making)
        response = web.StreamResponse(headers={hdrs.CONTENT_TYPE: _CONTENT_TYPE})
        if "gzip" in request.headers.get(hdrs.ACCEPT_ENCODING, "").lower():
            response.headers[hdrs.CONTENT_ENCODING] = "gzip"
            response.content_length, blocks = body.gzip_size, body.gzip()
        else:
            response.content_length, blocks = body.plain_size, body.plain()
        with self._reading(body, request.transport), contextlib.suppress(ConnectionError):
            await response.prepare(request)
            await self._wait_for_turn()
            for block in () if request.method == hdrs.METH_HEAD else blocks:
                await response.write(block)
                await self._wait_for_turn()
        return response

    async def _make(self) -> Body:
        try:
            return await self._scrape()
        finally:
            self._making = None

    async def _wait_for_turn(self) -> None:
        """Each turn of the loop has one write, however many are being answered."""
        async with self._turn:
            await asyncio.sleep(0)

    @contextlib.contextmanager
    def _reading(self, body: Body, reader: asyncio.Transport | None) -> Iterator[None]:
        """With too many bodies in use, those who are still reading the oldest are cut off."""
        readers = self._readers.setdefault(body, [])
        readers.append(reader)
        if len(self._readers) > _MOST_BODIES:
            for slow in filter(None, self._readers.pop(next(iter(self._readers)))):
                slow.abort()
        try:
            yield
        finally:
            readers.remove(reader)
            if not readers:
                self._readers.pop(body, None)
