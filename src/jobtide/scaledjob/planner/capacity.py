"""Jobs that wait for capacity, which is no fault."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import msgspec

from jobtide.scaledjob.planner.jobs import Job


class Wait(msgspec.Struct, frozen=True, gc=False):
    reason: Literal["Node", "Admission"]
    message: str
    since: float


def waiting_for_capacity(in_use: Sequence[Job]) -> tuple[tuple[str, Wait], ...]:
    held = [job for job in in_use if job.suspended and job.unfinished]
    return tuple([(job.name, Wait("Admission", "it is suspended", job.created_at)) for job in held])
