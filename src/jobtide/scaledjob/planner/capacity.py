"""Jobs that wait for capacity, which is no fault."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

import msgspec

from jobtide.api.quantities import parse_quantity
from jobtide.scaledjob.planner.jobs import Job, Stuck

_MISSING_CLAIM = re.compile(r'persistentvolumeclaim "[^"]*" not found')
_QUOTA = re.compile(r"exceeded quota: \S+, requested: (\S+), used: \S+, limited: (\S+)")


class Wait(msgspec.Struct, frozen=True, gc=False):
    reason: Literal["Node", "Admission"]
    message: str
    since: float


def waiting_for_capacity(in_use: Sequence[Job]) -> tuple[tuple[str, Wait], ...]:
    return tuple([(job.name, wait) for job in in_use if (wait := _wait_of(job))])


def lacks_capacity(why: Stuck) -> bool:
    """Whether it ends when others make room, or when the cluster grows."""
    if why.reason == "Unschedulable":
        return not _MISSING_CLAIM.search(why.message)
    return why.reason == "PodRefused" and "exceeded quota: " in why.message and _fits(why.message)


def _wait_of(job: Job) -> Wait | None:
    if not job.unfinished:
        return None
    if job.suspended:
        return Wait("Admission", "it is suspended", job.created_at)
    for pod in job.pods:
        if pod.gated and pod.live:
            return Wait("Admission", "its pod has scheduling gates", job.created_at)
        if pod.stuck and lacks_capacity(pod.stuck):
            return Wait("Node", pod.stuck.message, pod.stuck.since)
    if job.stuck and lacks_capacity(job.stuck):
        return Wait("Admission", job.stuck.message, job.stuck.since)
    return None


def _fits(refusal: str) -> bool:
    """False for a pod that asks for more than the whole ResourceQuota, which no wait helps."""
    found = _QUOTA.search(refusal)
    try:
        requested, limited = map(_amounts, found.groups() if found else ())
    except ValueError:
        # The message was cut short.
        return True
    return all(requested.get(name, 0) <= most for name, most in limited.items())


def _amounts(listed: str) -> dict[str, float]:
    pairs = (each.split("=") for each in listed.split(","))
    return {name: parse_quantity(amount) for name, amount in pairs}
