"""The length of a Redis stream, or a consumer group's lag or pending entries."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import re
import time
from collections.abc import Iterator, Set
from typing import Annotated, Any, TypeVar

import msgspec

from jobtide.net import NetError
from jobtide.runtime.clock import monotonic
from jobtide.scalers.redis.base import RedisSettings, RedisTrigger
from jobtide.scalers.redis.connection import Connection
from jobtide.scalers.redis.lag import Lag, LagCounter
from jobtide.scalers.redis.resp import Refusal, command
from jobtide.triggers import Activation, Key, Problem, Reading, Target, TriggerError
from jobtide.triggers.holders import ASK_AGAIN_S, MOST_HOLDERS
from jobtide.triggers.settings import EvidenceKind, Thresholds, Whole

T = TypeVar("T")

# XINFO needs no further right, but also lists every consumer that has come and gone.
_MOST_LISTED = 200
# Keeps the listing of a large group to a small part of the operator's time.
_PAUSE_PER_CONSUMER_S = 0.0002
_RUN_ID = re.compile(rb"^run_id:(\w{1,64})", re.MULTILINE)
_NO_LAG = (
    "Redis gives no lag for this group and did not run EVAL, so no Job starts for new entries."
    " Allow +eval and +xrange."
)
_LOW_LAG = (
    "Redis gives no lag for this group, and more entries wait than one read can count, so the count"
    " is too low. Trim the entries that are done, with XTRIM MINID."
)


class StreamSettings(RedisSettings, frozen=True, kw_only=True):
    stream: Annotated[str, Key("The stream's key.")]
    consumer_group: Annotated[str, Key("Count for this group, not the whole stream.")] = ""
    lag_count: Annotated[
        Whole, Key("With a group: count undelivered entries, this many for one Job.")
    ] = 0
    pending_entries_count: Annotated[
        Target, Key("With a group and no lagCount: the unacknowledged entries for one Job.")
    ] = 5
    stream_length: Annotated[Target, Key("With no group: the entries for one Job.")] = 5
    activation_lag_count: Activation = 0

    def warnings_unless_exact(self) -> Iterator[Problem]:
        if self.consumer_group and not self.lag_count:
            yield Problem(
                "consumerGroup",
                "counts only entries that a worker holds, so none starts from zero; set lagCount",
            )

    def warnings(self) -> Iterator[Problem]:
        if self.lag_count and not self.consumer_group:
            yield Problem("lagCount", "has no effect; set consumerGroup")

    def unused(self, given: Set[str]) -> Iterator[str]:
        yield from super().unused(given)
        yield "streamLength" if self.consumer_group else "lagCount"
        if self.lag_count or not self.consumer_group:
            yield "pendingEntriesCount"

    def includes_held(self) -> bool:
        return not (self.consumer_group and self.lag_count)

    def evidence_kind(self) -> EvidenceKind:
        return "counter" if self.consumer_group else "count"

    def thresholds(self) -> Thresholds:
        of_group = self.lag_count or self.pending_entries_count
        target = of_group if self.consumer_group else self.stream_length
        return Thresholds(target, self.activation_lag_count)


class _Group(msgspec.Struct, rename="kebab"):
    name: bytes
    consumers: int
    pending: int
    last_delivered_id: bytes
    entries_read: int | None = None
    lag: int | None = None


class _Consumer(msgspec.Struct):
    name: bytes
    pending: int
    idle: int = 0
    inactive: int | None = None
    """Milliseconds since it last got an entry, or -1. Before Redis 7.2, `idle` tells that."""


class RedisStream(RedisTrigger[StreamSettings]):
    settings_type = StreamSettings
    scaler_name = "redisStreamsScaler"
    metric_format = "redis-streams-{stream}"
    _run: tuple[Connection | None, str] = (None, "")
    """The `run_id` of the master behind a connection."""
    _last_take_at = 0.0
    _listing_pause_s = 0.0

    @property
    def key(self) -> str:
        return self.settings.stream

    @property
    def min_interval_s(self) -> float:
        return max(super().min_interval_s, self._counter.pause_s, self._listing_pause_s)

    @functools.cached_property
    def _counter(self) -> LagCounter:
        return LagCounter(self.key, timeout_s=self.context.policy.timeout_s / 2)

    async def start(self) -> None:
        await super().start()
        self._ask_again_at: dict[str, float] = {}

    async def read(self) -> Reading:
        settings = self.settings
        # XLEN also has the key tracked, which XINFO does not on every version.
        length = await self.ask(command("XLEN", self.key))
        if not isinstance(length, int):
            raise self.refused("XLEN", length)
        if not settings.consumer_group:
            return settings.reading(length)
        group = await self._group()
        holders: frozenset[str] | None = frozenset()
        if group and group.pending and (holders := await self._holders(group)) is not None:
            # Counts that are older than the names would show an entry both held and waiting.
            group = await self._group()
        if group is None:
            if not settings.lag_count:
                raise TriggerError("the stream has no such group; create it", key="consumerGroup")
            return settings.reading(length, waiting=length, held=0, taken=0, holders=frozenset())
        taken = 0 if group.last_delivered_id == b"0-0" else group.entries_read
        holders = holders if group.pending else frozenset()
        known: dict[str, Any] = {"held": group.pending, "taken": taken, "holders": holders}
        if lag := await self._lag(group, length):
            known |= {"waiting": lag.entries, "blind_spot": "" if lag.exact else _LOW_LAG}
        elif self.context.signal:
            known["blind_spot"] = _NO_LAG
        self._listing_pause_s = 0.0
        if lag and not lag.entries:
            known["checkpoint"] = await self._checkpoint(group)
        if not settings.lag_count:
            return settings.reading(group.pending, needs_reclaim=True, **known)
        if lag is None:
            raise TriggerError("the reply to EVAL is not as expected")
        return settings.reading(lag.entries, **known)

    async def _group(self) -> _Group | None:
        reply = await self.ask(command("XINFO", "GROUPS", self.key))
        if isinstance(reply, Refusal) and reply.startswith("ERR no such key"):
            return None
        if (groups := _records(reply, _Group)) is None:
            raise self.refused("XINFO", reply)
        name = self.settings.consumer_group.encode()
        return next((group for group in groups if group.name == name), None)

    async def _holders(self, group: _Group) -> frozenset[str] | None:
        """The consumers that have pending entries, if the server will tell."""
        if min(group.consumers, group.pending) > MOST_HOLDERS:
            return None
        verb = ("XINFO", "CONSUMERS") if group.consumers <= _MOST_LISTED else ("XPENDING",)
        names = _holders_in(await self._try(*verb, self.key, self.settings.consumer_group))
        return None if names is None else frozenset(n.decode(errors="replace") for n in names)

    async def _checkpoint(self, group: _Group) -> str | None:
        """What the server keeps will do after a restart too. Tracking misses only claims."""
        settings, last_id = self.settings, group.last_delivered_id
        position = (settings.database_index, group.name, last_id, group.entries_read)
        # A stream that is deleted and made again comes back to 0-0.
        if self.context.spares and last_id != b"0-0" and group.consumers <= MOST_HOLDERS:
            run = await self._run_id()
            if run and (take := await self._last_take()):
                return f"{position} {run} {take}"
        unwritten = None if group.pending else self.unwritten
        return unwritten and f"{position} {unwritten}"

    async def _run_id(self) -> str:
        """A server that restarts, or that takes over, may have gone back to an earlier position."""
        connection = self._connection
        if self._run[0] is not connection:
            info = await self._try("INFO")
            if not isinstance(info, bytes):
                return ""
            found = _RUN_ID.search(info) if b"role:master" in info else None
            self._run = connection, found[1].decode() if found else ""
        return self._run[1]

    async def _last_take(self) -> str:
        """Who last got an entry, and when. Nothing else shows that one was claimed."""
        reply = await self._try("XINFO", "CONSUMERS", self.key, self.settings.consumer_group)
        if (consumers := _records(reply, _Consumer)) is None:
            return ""
        self._listing_pause_s = len(consumers) * _PAUSE_PER_CONSUMER_S
        ages = [(c.idle if c.inactive is None else c.inactive, c.name) for c in consumers]
        if not (latest := min((each for each in ages if each[0] >= 0), default=None)):
            return "nobody"
        at = time.time() - latest[0] / 1000
        # The time that the reply took must not pass for a take.
        if abs(at - self._last_take_at) > 1:
            self._last_take_at = at
        return f"{latest[1]!r} {self._last_take_at:.0f}"

    async def _lag(self, group: _Group, length: int) -> Lag | None:
        counter, after = self._counter, group.last_delivered_id.decode(errors="replace")
        if group.lag is None:
            return await counter.count(
                self._require if self.settings.lag_count else self._try, after
            )
        return await counter.check(
            self._try, after, group.lag, length=length, read=group.entries_read
        )

    async def _require(self, *words: str) -> Any:
        if isinstance(reply := await self.ask(command(*words)), Refusal):
            raise self.refused(words[0], reply)
        return reply

    async def _try(self, *words: str) -> Any:
        """The reply to a command that the count can do without, or None."""
        if monotonic() < self._ask_again_at.get(words[0], 0):
            return None
        with contextlib.suppress(TriggerError, NetError, TimeoutError):
            # Half, so that the rest of the read has its time.
            async with asyncio.timeout(self.context.policy.timeout_s / 2):
                reply = await self.server.ask_separately(command(*words))
            if not isinstance(reply, Refusal):
                return reply
        self._ask_again_at[words[0]] = monotonic() + ASK_AGAIN_S
        return None


def _records(reply: Any, shape: type[T]) -> list[T] | None:
    """From XINFO's lists of alternating names and values. None for any other reply."""
    try:
        rows = msgspec.convert(reply, list[list[Any]])
        fields = [{k.decode(): v for k, v in zip(r[::2], r[1::2], strict=True)} for r in rows]
        return [msgspec.convert(each, shape) for each in fields]
    except (ValueError, AttributeError, msgspec.ValidationError):
        return None


def _holders_in(reply: Any) -> list[bytes] | None:
    """From the reply to XPENDING or to XINFO CONSUMERS. None for any other."""
    match reply:
        case [int(), _, _, list() | None as rows]:
            with contextlib.suppress(msgspec.ValidationError):
                return [name for name, _ in msgspec.convert(rows or [], list[tuple[bytes, Any]])]
    consumers = _records(reply, _Consumer)
    return None if consumers is None else [each.name for each in consumers if each.pending]
