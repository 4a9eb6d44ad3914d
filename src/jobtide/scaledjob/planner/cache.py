"""Most polls of a fleet find nothing changed, so a plan with nothing in it is used again."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.backoff import Backoff
from jobtide.scaledjob.planner.decision import Plan
from jobtide.scaledjob.planner.exact import ExactMemory
from jobtide.scaledjob.planner.snapshot import Snapshot

# Only warnings can change meanwhile, since all else that time changes asks for a recheck.
_REUSED_FOR_S = 30


class CachedPlan(msgspec.Struct, frozen=True):
    """A plan with nothing to do or to wait for, and what it was made from."""

    inputs: object
    plan: Plan
    at: float
    repeated: bool
    """It came out twice running, so what a change leaves in memory has worn off."""

    def holds(self, now: float) -> bool:
        return self.repeated and 0 <= now - self.at < _REUSED_FOR_S


def inputs_of(scaled_job: ScaledJob, snapshot: Snapshot) -> object:
    """All that a plan is made from, except times."""
    readings = [replace(seen, at=0) for seen in snapshot.observations]
    flags = snapshot.poll, snapshot.may_create, snapshot.may_roll_out, snapshot.rollout
    return (
        readings,
        flags,
        snapshot.jobs,
        snapshot.created,
        scaled_job,
        snapshot.record,
        snapshot.pool,
    )


def is_reusable(decided: Plan, exact: ExactMemory, back_off: Backoff) -> bool:
    ledger = exact.ledger
    to_do = decided.create or decided.delete or decided.annotate or decided.record
    waiting = back_off.in_force or back_off.unjudged or (ledger and ledger.held.departures.ends)
    return not (to_do or waiting) and decided.recheck_at is None
