"""The length of a Redis list, sorted set, set or hash."""

from __future__ import annotations

import asyncio
import functools
import math
from collections.abc import Callable
from typing import Annotated, Any

from jobtide.runtime.clock import monotonic
from jobtide.scalers.redis.base import RedisSettings, RedisTrigger
from jobtide.scalers.redis.blocked import CROWDED, NO_TRACE, ClientCounts
from jobtide.scalers.redis.resp import Refusal, command
from jobtide.triggers import Activation, Context, Key, Reading, Target, TriggerError
from jobtide.triggers.base import Confirming

_COUNTS = {b"none": "LLEN", b"list": "LLEN", b"zset": "ZCARD", b"set": "SCARD", b"hash": "HLEN"}
_UNTRACKED = "the server refused CLIENT TRACKING. Allow +client|tracking and +client|list."


class ListSettings(RedisSettings, frozen=True, kw_only=True):
    held_in_count = False
    evidence = "tracked"

    list_name: Annotated[str, Key("The key of a list, sorted set, set or hash.")]
    list_length: Annotated[Target, Key("The items that one Job takes.")] = 5
    activation_list_length: Activation = 0


class RedisList(RedisTrigger[ListSettings], Confirming):
    """Redis does not count pops, so the length is read again after each write.

    A fall is work taken. A write that leaves the length as it was is only a hint: it may be a push
    and a pop, or a write to the same name in another database. Where spare workers may be blocked
    on an empty list, the server's list of clients can tell more.
    """

    settings_type = ListSettings
    scaler_name = "redisScaler"
    metric_format = "redis-{list_name}"

    def __init__(self, settings: ListSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._length = self._last_read = self._taken = self._hints = 0
        self._written_to = False
        self._written_at = 0.0
        self._counted: ClientCounts | None = None
        self._counted_at = 0.0
        """When the list of clients last showed takes, which include those of all earlier writes."""
        self._unknown = ""
        """Why the last write to the empty list could not be counted."""
        self._count_with("LLEN")

    @property
    def key(self) -> str:
        return self.settings.list_name

    @property
    def can_confirm(self) -> bool:
        connection = self._connection
        if connection is None or connection.failure or self._expires_at < math.inf:
            return False
        # With no signal, only a read would tell that a write has changed the checkpoint.
        return self.context.signal is not None or connection.tracker is None

    def confirm(self, done: Callable[[bool], None]) -> None:
        def answered(reply: asyncio.Future[Any]) -> None:
            done(not reply.exception() and reply.result() == self._last_read)

        assert self._connection
        seen = functools.partial(self._on_reply, self._connection, self._seen)
        self._connection.ask(self._command, seen).add_done_callback(answered)

    async def read(self) -> Reading:
        reply = await self.ask(self._command, self._seen)
        if isinstance(reply, Refusal) and reply.code == "WRONGTYPE":
            await self._learn_type()
            reply = await self.ask(self._command, self._seen)
        if not isinstance(reply, int) or reply < 0:
            raise self.refused(self._verb, reply)
        # A re-read may have come in since, and the length must go with the takes.
        length = self._last_read = self._length
        return self.settings.reading(
            length,
            waiting=length,
            taken=self._taken if self.signals else None,
            hints=self._hints if self.signals else None,
            checkpoint=None if length else self.unwritten,
            blind_spot=self._blind_spot(),
        )

    def changed(self, key: bytes) -> None:
        if self.context.signal:
            self._written_to, self._written_at = True, monotonic()
            self.wake()

    def reread(self) -> None:
        if self._written_to and self._connection:
            self._connection.send(self._command, self._seen)

    def _seen(self, length: Any) -> None:
        # The reply to a re-read may come after the trigger has closed.
        if not isinstance(length, int) or length < 0 or not self._connection:
            return
        before, written_to = self._length, self._written_to
        self._length, self._written_to = length, False
        if length < before:
            self._taken += before - length
            self.server.blocked.note_pops(before - length)
        elif written_to and not before and self.context.spares:
            callback = functools.partial(self._count_write, self._written_at, unchanged=not length)
            self.server.blocked.check(self.key, callback)
        elif written_to and length == before:
            self._hints += 1
            self.server.blocked.note_pops(1)

    def _count_write(self, written_at: float, found: ClientCounts, *, unchanged: bool) -> None:
        """Counts what a write to the empty list came to."""
        spares = self.context.spares
        # More than that, and some are another queue's.
        if 0 < found.served <= spares and not found.unknown:
            # Several writes may share one finding.
            self._taken += 0 if found is self._counted else found.served
            self._counted, self._counted_at, self._unknown = found, monotonic(), ""
        elif unchanged and written_at > self._counted_at and not found.shows_no_take(spares):
            self._hints += 1
            self._unknown = found.unknown or (CROWDED if found.served else NO_TRACE)
        elif found.unknown:
            self._unknown = found.unknown
        else:
            return
        self.wake()

    def _blind_spot(self) -> str:
        """With one spare, a hint is as good as a count."""
        if self.context.spares < 2 or self.context.signal is None:
            return ""
        why = self._unknown if self.signals else _UNTRACKED
        return why and f"spare workers that take one push are not all replaced, because {why}"

    async def _learn_type(self) -> None:
        kind = await self.ask(command("TYPE", self.key))
        if not isinstance(kind, bytes):
            raise self.refused("TYPE", kind)
        if kind not in _COUNTS:
            fix = "use a redis-streams type" if kind == b"stream" else "name another key"
            raise TriggerError(f"is not a list, sorted set, set or hash; {fix}", key="listName")
        self._count_with(_COUNTS[kind])

    def _count_with(self, verb: str) -> None:
        self._verb, self._command = verb, command(verb, self.key)
