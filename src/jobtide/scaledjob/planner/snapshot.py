"""What the planner is shown."""

from __future__ import annotations

import msgspec

from jobtide.scaledjob.planner.jobs import Job, Pod
from jobtide.scaledjob.planner.record import EMPTY, Record, Template
from jobtide.scaledjob.planner.rollout import Rollout
from jobtide.scaledjob.planner.share import Share
from jobtide.triggers.observation import Observation


class Snapshot(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    jobs: tuple[Job, ...]
    """Taken before the triggers were read, so that a Job that ends in between is still here."""
    jobs_at: float
    observations: tuple[Observation, ...]
    """The latest of each trigger, leaving out those that cannot be read."""
    created: tuple[str, ...] = ()
    """The names of windows' Jobs that the last plan created, though they may be gone again."""
    poll: bool = True
    """Whether this pass is a poll, the only time at which KEDA's strategies act."""
    may_create: bool = True
    """False while the template is not known to be valid."""
    may_roll_out: bool = True
    """False until the server has accepted the template, as a Job and as a Pod."""
    rollout: Rollout = Rollout()
    record: Record = EMPTY
    """As it is stored."""
    was_canary: bool = False
    """The status that this operator found says that the last one made canary rollouts."""
    fresh_pods: tuple[Pod, ...] | None = None
    """Those of `Progress.witness`, read for this pass. None if `jobs` cannot be out of date."""
    previous: Template | None = None
    """If the last edit was seen to switch to canary rollouts, the template before it."""
    pool: Share | None = None
