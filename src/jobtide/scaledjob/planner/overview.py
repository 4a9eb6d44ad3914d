"""The part of a plan that only tells how things stand, which neither a pause nor a fault stops."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.arithmetic import within
from jobtide.scaledjob.planner.canary import Progress
from jobtide.scaledjob.planner.capacity import waiting_for_capacity
from jobtide.scaledjob.planner.decision import Plan
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.slots import count_slots
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.scaledjob.planner.stuck import stuck_reason
from jobtide.triggers.observation import Observation


def backlog_of(observations: Sequence[Observation]) -> float:
    return sum([e.count if e.waiting is None else e.waiting for e in observations])


def of_jobs(in_use: Sequence[Job]) -> Plan:
    return Plan(
        slots=count_slots(in_use),
        stuck=tuple([(job.name, why) for job in in_use if (why := stuck_reason(job))]),
        waiting=waiting_for_capacity(in_use),
        lookup_error=min([job.lookup_error for job in in_use if job.lookup_error], default=""),
    )


def of_snapshot(
    scaled_job: ScaledJob,
    snapshot: Snapshot,
    observations: Sequence[Observation],
    in_use: Sequence[Job],
    progress: Progress,
) -> Plan:
    all_read = len(observations) == len(scaled_job.triggers)
    has_work = any(e.has_work for e in observations)
    active = has_work or (scaled_job.scaling.min_replicas > 0 and not scaled_job.paused)
    backlog = backlog_of(observations)
    uid, generation = (scaled_job.uid, scaled_job.generation) if progress.proven else ("", 0)
    record = replace(
        snapshot.record,
        proven=progress.proven,
        uid=uid,
        generation=generation,
        trial=progress.trial,
    )
    return replace(
        of_jobs(in_use),
        record=None if record == snapshot.record else record,
        active=active if active or all_read else None,
        only_spares=active and not has_work,
        backlog=within(backlog, sys.float_info.max) if backlog or all_read else None,
        canary=progress.canary,
        pool=snapshot.pool,
        recheck_at=progress.recheck_at,
    )
