"""What an operator under `--dry-run` logs in place of carrying a plan out."""

from __future__ import annotations

import structlog

from jobtide.api.ref import Ref
from jobtide.scaledjob.planner.decision import Plan

log = structlog.get_logger()


def log_plan(ref: Ref, decided: Plan, last: Plan, *, poll: bool) -> None:
    """Nothing comes of a dry run, so each plan repeats the last: only news is logged."""
    name = str(ref)
    if (count := len(decided.create)) and (poll or count != len(last.create)):
        log.info("would create Jobs", scaledjob=name, count=count, why=decided.reason)
    told = {deletion.job.uid for deletion in last.delete}
    for each in decided.delete:
        if each.job.uid not in told:
            log.info("would delete a Job", scaledjob=name, job=each.job.name, why=each.reason)
