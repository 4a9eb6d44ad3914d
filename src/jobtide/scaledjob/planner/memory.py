"""What one pass hands to the next. Losing it, as in a restart, breaks no promise."""

from __future__ import annotations

import msgspec

from jobtide.scaledjob.planner.backoff import Backoff
from jobtide.scaledjob.planner.cache import CachedPlan
from jobtide.scaledjob.planner.canary import NO_CANARY, Progress
from jobtide.scaledjob.planner.contradictions import Suspicion
from jobtide.scaledjob.planner.decision import Demand, Limit
from jobtide.scaledjob.planner.exact import ExactMemory
from jobtide.scaledjob.planner.idle import Quiet
from jobtide.scaledjob.planner.ledger import unread
from jobtide.scaledjob.planner.slots import Occupancy
from jobtide.scaledjob.planner.withdrawal import NO_SURPLUS, Surplus


class Memory(msgspec.Struct, frozen=True, kw_only=True):
    occupancy: Occupancy | None = None
    exact_strategy: ExactMemory = ExactMemory()
    back_off: Backoff = Backoff()
    suspicion: Suspicion = Suspicion()
    last_poll: tuple[Demand, Limit | None] = (Demand(0, ""), None)
    """What one of KEDA's strategies last decided, which stands until its next poll."""
    deferred: int = 0
    """The Jobs of the last poll that a pool has yet to find slots for. They are created as slots
    come free, since those would all be taken by the time of the next poll."""
    progress: Progress = NO_CANARY
    quiet: Quiet | None = None
    surplus: Surplus = NO_SURPLUS
    retry: str = ""
    cached: CachedPlan | None = None

    def on_hold(self) -> Memory:
        """What is still true after a while with no readings: the claims and the rollout."""
        claims = ExactMemory(ledger=unread(self.exact_strategy.ledger))
        return Memory(exact_strategy=claims, progress=self.progress, retry=self.retry)
