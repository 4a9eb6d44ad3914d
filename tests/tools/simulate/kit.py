"""Short ways to set up a simulated world and to read what happened in it."""

import math

from msgspec.structs import replace

from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.tools.simulate.arrivals import bursts, stream
from jobtide.tools.simulate.queue import Gauge
from jobtide.tools.simulate.scaledjob.simulation import Simulation
from jobtide.tools.simulate.traffic import Workers
from tests.support import manifests

EVIDENCE = ("tracked", "length", "total", "split", "counter", "named")
WAVES = bursts(12, 3, 20)
STREAM = stream(1, 60, seed=0)
START_S = 7.1
"""The longest from a create to a take, with the default workers."""


def scaled_job(*triggers, strategy="exact", scaling=None, **spec):
    spec = {"pollingInterval": 1, "successfulJobsHistoryLimit": 0} | spec
    settings = {"strategy": strategy, **(scaling or {})}
    return parse_scaled_job(manifests.scaled_job(*triggers, scalingStrategy=settings, **spec))


def gauge(evidence="tracked", **fields):
    return Gauge(evidence=evidence, includes_held=evidence == "total", **fields)


class Trial(Simulation):
    """By default, workers keep their messages where the trigger can see held work."""

    def __init__(self, arrivals, seen=None, job=None, *, seed=0, more=(), **workers):
        seen = seen or gauge()
        workers.setdefault("keeps", seen.evidence not in ("tracked", "length"))
        super().__init__(job or scaled_job(), [seen, *more], Workers(**workers), seed)
        self.plans = []
        self.operator.planned = lambda plan: self.plans.append((self.clock.now, plan))
        self.send(arrivals)

    def until(self, time):
        self.clock.run_until(time)
        return self

    def promise(self, stale_s):
        """The trigger allows for this much lag, whatever the real one is."""
        read = self.queues[0].read
        self.queues[0].read = lambda: replace(read(), stale_s=stale_s)
        return self

    @property
    def jobs(self):
        return self.cluster.created

    @property
    def waits(self):
        """In order, with an infinite one for each message that was not taken."""
        ends = [math.inf if m.taken_at is None else m.taken_at for m in self.messages]
        return sorted(end - m.arrived_at for end, m in zip(ends, self.messages, strict=True))

    def wait(self, fraction=1):
        return self.waits[math.ceil(len(self.messages) * fraction) - 1]

    @property
    def untaken(self):
        return self.waits.count(math.inf)

    @property
    def created_at(self):
        return [at for at, plan in self.plans for _ in plan.create]

    @property
    def slowed(self):
        return any(plan.backoff for _, plan in self.plans)

    @property
    def warnings(self):
        return {warning.message for _, plan in self.plans for warning in plan.warnings}
