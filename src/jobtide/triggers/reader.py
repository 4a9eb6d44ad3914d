"""Read one trigger no more often than it allows, and retry it while it fails."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from jobtide.api.triggers import Owner, TriggerSpec
from jobtide.runtime.clock import NEVER, Clock, monotonic
from jobtide.runtime.retry import Retry
from jobtide.runtime.tasks import Background
from jobtide.triggers.errors import TriggerError
from jobtide.triggers.observation import NEEDS_INCLUDES_HELD, Observation, observe
from jobtide.triggers.opener import OpenTrigger
from jobtide.triggers.usage import Usage

Callback = Callable[[], None]
Open = Callable[[Owner, TriggerSpec, Usage, Callback | None, Callback], OpenTrigger]
"""The first callback is for when the backlog may have changed, the second for credentials."""

_LONGEST_RETRY_S = 30
# How long a pass waits for one of several triggers before it goes on with the others.
_PATIENCE_S = 1
_CONTINUOUS_PATIENCE_S = 0.1
# How far ahead of its turn a read may be made, in intervals. The turns after it do not move up.
# News gets a whole one, so that it is read at once after a quiet time, even just after a poll.
_NEWS_AHEAD = 1
# Polls are not quite evenly spaced, and one that misses its read costs a second pass.
_POLL_AHEAD = 0.5


class TriggerStatus(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    type: str
    index: int
    endpoint: str
    metric: str
    scaler: str
    """`metric` and `scaler` are the values of KEDA's labels of those names."""
    wakeup: str
    read_at: float | None
    latency_s: float
    observation: Observation | None
    error: str
    setup_failed: bool
    errors: int


class Reader:
    """One trigger and its last observation. While it fails, it is retried in the background.

    Whatever asks for a read, each uses up a turn, and turns are `min_interval_s` apart.
    """

    __slots__ = (
        *("_background", "_clock", "_confirming", "_errors", "_last_turn_at", "_late"),
        *("_latency_s", "_owed", "_read_at", "_setup_failed", "_signalled", "_spec", "_usage"),
        *("_wake", "error", "observation", "polling_interval_s", "trigger"),
    )

    def __init__(
        self,
        owner: Owner,
        spec: TriggerSpec,
        usage: Usage,
        open_trigger: Open,
        clock: Clock,
        wake: Callable[[bool], None],
    ) -> None:
        """`wake` asks for a pass; its argument says whether that should count as a poll."""
        self._spec, self._usage, self._clock, self._wake = spec, usage, clock, wake
        self.polling_interval_s = math.inf
        self.observation: Observation | None = None
        self.error = ""
        self._signalled = self._owed = self._late = self._setup_failed = self._confirming = False
        self._last_turn_at = NEVER
        self._read_at: float | None = None
        self._latency_s = 0.0
        self._errors = 0
        self._background = Background()
        signal = self._signal if usage.continuous else None
        self.trigger = open_trigger(owner, spec, usage, signal, self._credentials_changed)

    @property
    def due_at(self) -> float:
        """When a read that is owed may be made."""
        if not (self._owed or self._signalled) or self._background.running:
            return math.inf
        return self._turn_at(_NEWS_AHEAD if self._signalled else 0, monotonic())

    @property
    def poll_allowed_at(self) -> float:
        """An owner that acts only at polls needs a fresh reading, so its polls wait for a turn."""
        if self._usage.continuous or self._background.running:
            return NEVER
        return self._turn_at(_NEWS_AHEAD, monotonic())

    def due(self, now: float, *, poll: bool, prompted: bool) -> bool:
        """In continuous use, a poll or a `prompted` pass is owed a read when its turn comes."""
        poll = poll and not self._background.running
        if not self._usage.continuous:
            return poll
        self._owed |= prompted or poll
        return (poll and now >= self._turn_at(_POLL_AHEAD, now)) or now >= self.due_at

    async def read(self) -> None:
        await self._attempt()
        if self.error:
            self._background.start(self._recover)

    async def read_beside_others(self) -> None:
        """A read that outlasts the pass's patience goes on, and asks for a pass when it ends."""
        landed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._background.start(lambda: self._read_in_background(landed))
        await asyncio.wait([landed], timeout=self._patience_s())
        self._late = not landed.done()
        if self._late and not self._usage.continuous:
            # Its owner cannot allow for a reading's age, and would count the work again.
            self.observation, self.error = None, ""

    def take_back(self, *, forget: bool) -> None:
        """No use was made of the last read, so it does not count against the next."""
        self._last_turn_at = NEVER
        if forget:
            self.observation = None

    @property
    def can_confirm(self) -> bool:
        """Whether `confirm` can stand in for a poll's read."""
        if self._owed or self._signalled or self._confirming or self._background.running:
            return False
        # Where a signal is not passed on, a write can change the reading and not the count.
        hears_all = self._usage.continuous or not self._usage.counts_takes
        return bool(hears_all and self.observation and self.trigger.confirming)

    def confirm(self) -> None:
        """A read with no pass. It asks for a poll unless the last observation stands."""
        last, at = self.observation, self._clock()

        def done(stands: bool) -> None:
            self._confirming = False
            if not stands:
                self._wake(True)
            elif last and last is self.observation and not self._signalled:
                self.observation, self._read_at = replace(last, at=at), at
                self._latency_s = max(self._clock() - at, 0)

        if trigger := self.trigger.confirming:
            self._confirming = True
            trigger.confirm(done)

    async def peek(self) -> Observation | None:
        """A read out of turn, which passes know nothing of. None if it fails."""
        at = self._clock()
        try:
            return observe(self._spec, await self.trigger.read(), at, self._interval_s)
        except TriggerError:
            return None

    def status(self) -> TriggerStatus:
        return TriggerStatus(
            name=self._spec.label,
            type=self._spec.type,
            index=self._spec.index,
            endpoint=self.trigger.endpoint,
            metric=self.trigger.metric_name,
            scaler=self.trigger.scaler_name,
            wakeup=self.trigger.wakeup,
            read_at=self._read_at,
            latency_s=self._latency_s,
            observation=self.observation,
            error=self.error,
            setup_failed=self._setup_failed,
            errors=self._errors,
        )

    async def aclose(self) -> None:
        # With no error, a change of credentials cannot start the retries again.
        self.error = ""
        await self._background.aclose()
        await self.trigger.aclose()

    @property
    def _interval_s(self) -> float:
        return min(self.trigger.min_interval_s, self.polling_interval_s)

    def _turn_at(self, ahead: float, now: float) -> float:
        interval_s = self._interval_s
        # An interval that has shrunk must not leave the next turn as far off as it was.
        self._last_turn_at = min(self._last_turn_at, now + interval_s)
        return self._last_turn_at + (1 - ahead) * interval_s

    def _patience_s(self) -> float | None:
        if self._usage.continuous and self.observation:
            return _CONTINUOUS_PATIENCE_S if self._latency_s < _CONTINUOUS_PATIENCE_S else 0
        return None if self._usage.needs_every_count else max(_PATIENCE_S, 2 * self._latency_s)

    async def _read_in_background(self, landed: asyncio.Future[None]) -> None:
        try:
            await self._attempt()
        finally:
            landed.set_result(None)
        late, self._late = self._late, False
        if late:
            self._wake(not self._usage.continuous and not self.error)
        if self.error:
            await self._recover()

    async def _attempt(self) -> None:
        self._signalled = self._owed = False
        at, began = self._clock(), monotonic()
        self._last_turn_at = max(self._turn_at(0, began), began)
        try:
            seen = observe(self._spec, await self.trigger.read(), at, self._interval_s)
            if self._usage.needs_includes_held and seen.needs_includes_held:
                field = f"{self._spec.field}.metadata.includesHeld"
                raise TriggerError(f"{field}: {NEEDS_INCLUDES_HELD}", setup=True)
            self.observation, self.error, self._setup_failed = seen, "", False
        except TriggerError as failure:
            self.observation, self.error = None, str(failure) or "failed"
            self._setup_failed = failure.setup
            self._errors += 1
        self._read_at, self._latency_s = at, monotonic() - began

    async def _recover(self, *, at_once: bool = False) -> None:
        retry = Retry(1)
        while error := self.error:
            if not at_once:
                retry.failed(min(self.polling_interval_s, _LONGEST_RETRY_S))
            turn_at = self._turn_at(_NEWS_AHEAD if at_once else 0, monotonic())
            await asyncio.sleep(max(retry.at, turn_at) - monotonic())
            at_once = False
            await self._attempt()
            if self.error not in ("", error):
                self._wake(False)
        self._wake(True)

    def _signal(self) -> None:
        self._signalled = True
        self._wake(False)

    def _credentials_changed(self) -> None:
        if self._background.running and self.error:
            self._background.restart(lambda: self._recover(at_once=True))
        else:
            self._signalled = self._usage.continuous
            self._wake(True)
