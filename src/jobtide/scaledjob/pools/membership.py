"""Which pool a ScaledJob is in, as its spec changes. Outside a pool, all of this does nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from jobtide.api.ref import Ref
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.decision import Plan
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.share import Share
from jobtide.scaledjob.pools.member import Member
from jobtide.scaledjob.pools.registry import Pools
from jobtide.scaledjob.pools.seat import ReadJobs

_NO_POOL = contextlib.nullcontext()


class Membership:
    """`Member` says what each method does in a pool."""

    __slots__ = ("_paused", "_pools", "member")

    def __init__(self, pools: Pools) -> None:
        self._pools, self._paused = pools, True
        self.member: Member | None = None

    @property
    def ready(self) -> bool:
        return self.member is None or self.member.ready

    def follow(
        self, ref: Ref, scaled_job: ScaledJob | None, jobs: ReadJobs, wake: Callable[[], None]
    ) -> None:
        """An invalid ScaledJob stays in the pool that it was in."""
        if not scaled_job:
            return
        if scaled_job.pool != (self.member and self.member.joins):
            self.leave()
            if pool := scaled_job.pool:
                self.member, self._paused = Member(self._pools, ref, pool, jobs, wake), True
        if self.member and self._paused and not scaled_job.paused:
            self.member.arrive()
        self._paused = scaled_job.paused

    def offer(self, unconfirmed: Callable[[], Sequence[Job]]) -> Share | None:
        return self.member.offer(unconfirmed()) if self.member else None

    def reserving(
        self, decided: Plan, unconfirmed: Callable[[], Sequence[Job]]
    ) -> contextlib.AbstractContextManager[None]:
        return self.member.reserving(decided, unconfirmed) if self.member else _NO_POOL

    def jobs_changed(self) -> None:
        if self.member:
            self.member.jobs_changed()

    def rest(self) -> None:
        if self.member:
            self.member.rest()

    def leave(self) -> None:
        if self.member:
            self.member.leave()
            self.member = None
