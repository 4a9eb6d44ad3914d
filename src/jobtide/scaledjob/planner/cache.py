"""Most polls of a fleet find nothing changed, so a plan with nothing in it is used again."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.backoff import Backoff
from jobtide.scaledjob.planner.contradictions import Suspicion
from jobtide.scaledjob.planner.decision import Plan
from jobtide.scaledjob.planner.exact import ExactMemory
from jobtide.scaledjob.planner.snapshot import Snapshot

# All that time changes asks for a recheck, except warnings and what is learned of workers' boots.
_REUSED_FOR_S = 30
# With neither of those under way, a new plan is only a precaution.
_AT_REST_FOR_S = 600


class CachedPlan(msgspec.Struct, frozen=True):
    """A plan with nothing to do or to wait for, and what it was made from."""

    scaled_job: ScaledJob
    snapshot: Snapshot
    plan: Plan
    at: float
    for_s: float
    """Zero until it has come out twice running, and what a change leaves in memory has worn off."""

    def is_of(self, scaled_job: ScaledJob, snapshot: Snapshot) -> bool:
        """Whether only the times differ."""
        old = self.snapshot
        if len(snapshot.observations) != len(old.observations):
            return False
        for new, was in zip(snapshot.observations, old.observations, strict=True):
            if replace(new, at=was.at) != was:
                return False
        rest = replace(snapshot, jobs_at=old.jobs_at, observations=old.observations)
        return rest == old and (scaled_job is self.scaled_job or scaled_job == self.scaled_job)

    def holds(self, now: float) -> bool:
        return 0 <= now - self.at < self.for_s


def reusable_for_s(
    decided: Plan, exact: ExactMemory, back_off: Backoff, suspicion: Suspicion
) -> float:
    ledger = exact.ledger
    waiting = back_off.in_force or back_off.unjudged or (ledger and ledger.held.departures.ends)
    if decided.acts or waiting or decided.recheck_at is not None:
        return 0
    in_doubt = decided.warnings or suspicion.sample or (ledger and ledger.claims.open)
    return _REUSED_FOR_S if in_doubt else _AT_REST_FOR_S
