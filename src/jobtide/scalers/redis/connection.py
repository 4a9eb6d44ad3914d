"""One connection, on which any number of triggers have commands in flight."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any, cast

from jobtide.api.policy import Policy
from jobtide.net.errors import cause_of
from jobtide.scalers.redis.resp import BadReply, Parser, Push
from jobtide.scalers.redis.tracking import Tracker
from jobtide.triggers import TriggerError


class Connection(asyncio.Protocol):
    def __init__(self, endpoint: str, policy: Policy, most_bytes: int) -> None:
        self.endpoint = endpoint
        self.failure = ""
        """Why it is closed; empty while it is open."""
        self.tracker: Tracker | None = None
        self.untracked = ""
        """Why it has no tracker, if it was meant to."""
        self._timeout_s = policy.timeout_s
        self._parser = Parser(min(policy.max_reply_bytes, most_bytes))
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[float, asyncio.Future[Any] | None, Callable[[Any], None] | None]]
        self._waiting = deque()
        self._unsent: list[bytes] = []
        self._watchdog: asyncio.TimerHandle | None = None

    def ask(self, command: bytes, seen: Callable[[Any], None] | None = None) -> asyncio.Future[Any]:
        """The reply, which may be a Refusal. `seen` gets it first, in order with invalidations."""
        if self.failure:
            raise self.error()
        future = self._loop.create_future()
        self.send(command, seen, future)
        return future

    def send(
        self,
        command: bytes,
        seen: Callable[[Any], None] | None = None,
        future: asyncio.Future[Any] | None = None,
    ) -> None:
        if self.failure:
            return
        if not self._waiting:
            self._transport.write(command)
        else:
            # Under load, all that one turn of the loop asks goes out in one write.
            if not self._unsent:
                self._loop.call_soon(self._flush)
            self._unsent.append(command)
        self._waiting.append((self._loop.time(), future, seen))
        if self._watchdog is None:
            self._watchdog = self._loop.call_later(self._timeout_s, self._check_progress)

    def error(self) -> TriggerError:
        return TriggerError(f"{self.endpoint}: {self.failure}")

    def close(self, why: str = "the connection is closed") -> None:
        if self.failure:
            return
        self.failure = why
        self._transport.abort()
        if self._watchdog:
            self._watchdog.cancel()
        while self._waiting:
            if (future := self._waiting.popleft()[1]) and not future.done():
                future.set_exception(self.error())
        if self.tracker:
            self.tracker.lost()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.close(cause_of(exc or EOFError()))

    def data_received(self, data: bytes) -> None:
        try:
            for reply in self._parser.feed(data):
                if isinstance(reply, Push) and self.tracker:
                    self.tracker.pushed(reply)
                    continue
                if len(self._waiting) <= len(self._unsent):
                    raise BadReply("the server sent a reply that nothing asked for")
                _, future, seen = self._waiting.popleft()
                if seen:
                    seen(reply)
                if future and not future.done():
                    future.set_result(reply)
        except BadReply as error:
            self.close(str(error))

    def _flush(self) -> None:
        if not self.failure:
            self._transport.write(b"".join(self._unsent))
        self._unsent.clear()

    def _check_progress(self) -> None:
        """One timer for all commands, since replies come in order."""
        self._watchdog = None
        if self._waiting:
            due = self._waiting[0][0] + self._timeout_s
            if due <= self._loop.time():
                self.close(f"no answer within {self._timeout_s:g} s")
            else:
                self._watchdog = self._loop.call_at(due, self._check_progress)
