"""A queue, and what each kind of trigger can see of it."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Literal

import msgspec

from jobtide.tools.simulate.clock import Clock
from jobtide.triggers.reading import Reading

Evidence = Literal["total", "length", "tracked", "split", "counter", "named"]

_TRACKING_GAP_S = 0.01


class Gauge(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """What a trigger reports."""

    evidence: Evidence = "tracked"
    """`total`: waiting and held work as one number. `length`: waiting work alone. `tracked`: the
    length, read at each change. `split`: waiting and held apart. `counter`: those, and takes.
    `named`: those, and the pods that hold work."""
    includes_held: bool = False
    """Whether the one number that KEDA's strategies see includes held work."""
    target: float = 1
    activation: float = 0
    lag_s: float = msgspec.field(default=0, name="lagSeconds")
    read_gap_s: float = msgspec.field(default=0.1, name="readGapSeconds")
    """The least time between two reads, unless the length is tracked."""
    held_until_done: bool = False

    @property
    def sees_held(self) -> bool:
        return self.evidence in ("split", "counter", "named")


class Message(msgspec.Struct, gc=False):
    arrived_at: float
    taken_at: float | None = None
    """The first time."""
    holder: str = ""


class _State(msgspec.Struct, frozen=True, gc=False):
    since: float
    waiting: int = 0
    held: int = 0
    taken: int = 0
    hints: int = 0
    holders: frozenset[str] | None = None


class Queue:
    def __init__(self, clock: Clock, gauge: Gauge) -> None:
        self.gauge = gauge
        self.waiting: deque[Message] = deque()
        self.held = 0
        self.blocked: list[Callable[[], None]] = []
        """Workers to wake when a message comes."""
        self.signal: Callable[[], None] = lambda: None
        self.min_interval_s = _TRACKING_GAP_S if gauge.evidence == "tracked" else gauge.read_gap_s
        self._clock = clock
        self._taken = 0
        self._holders: set[str] = set()
        self._history = deque([_State(-math.inf)])
        self._unblocked = 0
        self._tracked_at = -math.inf

    def push(self, messages: Sequence[Message]) -> None:
        self.waiting.extend(messages)
        self._serve()

    def take(self, most: int, *, holder: str = "") -> list[Message]:
        """With a `holder`, the messages are held until they are released."""
        messages = [self.waiting.popleft() for _ in range(min(most, len(self.waiting)))]
        if messages:
            self._taken += len(messages)
            if holder:
                self.held += len(messages)
                self._holders.add(holder)
                for message in messages:
                    message.holder = holder
            self.touch()
        return messages

    def release(self, messages: Sequence[Message], *, done: bool) -> None:
        """Let go of held messages. Those that are not done wait again, at the front."""
        self.held -= len(messages)
        self._holders.discard(messages[0].holder)
        if not done:
            self.waiting.extendleft(messages)
            self._serve()
        elif self.gauge.evidence != "tracked":
            self.touch()

    def touch(self) -> None:
        """Something wrote to the queue."""
        now = self._clock.now
        if self.gauge.evidence != "tracked":
            holders = frozenset(self._holders) if self.gauge.evidence == "named" else None
            self._history.append(_State(now, len(self.waiting), self.held, self._taken, 0, holders))
        elif self._tracked_at < now:
            self._tracked_at = max(now, self._tracked_at + _TRACKING_GAP_S)
            self._clock.at(self._tracked_at, self._track)

    def read(self) -> Reading:
        gauge, kind, shown = self.gauge, self.gauge.evidence, self._shown()
        count = shown.waiting + shown.held if gauge.includes_held else shown.waiting
        return Reading(
            count=count,
            target=gauge.target,
            active=count > gauge.activation,
            includes_held=gauge.includes_held,
            waiting=None if kind == "total" else shown.waiting,
            held=shown.held if gauge.sees_held else None,
            taken=shown.taken if kind in ("tracked", "counter", "named") else None,
            hints=shown.hints if kind == "tracked" else None,
            holders=shown.holders,
            held_until_done=gauge.held_until_done,
            stale_s=gauge.lag_s,
        )

    def _shown(self) -> _State:
        history, until = self._history, self._clock.now - self.gauge.lag_s
        while len(history) > 1 and history[1].since <= until:
            history.popleft()
        return history[0]

    def _serve(self) -> None:
        while self.blocked and self.waiting:
            self._unblocked += 1
            self.blocked.pop(0)()
        self.touch()

    def _track(self) -> None:
        """As the Redis trigger does it: a change that leaves the length alone is only a hint."""
        last, length = self._history[-1], len(self.waiting)
        taken = max(last.waiting - length, self._unblocked)
        hint = last.waiting == length and not taken
        self._unblocked = 0
        self._history.append(
            _State(self._clock.now, length, 0, last.taken + taken, last.hints + hint)
        )
        self.signal()
