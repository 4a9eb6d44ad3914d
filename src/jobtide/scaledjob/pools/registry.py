"""Every pool that one controller knows of."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Mapping

from jobtide.api.jobpool import JobPool, no_such_pool
from jobtide.api.ref import Ref
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.pools.pool import Fault, Pool
from jobtide.scaledjob.pools.report import PoolReport
from jobtide.scaledjob.pools.seat import ReadJobs, Seat, slots_of

# A create that was under way when its member left may still be stored, and is then counted by its
# label. The API server gives a request a minute.
_IN_FLIGHT_S = 60


class Pools:
    def __init__(self, *, ready: bool = True) -> None:
        self.ready = ready
        """False until `define` is called. Meanwhile members make no plan."""
        self._defined: Mapping[str, JobPool | str] = {}
        self._unknown = ""
        self._pools: dict[str, Pool] = {}
        self._uncounted: dict[Ref, ReadJobs] = {}

    def define(self, pools: Mapping[str, JobPool | str], unknown: str = "") -> None:
        """Give every pool, or for one that cannot be used, the reason. Call it only once every
        member has joined and every Job can be counted.

        `unknown` says why a pool that is not given may exist all the same.
        """
        self._defined, self._unknown, self.ready = pools, unknown, True
        for name in {*pools, *self._pools}:
            self.pool(name).define(self._definition(name))
            self._drop_if_unused(name)

    def labelled_jobs_changed(self, owner: Ref, jobs: ReadJobs) -> None:
        """Of these, the Jobs with a pool's label count in it, whatever has become of `owner`."""
        if not self._uncounted:
            asyncio.get_running_loop().call_later(0.05, self._count_labelled)
        self._uncounted[owner] = jobs

    def reports(self, *, members: bool = True) -> list[PoolReport]:
        pools = [self._pools[name] for name in sorted(self._defined)]
        return [report for pool in pools if (report := pool.report(members=members))]

    def pool(self, name: str) -> Pool:
        if name not in self._pools:
            self._pools[name] = Pool(name, self._count_labelled)
            if self.ready:
                self._pools[name].define(self._definition(name))
        return self._pools[name]

    def vacate(self, pool: Pool, seat: Seat) -> None:
        """From now on the member's Jobs count only by their label."""

        def remove() -> None:
            del pool.seats[seat]
            pool.changed()
            self._drop_if_unused(pool.name)

        seat.weight, seat.goal, seat.jobs, seat.wake = 0, 0, tuple, lambda: None
        pool.jobs_changed(seat)
        pool.changed()
        if seat.unconfirmed:
            asyncio.get_running_loop().call_later(_IN_FLIGHT_S, remove)
        else:
            remove()

    def _definition(self, name: str) -> JobPool | Fault:
        given = self._defined.get(name, self._unknown)
        if isinstance(given, JobPool):
            return given
        if given:
            return "Unusable", f"JobPool {name} cannot be used: {given}"
        return "Missing", no_such_pool(name)

    def _count_labelled(self) -> None:
        while self._uncounted:
            owner, jobs = self._uncounted.popitem()
            by_pool: dict[str, list[Job]] = defaultdict(list)
            for job in jobs() or ():
                if job.pool and job.holds_slot:
                    by_pool[job.pool].append(job)
            for name in {*by_pool, *(n for n, p in self._pools.items() if owner in p.labelled)}:
                pool, slots = self.pool(name), slots_of(owner.namespace, by_pool[name])
                if slots != pool.labelled.pop(owner, None):
                    pool.changed()
                if slots:
                    pool.labelled[owner] = slots
                self._drop_if_unused(name)

    def _drop_if_unused(self, name: str) -> None:
        pool = self._pools[name]
        if not (pool.seats or pool.labelled or name in self._defined):
            self._pools.pop(name).close()
