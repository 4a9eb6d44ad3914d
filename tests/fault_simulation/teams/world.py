"""A cluster in memory with several teams and a JobPool, and whole operators running against it."""

import contextlib
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.operator import job_pools
from jobtide.scaledjob.names import JobNames
from jobtide.scalers import cron
from jobtide.tools.control.starting import manual_job
from tests.fault_simulation import world
from tests.fault_simulation.store import name_of, uid_of
from tests.fault_simulation.teams.queues import OpenCron, OpenTrigger
from tests.fault_simulation.teams.team import POOL, Team
from tests.fault_simulation.teams.workers import Workers
from tests.fault_simulation.virtual_time import clock, elapsed, stamp
from tests.fault_simulation.whole_operator import WholeOperator, simulated
from tests.support import pod_status
from tests.support.pools import job_pool


class PoolSize(NamedTuple):
    at: float
    maximum: int


class World(world.World):
    """Use it inside `running`."""

    def __init__(self, seed, pace, group):
        super().__init__(seed, pace, group, Workers)
        self.teams = {}
        self.pool_sizes = []

    @contextlib.asynccontextmanager
    async def running(self):
        with (
            simulated(self._open),
            mock.patch.object(cron, "time", SimpleNamespace(time=clock)),
            mock.patch.object(job_pools, "time", SimpleNamespace(time=clock)),
            mock.patch.object(pod_status, "_time", lambda ago: stamp(-ago)),
        ):
            try:
                yield
            finally:
                for operator in list(self.operators):
                    await self.kill(operator)

    def start_operator(self, *, elects=False):
        self.operators.append(WholeOperator(self, elects))
        return self.operators[-1]

    async def kill(self, operator, *, gently=False):
        self.operators.remove(operator)
        await operator.stop(gently=gently)

    def add_team(self, name, queue, **settings):
        self.teams[name] = Team(self, name, queue, **settings)
        return self.teams[name]

    def size_pool(self, maximum):
        self.pool_sizes.append(PoolSize(elapsed(), maximum))
        if pool := self.store.objects["jobpools"].get(POOL):
            pool["spec"]["maxJobs"] = maximum
            self.store.save("jobpools", pool)
        else:
            self.store.add("jobpools", job_pool(maximum, name=POOL))

    def start_by_hand(self, team):
        """With the name and the manifest that `jobtide start` gives it."""
        names = JobNames(team.name, uid_of(team.scaled_job))
        names.listed(map(name_of, self.store.all("jobs")))
        job = manual_job(parse_scaled_job(team.scaled_job), next(names.unused()), {}, "token")
        return self.store.add("jobs", job)

    def _open(self, owner, spec, usage, signal, changed):
        if spec.type == "cron":
            return OpenCron(spec, signal)
        return OpenTrigger(self.queues[spec.metadata["listName"]], spec.label, signal, changed)
