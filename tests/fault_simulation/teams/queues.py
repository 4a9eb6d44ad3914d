"""A team's queue, which remembers its reads, and the triggers."""

import math
from types import SimpleNamespace
from typing import NamedTuple

from msgspec.structs import replace

from jobtide.scalers import cron
from jobtide.triggers.check import offline_settings
from tests.fault_simulation import queues
from tests.fault_simulation.virtual_time import elapsed


class Read(NamedTuple):
    at: float
    answered_at: float
    surplus: int
    """How many more Jobs there were that held no work than messages that waited."""


class Queue(queues.Queue):
    def __init__(self, tells, *, names_holders=False, checkpoints=False, blocks=False):
        """If it `blocks`, a worker waits for a message, and else it ends when it finds none."""
        super().__init__(tells)
        self.names_holders, self.checkpoints, self.blocks = names_holders, checkpoints, blocks
        self.holders = set()
        self.blocked = []
        """What to call for each worker that waits."""
        self.changed_at, self.purged_at = 0, -math.inf
        self.answers = []
        self.free_jobs = lambda: 0

    def push(self, count=1):
        self.changed_at = elapsed()
        super().push(count)
        while count > 0 and self.waiting and self.blocked:
            self.blocked.pop(0)()

    def purge(self):
        if self.waiting:
            self.purged_at = elapsed()
            self.push(-self.waiting)

    def reading(self):
        return replace(
            super().reading(),
            checkpoint=str(self.taken) if self.checkpoints else None,
            holders=frozenset(self.holders) if self.names_holders else None,
        )


class OpenTrigger(queues.OpenTrigger):
    confirming = None

    async def read(self):
        queue = self._queue
        at, surplus = elapsed(), queue.free_jobs() - queue.waiting
        reading = await super().read()
        queue.answers.append(Read(at, elapsed(), surplus))
        return reading


class OpenCron(cron.Cron):
    metric_name, warnings, confirming = "cron", (), None

    def __init__(self, spec, signal):
        super().__init__(offline_settings(spec), SimpleNamespace(signal=signal))
