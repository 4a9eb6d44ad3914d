"""Which pods the triggers name as holding work."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set

from jobtide.scaledjob.planner.jobs import Job
from jobtide.triggers.holders import pods_of_holders
from jobtide.triggers.observation import Observation


def named_pods(observations: Sequence[Observation], jobs: Iterable[Job]) -> Mapping[str, str]:
    """The uid of the live pod behind each holder that has one."""
    return pods_of_holders(observations, (pod for job in jobs for pod in job.pods if pod.live))


def busy_jobs(
    observations: Sequence[Observation], jobs: Iterable[Job], named: Set[str]
) -> tuple[str, ...] | None:
    """The Jobs of the `named` pods. None if no trigger gives names."""
    if all(e.holders is None for e in observations):
        return None
    return tuple([job.name for job in jobs if any(pod.uid in named for pod in job.pods)])
