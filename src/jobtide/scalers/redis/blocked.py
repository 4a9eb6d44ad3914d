"""What CLIENT LIST shows of a write to an empty list on which workers may be blocked.

Redis hands such a push straight to the workers, so the length never shows it. A worker that was
served has a blocking pop as its last command, is no longer blocked, and was active just now. The
reply names no keys, so pops that are known to be another list's are taken off.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from jobtide.net import NetError
from jobtide.runtime.clock import monotonic
from jobtide.runtime.retry import Retry
from jobtide.runtime.tasks import Background
from jobtide.scalers.redis.resp import command
from jobtide.triggers import TriggerError
from jobtide.triggers.holders import ASK_AGAIN_S

CROWDED = (
    "other queues in the same database were served at the same moment. Give this queue a database"
    " of its own."
)
NO_TRACE = (
    "CLIENT LIST did not show who took the last one. A worker shows only if its connection stays"
    " open and quiet for a moment after its blocking pop."
)
_REFUSED = "the server refused CLIENT LIST. Allow +client|list."
_FAILED = (
    "CLIENT LIST got no answer, or one that is too large. It needs a server with at most about"
    " 10,000 clients, and no proxy in between."
)

_CLIENT_LIST = command("CLIENT", "LIST", "TYPE", "normal")
# Long enough to hear of other lists that were written at the same time, which is two re-reads.
_SETTLE_S = 0.025
# The server does nothing else while it lists its clients, so a long list earns it a long pause.
_PAUSE_PER_BYTE_S = 0.25 / 2**20
# Only clients whose last command can change a list are of interest. No value holds a space.
_CLIENT = re.compile(
    rb"^id=(\d+) .*? idle=(\d{1,12}) flags=(\S*) db=(\d{1,9}) .*"
    rb" cmd=(\w*(?:push|pop|move|zadd|exec|eval|fcall)\w*)",
    re.MULTILINE,
)
_BLOCKING_POPS = frozenset(b"blpop brpop blmpop blmove brpoplpush bzpopmin bzpopmax bzmpop".split())
# `idle` is in whole seconds, so a client seems to have been active just now for up to two.
_JUST_NOW_S = 2


class ClientCounts(msgspec.Struct, frozen=True, kw_only=True):
    served: int = 0
    """Clients that have just been served, and are not accounted for otherwise."""
    blocked: int = 0
    """Clients that are still blocked, on any list of the database. 0 if any was just served."""
    elsewhere: bool = False
    """Lists were just written in another database, and not in this one."""
    unknown: str = ""
    """Why the numbers tell nothing, and what would help."""

    def shows_no_take(self, spares: int) -> bool:
        """That nobody shows as served is not enough, since a worker may hang up at once."""
        return self.blocked == spares or (self.blocked > 0 and self.elsewhere)


OnCounts = Callable[[ClientCounts], None]


class BlockedClients:
    """One for each server and database. It asks only after a write, once for all who wait."""

    def __init__(self, ask: Callable[[bytes], Awaitable[Any]], database: int) -> None:
        self._ask, self._database = ask, database
        self._waiting: dict[str, list[OnCounts]] = {}
        self._serving = Background()
        self._retry = Retry()
        self._written_at = 0.0
        self._failure = ""
        self._overlapped = False
        self._counted: set[bytes] = set()
        """Clients that were seen served. Another queue's worker can thus mislead only once."""
        self._pops: dict[int, int] = {}
        """The pops that lengths have shown, for each of the last few seconds."""

    def note_pops(self, count: int) -> None:
        """Their workers may look just like those that a write has served."""
        second = int(monotonic())
        if second not in self._pops:
            self._pops = {at: n for at, n in self._pops.items() if at >= second - _JUST_NOW_S}
        self._pops[second] = self._pops.get(second, 0) + count

    def check(self, key: str, judge: OnCounts) -> None:
        """The empty list `key` was just written to. `judge` is called once, now or soon."""
        if self._failure and not self._retry.due:
            judge(ClientCounts(unknown=self._failure))
            return
        if not self._waiting:
            self._written_at = monotonic()
        self._waiting.setdefault(key, []).append(judge)
        self._serving.start(self._serve)

    async def aclose(self) -> None:
        await self._serving.aclose()

    async def _serve(self) -> None:
        while self._waiting:
            await asyncio.sleep(max(_SETTLE_S, self._retry.at - monotonic()))
            asked, self._waiting = self._waiting, {}
            found = await self._list_clients(self._written_at)
            # A list that was written meanwhile shares this reply, and lacks its part in the next.
            shared = len(asked.keys() | self._waiting.keys()) > 1
            if self._failure:
                for key, judges in self._waiting.items():
                    asked.setdefault(key, []).extend(judges)
                self._waiting = {}
            elif (shared and not found.blocked) or self._overlapped:
                found = ClientCounts(unknown=CROWDED)
            self._overlapped = shared and not found.blocked and bool(self._waiting)
            for judges in asked.values():
                for judge in judges:
                    judge(found)

    async def _list_clients(self, written_at: float) -> ClientCounts:
        try:
            reply = await self._ask(_CLIENT_LIST)
            self._failure = "" if isinstance(reply, bytes) else _REFUSED
        except (TriggerError, NetError):
            self._failure = _FAILED
        if self._failure:
            self._retry.postpone(ASK_AGAIN_S)
            return ClientCounts(unknown=self._failure)
        self._retry.postpone(len(reply) * _PAUSE_PER_BYTE_S)
        now = monotonic()
        return self._read(reply, now, longest_idle=int(now - written_at) + 1)

    def _read(self, reply: bytes, now: float, *, longest_idle: int) -> ClientCounts:
        blocked, served, known, active_in = 0, set(), set(), set()
        for client, idle, flags, database, verb in _CLIENT.findall(reply):
            pops_here = int(database) == self._database and verb in _BLOCKING_POPS
            known.add(client)
            if b"b" in flags:
                blocked += pops_here
            elif int(idle) <= longest_idle:
                active_in.add(int(database))
                if pops_here and client not in self._counted:
                    served.add(client)
        self._counted = (self._counted & known) | served
        shown = sum(count for at, count in self._pops.items() if at >= int(now) - _JUST_NOW_S)
        if 0 < len(served) <= shown:
            return ClientCounts(unknown=CROWDED)
        if served:
            return ClientCounts(served=len(served) - shown)
        elsewhere = bool(active_in) and self._database not in active_in
        return ClientCounts(blocked=blocked, elsewhere=elsewhere)
