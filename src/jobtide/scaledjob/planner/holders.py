"""Which pods the triggers name as holding work."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence, Set

from jobtide.scaledjob.planner.jobs import Job
from jobtide.triggers.observation import Observation

_WORD = re.compile(r"[A-Za-z0-9]+")


def named_pods(observations: Sequence[Observation], jobs: Iterable[Job]) -> Mapping[str, str]:
    """The uid of the live pod behind each holder that has one.

    A holder is a pod's address, or has its name as whole words, as `worker@NAME` has.
    """
    holders = [holder for e in observations for holder in e.holders or ()]
    if not holders:
        return {}
    pods = [pod for job in jobs for pod in job.pods if pod.live]
    by_address = {pod.address: pod.uid for pod in pods if pod.address}
    by_name = {tuple(_WORD.findall(pod.name)): pod.uid for pod in pods if pod.name}
    # The longest first, since one pod's name may begin another's.
    lengths = sorted({len(words) for words in by_name}, reverse=True)
    found = {}
    for holder in holders:
        words = tuple(_WORD.findall(holder))
        runs = (words[at : at + n] for n in lengths for at in range(len(words) - n + 1))
        if uid := by_address.get(holder) or next(filter(None, map(by_name.get, runs)), ""):
            found[holder] = uid
    return found


def busy_jobs(
    observations: Sequence[Observation], jobs: Iterable[Job], named: Set[str]
) -> tuple[str, ...] | None:
    """The Jobs of the `named` pods. None if no trigger gives names."""
    if all(e.holders is None for e in observations):
        return None
    return tuple([job.name for job in jobs if any(pod.uid in named for pod in job.pods)])
