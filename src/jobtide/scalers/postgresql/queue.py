"""Counts the tasks of a framework that keeps its queues in PostgreSQL."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Iterator, Set
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from jobtide.runtime.clock import monotonic
from jobtide.scalers.common.queries import Timeout, timeout_problems
from jobtide.scalers.common.sharing import shared_state
from jobtide.scalers.common.wakeups import Wakeups
from jobtide.scalers.postgresql.base import LONGEST_NAME, PostgresTrigger, ServerSettings
from jobtide.scalers.postgresql.commits import SHARE, Commits
from jobtide.scalers.postgresql.frameworks import FRAMEWORKS, MOST_TASKS, SETTINGS, Name, quoted
from jobtide.triggers import Activation, Key, Problem, Reading, Target, TriggerError
from jobtide.triggers.settings import Duration

if TYPE_CHECKING:
    from jobtide.scalers.postgresql.client import Session

_LONGEST_EXPIRY_S = 365 * 24 * 3600
# No such table, type or column.
_NOT_INSTALLED = ("42P01", "42704", "42703")
_EXPLANATIONS = {
    "42501": "permission denied; give the user CONNECT on the database, SELECT on the framework's"
    " tables, and BYPASSRLS if they have row security",
    "0A000": "the server cannot run the query; a standby lacks unlogged tables, such as River's,"
    " so connect to the primary",
}


class QueueSettings(ServerSettings, frozen=True, kw_only=True):
    held_key = "scaleOnInFlight"
    evidence = "split"

    framework: Annotated[Name, Key("Whose tables to read.")]
    queue_name: Annotated[str, Key("The queue, by the name that the framework gives it.")]
    schema: Annotated[
        str, Key("Where its tables are; the framework's default if not given.", aliases=("prefix",))
    ] = ""
    queue_length: Annotated[Target, Key("The tasks that one Job or replica takes.")] = 1
    activation_queue_length: Activation = 0
    scale_on_in_flight: Annotated[
        bool, Key("Count held tasks too. By default, wherever the strategy needs them.")
    ] = True
    rescue_after: Annotated[
        Duration | None,
        Key(
            "When your workers give up on a dead worker's task: after its start in River and Oban,"
            " and after the last heartbeat in Procrastinate and Solid Queue. In Oban for Elixir"
            " and Procrastinate, setting it says that a new worker retries the task."
        ),
    ] = None
    timeout: Timeout = Duration(10)

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from timeout_problems(self.timeout)
        for key, name in (("queueName", self.queue_name), ("schema", self.schema)):
            if "\0" in name:
                yield Problem(key, "holds a NUL character; remove it")
        if len(self.schema.encode()) > LONGEST_NAME:
            yield Problem("schema", f"use a name of at most {LONGEST_NAME} bytes")
        if self.framework == "solid-queue" and "*" in self.queue_name:
            yield Problem("queueName", "cannot have *; give each queue a trigger of its own")
        if self.rescue_after is not None and not 0 < self.rescue_after <= _LONGEST_EXPIRY_S:
            yield Problem("rescueAfter", "use a duration above 0 and up to 8760h")

    def warnings(self) -> Iterator[Problem]:
        if "," in self.queue_name:
            yield Problem("queueName", "is one name; give each queue a trigger of its own")

    def unused(self, given: Set[str]) -> Iterator[str]:
        yield from super().unused(given)
        if "$2" not in FRAMEWORKS[self.framework].taken:
            yield "rescueAfter"

    def includes_held(self) -> bool:
        return self.scale_on_in_flight


class _Census(msgspec.Struct, frozen=True):
    waiting: int
    held: int
    stranded: int
    holders: frozenset[str]
    is_cut: bool
    changes_in_s: float
    exists: bool
    channel: str | None


class PostgreSqlQueue(PostgresTrigger[QueueSettings]):
    settings_type = QueueSettings
    metric_format = "{framework}-{queue_name}"

    _checks: Wakeups | None = None
    _timer: asyncio.TimerHandle | None = None
    _last: Reading | None = None
    _took_s = 0.0

    @property
    def queries_s(self) -> float:
        return self.settings.timeout

    @property
    def min_interval_s(self) -> float:
        return max(1.0, self._took_s / SHARE)

    @property
    def signals(self) -> bool:
        return bool(self._checks and self._checks.live)

    @property
    def wakeup(self) -> str:
        if not (self._checks and self.signals):
            return self._checks.describe() if self._checks else "polling only"
        return f"{'LISTEN, ' * super().signals}a check after commits, and a timer"

    async def start(self) -> None:
        await super().start()
        self._framework = FRAMEWORKS[self.settings.framework]
        if self.context.signal:
            # Its turns are shared, and no tenant may hold up another.
            key = (Commits, self.context.owner.namespace, self.server)
            commits = await shared_state(self.context, key, Commits)
            follow = functools.partial(commits.follow, self._snapshot, self._differs)
            self._checks = Wakeups(self.context, "the check after commits", follow, self.explain)
            # After the checks have stopped, since they set it too.
            self.context.defer(self._stop_timer)

    async def poll(self) -> Reading:
        found = await self._census()
        self._last = self._reading(found)
        if self._checks:
            self._checks.start()
            if found.channel and not self.wakeups:
                queue_in = self._framework.queue_in
                await self.listen(found.channel, queue_in, self.settings.queue_name)
        return self._last

    def explain(self, error: Exception) -> TriggerError | None:
        code = getattr(error, "sqlstate", None)
        if code in _EXPLANATIONS:
            return TriggerError(f"{_EXPLANATIONS[code]} (SQLSTATE {code})", setup=True)
        if code in _NOT_INSTALLED:
            name = self.settings.framework
            keys = "queueName, dbName and schema" if name == "pgmq" else "dbName and schema"
            return TriggerError(
                f"the tables of {name} {FRAMEWORKS[name].since} or later are not there;"
                f" check {keys}, and that the user has USAGE on the schema",
                setup=True,
            )
        return super().explain(error)

    async def _census(self) -> _Census:
        found = msgspec.convert(await self.ask(self._count), _Census)
        if not found.exists:
            raise TriggerError("no such queue has been created", key="queueName")
        if signal := self.context.signal:
            await self._stop_timer()
            self._timer = asyncio.get_running_loop().call_later(found.changes_in_s, signal)
        return found

    async def _count(self, session: Session) -> dict[str, Any]:
        settings, framework, began = self.settings, self._framework, monotonic()
        schema = settings.schema or framework.schema
        row = await session.row(
            framework.query(settings.queue_name),
            settings.queue_name,
            timedelta(seconds=settings.rescue_after) if settings.rescue_after else None,
            limit_s=settings.timeout,
            settings=(*SETTINGS, f"search_path = {quoted(schema)}") if schema else SETTINGS,
        )
        self._took_s = monotonic() - began
        return row

    def _reading(self, found: _Census) -> Reading:
        named = self._framework.names_holders and (found.holders or not found.held)
        return self.settings.reading(
            found.waiting + found.held * self.settings.scale_on_in_flight,
            waiting=found.waiting,
            held=found.held,
            only_waiting_is_free=True,
            holders=found.holders if named else None,
            blind_spot=self._blind_spot(found),
        )

    def _blind_spot(self, found: _Census) -> str:
        if found.is_cut:
            return (
                f"Only the first {MOST_TASKS:,} tasks that are due are counted. The others count"
                " as those are taken."
            )
        if found.stranded:
            advice = self._framework.rescue_advice
            return f"A dead worker seems to have left tasks ({found.stranded}). {advice}"
        return ""

    async def _snapshot(self) -> str:
        query = "SELECT pg_current_snapshot()::text"
        async with asyncio.timeout(self.deadline_s):
            return str(await self.ask(lambda session: session.connection.fetchval(query)))

    async def _differs(self) -> bool:
        async with asyncio.timeout(self.deadline_s):
            return self._reading(await self._census()) != self._last

    async def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
