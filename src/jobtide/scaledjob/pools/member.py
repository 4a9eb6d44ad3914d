"""A reconciler's dealings with its pool."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

from jobtide.api.ref import Ref
from jobtide.api.scaledjob.model import PoolRef
from jobtide.runtime.clock import monotonic
from jobtide.scaledjob.planner.decision import Plan
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.share import Share
from jobtide.scaledjob.pools.registry import Pools
from jobtide.scaledjob.pools.seat import ReadJobs, Seat

# Nothing is pre-empted, so the first of several that are applied or resumed together would keep the
# whole pool for as long as its Jobs last.
_ARRIVAL_S = 2


class Member:
    """Of one pool, until it leaves. The pool reads its `jobs` at any time, so that a member whose
    pass is slow holds up no other. `wake` asks for a pass.
    """

    def __init__(
        self, pools: Pools, ref: Ref, joins: PoolRef, jobs: ReadJobs, wake: Callable[[], None]
    ) -> None:
        self.joins = joins
        self._pools, self._pool = pools, pools.pool(joins.name)
        self._seat = Seat(ref, joins.weight, jobs, wake)
        self._pool.seats[self._seat] = None
        self._arriving: asyncio.TimerHandle | None = None
        self._pool.changed()
        self.jobs_changed()

    @property
    def ready(self) -> bool:
        """False while it is not known what the pool is, holds, or who else wants it. It is woken
        when that is.
        """
        return self._pools.ready and not self._arriving

    def arrive(self) -> None:
        """It may want slots from now on. Its share is kept while it waits for others to arrive."""

        def arrived() -> None:
            self._arriving = None
            self._seat.wake()

        self._seat.goal = math.inf
        self._pool.changed()
        # At an operator's start, every member waits for all the others as it is.
        if self._pools.ready and not self._arriving:
            self._arriving = asyncio.get_running_loop().call_later(_ARRIVAL_S, arrived)

    def share(self) -> Share:
        return self._pool.share_of(self._seat)

    def jobs_changed(self) -> None:
        self._pool.jobs_changed(self._seat)

    def offer(self, unconfirmed: Sequence[Job]) -> Share:
        """Just before a plan is made."""
        self._set_unconfirmed(unconfirmed)
        return self._pool.offer(self._seat)

    @contextlib.contextmanager
    def reserving(self, decided: Plan, unconfirmed: Callable[[], Sequence[Job]]) -> Iterator[None]:
        """Hold slots while a plan is carried out. Nothing may be awaited since `offer`."""
        seat, pool = self._seat, self._pool
        reserved = seat.used + len(decided.create)
        # The goal includes the Jobs that it has, so that it has first claim to replace them.
        self._want(reserved + decided.pool_wanted if decided.decides else 0)
        if decided.create:
            seat.reserved, pool.seats[seat] = reserved, pool.seats.pop(seat)
            pool.changed()
        try:
            yield
        finally:
            self._set_unconfirmed(unconfirmed())
            if seat.reserved:
                seat.reserved = 0
                pool.changed()

    def rest(self) -> None:
        """It cannot use a slot now, so that none is kept for it."""
        self._want(0)

    def leave(self) -> None:
        """Not while it is `reserving`."""
        self._pools.vacate(self._pool, self._seat)

    def _want(self, goal: int) -> None:
        seat = self._seat
        if goal != seat.goal or seat.called_at is not None:
            seat.goal = goal
            seat.answered(monotonic())
            self._pool.changed()

    def _set_unconfirmed(self, unconfirmed: Sequence[Job]) -> None:
        if unconfirmed or self._seat.unconfirmed:
            self._seat.unconfirmed = unconfirmed
            self.jobs_changed()
