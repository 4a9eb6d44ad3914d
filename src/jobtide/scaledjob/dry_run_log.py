"""Say what a plan would do, for an operator that only watches."""

from __future__ import annotations

import structlog

from jobtide.api.ref import Ref
from jobtide.scaledjob.planner.decision import Plan

log = structlog.get_logger()


def rehearse(ref: Ref, decided: Plan, last: Plan, *, poll: bool) -> None:
    """Nothing comes of a plan, so the next repeats it: only polls and changes are logged."""
    if (count := len(decided.create)) and (poll or count != len(last.create)):
        log.info("would create Jobs", scaledjob=str(ref), count=count, why=decided.reason)
    told = {deletion.job.uid for deletion in last.delete}
    for deletion in decided.delete:
        if deletion.job.uid not in told:
            job = deletion.job.name
            log.info("would delete a Job", scaledjob=str(ref), job=job, why=deletion.reason)
