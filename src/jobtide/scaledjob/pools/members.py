"""The ScaledJobs of each pool, and the slots that they hold or have reserved."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jobtide.api.ref import Ref
from jobtide.api.scaledjob.model import PoolRef
from jobtide.scaledjob.planner.decision import Plan
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.share import Share


class Member:
    __slots__ = ()

    def offer(self, pool: PoolRef | None, jobs: Sequence[Job]) -> Share | None:
        """Just before a plan is made. None outside a pool."""
        if pool is None:
            return None
        return Share(pool=pool.name, room=0, unavailable=f"there is no JobPool {pool.name}")

    def reserve(self, decided: Plan) -> None:
        """Hold slots for the plan's Jobs. Nothing may be awaited since `offer`."""

    def leave(self) -> None:
        """The ScaledJob is no longer reconciled here."""


class Pools:
    def member(self, ref: Ref, wake: Callable[[], None]) -> Member:
        return Member()
