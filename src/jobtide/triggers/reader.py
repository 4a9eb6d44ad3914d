"""Read one ScaledJob's triggers, so that a broken one holds up neither the rest nor the loop."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from typing import Protocol

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.triggers import TriggerSpec
from jobtide.controller.polls import Retry
from jobtide.manifests.problems import Problem
from jobtide.runtime.clock import Clock
from jobtide.scaledjob.planner.evidence import NEEDS_INCLUDES_HELD, needs_includes_held
from jobtide.scaledjob.planner.snapshot import Observation
from jobtide.scaledjob.report import TriggerReport
from jobtide.scaledjob.template import label_value
from jobtide.triggers.errors import TriggerError
from jobtide.triggers.reading import Reading

_LONGEST_RETRY_S = 30
# How long a pass waits for one of several triggers before it goes on with the others.
_PATIENCE_S = 1
_EXACT_PATIENCE_S = 0.1
# How far ahead of its turn a read may be made, in intervals. The turns after it do not move up.
# News gets a whole one, so that it is read at once after a quiet time, even just after a poll.
_NEWS_AHEAD = 1
# Polls are not quite evenly spaced, and one that misses its read costs a second pass.
_POLL_AHEAD = 0.5


class Source(Protocol):
    """One open trigger."""

    @property
    def min_interval_s(self) -> float: ...
    @property
    def endpoint(self) -> str: ...
    @property
    def metric_name(self) -> str: ...
    @property
    def scaler_name(self) -> str: ...
    @property
    def wakeup(self) -> str: ...
    @property
    def warnings(self) -> tuple[Problem, ...]: ...

    async def read(self) -> Reading:
        """Raises only TriggerError, and always has a deadline."""

    async def aclose(self) -> None: ...


class OpenSource(Protocol):
    def __call__(
        self,
        owner: ScaledJob,
        spec: TriggerSpec,
        *,
        signal: Callable[[], None] | None,
        changed: Callable[[], None],
    ) -> Source:
        """`signal` is called when the backlog may have changed, `changed` when credentials have."""


class Reader:
    """One trigger and its last observation. While it fails, it is retried in the background.

    Whatever asks for a read, each uses up a turn, and turns are `min_interval_s` apart.
    """

    def __init__(
        self,
        owner: ScaledJob,
        spec: TriggerSpec,
        open_source: OpenSource,
        clock: Clock,
        wake: Callable[[bool], None],
    ) -> None:
        """`wake` asks for a pass; its argument says whether that should count as a poll."""
        self._spec = spec
        self._exact = owner.scaling.strategy == "exact"
        self._clock = clock
        self._wake = wake
        self.scaling = owner.scaling
        # The planner matches this with the label on Jobs.
        self.seen = Observation(trigger=label_value(spec.label), at=-math.inf)
        self._signalled = self._owed = self._late = False
        self._last_turn_at = -math.inf
        self._aside: asyncio.Task[None] | None = None
        self._setup_failed = False
        self._latency_s = 0.0
        self._errors = 0
        self.source = open_source(
            owner, spec, signal=self._signal if self._exact else None, changed=self._changed
        )

    @property
    def due_at(self) -> float:
        """When a read that is owed may be made."""
        if self._aside or not (self._owed or self._signalled):
            return math.inf
        return self._turn_at(_NEWS_AHEAD if self._signalled else 0)

    @property
    def poll_allowed_at(self) -> float:
        """KEDA's strategies act only on a fresh reading, so their polls wait for a turn."""
        return -math.inf if self._exact or self._aside else self._turn_at(_NEWS_AHEAD)

    def due(self, now: float, *, poll: bool, prompted: bool) -> bool:
        """Under `exact`, a poll or a `prompted` pass is owed a read, as soon as its turn comes."""
        poll = poll and not self._aside
        if not self._exact:
            return poll
        self._owed |= prompted or poll
        return now >= self.due_at or (poll and now >= self._turn_at(_POLL_AHEAD))

    async def read(self) -> None:
        await self._attempt()
        if self.seen.error:
            self._aside = asyncio.create_task(self._recover())

    async def read_beside_others(self) -> None:
        """A read that outlasts the pass's patience goes on, and asks for a pass when it ends."""
        landed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._aside = asyncio.create_task(self._read_aside(landed))
        await asyncio.wait([landed], timeout=self._patience_s())
        self._late = not landed.done()
        if self._late and not self._exact:
            # KEDA's formulas cannot allow for a reading's age, and would count its work again.
            self.seen = Observation(trigger=self.seen.trigger, at=self.seen.at)

    def report(self) -> TriggerReport:
        source = self.source
        return TriggerReport(
            name=self._spec.label,
            type=self._spec.type,
            index=self._spec.index,
            endpoint=source.endpoint,
            metric=source.metric_name,
            scaler=source.scaler_name,
            wakeup=source.wakeup,
            read_at=self.seen.at if self.seen.at > -math.inf else None,
            latency_s=self._latency_s,
            reading=self.seen.reading,
            error=self.seen.error,
            setup_failed=self._setup_failed,
            errors=self._errors,
        )

    async def aclose(self) -> None:
        if task := self._aside:
            task.cancel()
            await asyncio.wait([task])
        await self.source.aclose()

    @property
    def _interval_s(self) -> float:
        return min(self.source.min_interval_s, self.scaling.polling_interval_s)

    def _turn_at(self, ahead: float) -> float:
        interval_s = self._interval_s
        # A clock that was set back must not put the next turn off for as long.
        self._last_turn_at = min(self._last_turn_at, self._clock() + interval_s)
        return self._last_turn_at + (1 - ahead) * interval_s

    def _patience_s(self) -> float | None:
        if self._exact and self.seen.reading:
            return _EXACT_PATIENCE_S if self._latency_s < _EXACT_PATIENCE_S else 0
        if self.scaling.calculation in ("min", "avg"):
            # Leaving this trigger out could make more Jobs, not fewer.
            return None
        return max(_PATIENCE_S, 2 * self._latency_s)

    async def _read_aside(self, landed: asyncio.Future[None]) -> None:
        try:
            await self._attempt()
        finally:
            landed.set_result(None)
        late, self._late = self._late, False
        if late:
            self._wake(not self._exact and not self.seen.error)
        if self.seen.error:
            await self._recover()
        else:
            self._aside = None

    async def _attempt(self) -> None:
        self._signalled = self._owed = False
        at = self._clock()
        self._last_turn_at = max(self._turn_at(0), at)
        reading, error, self._setup_failed = None, "", False
        try:
            reading = await self.source.read()
            if self._exact and needs_includes_held(self._spec, reading):
                field = f"{self._spec.field}.metadata.includesHeld"
                raise TriggerError(f"{field}: {NEEDS_INCLUDES_HELD}", setup=True)
        except TriggerError as failure:
            reading, error, self._setup_failed = None, str(failure) or "failed", failure.setup
            self._errors += 1
        self._latency_s = self._clock() - at
        self.seen = Observation(
            trigger=self.seen.trigger,
            at=at,
            reading=reading,
            error=error,
            min_interval_s=self._interval_s,
        )

    async def _recover(self, *, at_once: bool = False) -> None:
        retry = Retry(1)
        while error := self.seen.error:
            if not at_once:
                retry.failed(self._clock(), min(self.scaling.polling_interval_s, _LONGEST_RETRY_S))
            turn_at = self._turn_at(_NEWS_AHEAD if at_once else 0)
            await asyncio.sleep(max(retry.at, turn_at) - self._clock())
            at_once = False
            await self._attempt()
            if self.seen.error not in ("", error):
                self._wake(False)
        self._aside = None
        self._wake(True)

    def _signal(self) -> None:
        self._signalled = True
        self._wake(False)

    def _changed(self) -> None:
        if self._aside and self.seen.error:
            self._aside.cancel()
            self._aside = asyncio.create_task(self._recover(at_once=True))
        else:
            self._signalled = self._exact
            self._wake(True)
