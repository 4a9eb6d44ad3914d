"""What the scenarios of both kinds share: the faults of the queue and the API, and the outcome."""

import asyncio
import collections
import random
from abc import ABC, abstractmethod
from dataclasses import dataclass

import structlog

from tests.fault_simulation import virtual_time
from tests.fault_simulation.link import FAULTS
from tests.fault_simulation.virtual_time import elapsed, later


@dataclass
class Outcome:
    seed: int
    breaches: list
    limits: collections.Counter
    story: list
    counts: collections.Counter
    """How much happened, by the words for it."""


class Story(ABC):
    """Each public coroutine is a kind of step, and returns what the story is to say of it.

    A scenario sets `_world`, `_referee`, `_queue` and the `_watched` kinds.
    """

    def __init__(self, seed):
        self._seed, self._rng = seed, random.Random(f"story {seed}")
        self._story = []

    def run(self):
        with structlog.testing.capture_logs() as logs:
            counts = virtual_time.run(self._play_and_count(), self._seed)
        errors = [f"logged: {log}" for log in logs if log["log_level"] == "error"]
        referee = self._referee
        return Outcome(self._seed, referee.breaches + errors, referee.limits, self._story, counts)

    async def _play_and_count(self):
        own = await self._play()
        counts = {"steps": len(self._story), **own, "writes": self._world.store.version}
        return collections.Counter(counts | {"simulated hours": elapsed() / 3600})

    async def break_queue(self):
        self._queue.state = state = self._rng.choice(["down", "hung"])
        later(seconds := self._trouble(), setattr, self._queue, "state", "up")
        return state, seconds

    async def slow_queue(self):
        self._queue.latency_s = self._rng.choice([0.001, 0.2, 3])
        return self._queue.latency_s

    async def break_requests(self):
        faults, rate = self._rng.sample(FAULTS, 2), self._rng.choice([0.3, 0.6, 1])
        seconds, chance = self._disturbance(), self._world.rng
        until = elapsed() + seconds
        self._link().fault = lambda _: (
            chance.choice(faults) if elapsed() < until and chance.random() < rate else None
        )
        return faults, rate, seconds

    async def lag_watch(self):
        link, kind, seconds = self._link(), self._rng.choice(self._watched), self._disturbance()
        link.lag_s[kind] = self._rng.choice([0.5, 3, 20])
        later(seconds, link.lag_s.__setitem__, kind, 0.002)
        return kind, link.lag_s[kind], seconds

    async def silence_watch(self):
        link, kinds, seconds = self._link(), self._rng.sample(self._watched, 2), self._disturbance()
        for kind in kinds[: self._rng.randint(1, 2)]:
            link.silent_until[kind] = elapsed() + seconds
        return link.silent_until.copy()

    async def expire_watches(self):
        self._world.store.compacted = self._world.store.version
        self._link().cut_watches()

    async def freeze_operator(self):
        self._link().frozen_until = elapsed() + (seconds := self._disturbance())
        return seconds

    @abstractmethod
    async def restart_operator(self): ...

    @abstractmethod
    async def _play(self):
        """Returns the scenario's own counts."""

    def _tell(self, step, details):
        self._story.append(f"{elapsed():9.3f} {step} {'' if details is None else details}")

    def _link(self):
        return self._rng.choice(self._world.operators).link

    def _trouble(self):
        return self._rng.choice([2, 10, 60])

    def _disturbance(self):
        """As `_trouble`, for a fault that keeps an operator from seeing or from writing."""
        return self._trouble()


def kinds_of_step(story):
    own = (name for name in vars(type(story)) if name not in vars(Story))
    names = (name for name in (*own, *vars(Story)) if not name.startswith("_"))
    return [name for name in names if asyncio.iscoroutinefunction(getattr(story, name))]
