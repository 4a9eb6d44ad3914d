"""Read one pod's log through the API server, each line once."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

from jobtide.api.status import timestamp
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.tools.logs.cursor import Cursor, Line, Splitter
from jobtide.tools.logs.request import Request, Sink

# A node may take long to search a large log for the first line that is wanted.
_QUIET_S = 30
# A stream can go silent without closing, so one that is silent is opened again.
_QUIET_WHILE_FOLLOWING_S = 120


class PodLog:
    """Its coroutines raise ApiError."""

    def __init__(
        self, api: ApiClient, namespace: str, name: str, request: Request, sink: Sink
    ) -> None:
        self._api, self._name, self._request, self._sink = api, name, request, sink
        self._path = f"{path_of('v1', 'pods', namespace, name)}/log"
        self._cursor = Cursor()
        self._unended: list[Line] = []
        self.replies = 0
        """How many requests a node has begun to answer."""

    async def read(
        self,
        container: str,
        *,
        previous: bool = False,
        follow: bool = False,
        tail: int = -1,
        previous_since: float | None = None,
    ) -> str:
        """Pass on what is new of the latest run, or the `previous` one. Returns the node's remarks.

        A node picks the run by a status that may be ahead of ours. So with `previous_since`, once
        it has picked, what is new of the run before that one is passed on first.
        """
        since = self._request.since
        async with self._open(container, since, previous, follow, tail) as chunks:
            self.replies += 1
            if previous_since is not None:
                await self._catch_up(container, max(since, previous_since))
            # With a tail of 0, one line is asked for, to learn where the log ends.
            return await self._pass_on(chunks, muted=tail == 0)

    def end(self) -> None:
        """Pass on a last line that has no newline, since nothing more is to come."""
        self._cursor.rewind()
        self._show(self._unended)
        self._unended = []

    async def _catch_up(self, container: str, since: float) -> None:
        try:
            async with self._open(container, since, True, False, -1) as chunks:
                await self._pass_on(chunks)
            self.end()
        except ApiError as error:
            if error.status not in (400, 404):  # There is no such run, or the pod has just gone.
                raise

    def _open(
        self, container: str, since: float, previous: bool, follow: bool, tail: int
    ) -> contextlib.AbstractAsyncContextManager[AsyncIterator[bytes]]:
        query = {"container": container, "timestamps": "true"}
        query |= {key: "true" for key, on in (("previous", previous), ("follow", follow)) if on}
        if since := self._cursor.since or since:
            query["sinceTime"] = timestamp(since)
        if tail >= 0:
            query["tailLines"] = str(max(tail, 1))
        quiet_s = _QUIET_WHILE_FOLLOWING_S if follow else _QUIET_S
        return self._api.stream(self._path, query, quiet_s=quiet_s)

    async def _pass_on(self, chunks: AsyncIterator[bytes], *, muted: bool = False) -> str:
        splitter, remark = Splitter(), b""
        self._cursor.rewind()
        async for chunk in chunks:
            lines = splitter.feed(chunk)
            self._show(lines, muted=muted)
            remark = next((line.text for line in lines if not line.stamp), remark)
        rest = splitter.rest()
        remark = next((line.text for line in rest if not line.stamp), remark)
        if not remark:
            # It may only have been cut off, so it waits for the next reply or for `end`.
            self._unended = [] if muted else rest
        return remark.decode(errors="replace")

    def _show(self, lines: list[Line], *, muted: bool = False) -> None:
        new = [line for line in lines if line.stamp and self._cursor.is_new(line)]
        if new and not muted:
            self._sink.lines(self._name, [self._text(line) for line in new])

    def _text(self, line: Line) -> str:
        text = line.text.removesuffix(b"\r").decode(errors="replace")
        return f"{line.stamp} {text}" if self._request.timestamps else text
