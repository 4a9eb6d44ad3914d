"""Keep one ScaledJob's triggers open as its spec changes, and read those that are due."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.runtime.clock import Clock
from jobtide.scaledjob.planner.snapshot import Observation
from jobtide.triggers.reader import OpenSource, Reader


class Observer:
    __slots__ = ("_clock", "_closing", "_open_source", "_owner", "_wake", "readers")

    def __init__(self, open_source: OpenSource, clock: Clock, wake: Callable[[bool], None]) -> None:
        self._open_source = open_source
        self._clock = clock
        self._wake = wake
        self._owner: ScaledJob | None = None
        self._closing: list[Reader] = []
        self.readers: list[Reader] = []

    @property
    def due_at(self) -> float:
        """When a read that was put off, to spare its server, may be made."""
        return min([reader.due_at for reader in self.readers], default=math.inf)

    @property
    def poll_allowed_at(self) -> float:
        return max([reader.poll_allowed_at for reader in self.readers], default=-math.inf)

    @property
    def complete(self) -> bool:
        """Whether every trigger has either a reading or an error to show."""
        return all(reader.seen.reading or reader.seen.error for reader in self.readers)

    async def follow(self, scaled_job: ScaledJob | None) -> bool:
        """Open this ScaledJob's triggers, or with None close all. True if any was opened."""
        old = self._owner
        if scaled_job is old and not self._closing:
            return False
        if old and scaled_job and _inputs(old) == _inputs(scaled_job):
            self._owner = scaled_job
            for reader in self.readers:
                reader.scaling = scaled_job.scaling
            return False
        self._closing += self.readers
        self._owner, self.readers = None, []
        # If this is cancelled, the next call closes what is left.
        while self._closing:
            await self._closing[-1].aclose()
            self._closing.pop()
        if scaled_job:
            self.readers = [
                Reader(scaled_job, spec, self._open_source, self._clock, self._wake)
                for spec in scaled_job.triggers
            ]
        self._owner = scaled_job
        return bool(self.readers)

    async def read(self, now: float, *, poll: bool, prompted: bool) -> tuple[Observation, ...]:
        """A pass is `prompted` by something that the readings so far may not show."""
        readers = self.readers
        due = [reader for reader in readers if reader.due(now, poll=poll, prompted=prompted)]
        if due and len(readers) == 1:
            await due[0].read()
        elif due:
            await asyncio.gather(*[reader.read_beside_others() for reader in due])
        return tuple([reader.seen for reader in readers])


def _inputs(scaled_job: ScaledJob) -> object:
    """What an open trigger depends on. Its environment comes from the template."""
    scaling = scaled_job.scaling
    rules = scaling.strategy, scaling.calculation, scaling.running_fraction, scaling.min_replicas
    alone = scaling.max_replicas == 1
    return scaled_job.triggers, scaled_job.revision, scaled_job.env_container, rules, alone
