"""Why a pod that has a node gets no containers, which only an event says.

Its status reads `ContainerCreating` both when a volume cannot be mounted and while an image is
being pulled. The kubelet pulls only once volumes and network are ready, so a pull tells them apart.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from jobtide.kube.client import ApiError
from jobtide.runtime.clock import Clock, monotonic
from jobtide.scaledjob.kube.events import POD_SETUP_FAILURES, PULLS, Events, Search
from jobtide.scaledjob.planner.jobs import Job, Pod, Stuck

# A first try at a mount often fails, and the next succeeds.
_SANDBOX_EXPECTED_S = 20
_CHECK_S = 5
# A volume that does not attach is reported only after minutes, so a young pod is looked up often.
_YOUNG_S = 300
_YOUNG_GAP_S = 30
_OLD_GAP_S = 300


def awaits_sandbox(pod: Pod) -> bool:
    """False until the pod has a node, so that a fleet waiting for capacity keeps no timers."""
    if pod.started or pod.stuck or pod.terminating or pod.phase != "Pending":
        return False
    scheduled = pod.met_at(("PodScheduled",)) is not None
    return scheduled and pod.met_at(("PodReadyToStartContainers",)) is None


class Sandboxes:
    """For the pods of one ScaledJob."""

    def __init__(
        self, events: Events, namespace: str, clock: Clock, changed: Callable[[], None]
    ) -> None:
        self._events, self._namespace = events, namespace
        self._clock, self._changed = clock, changed
        self._failures: dict[str, Stuck] = {}
        self._errors: dict[str, str] = {}
        """By pod, why its last look-up gave no answer."""

    def explained(self, job: Job) -> Job:
        failures, errors = self._failures, self._errors
        for pod in job.pods if errors else ():
            if pod.uid in errors and awaits_sandbox(pod):
                job = replace(job, lookup_error=errors[pod.uid])
        if not failures or not any(pod.uid in failures for pod in job.pods):
            return job
        pods = (replace(p, stuck=failures.get(p.uid)) if awaits_sandbox(p) else p for p in job.pods)
        return replace(job, pods=tuple(pods))

    async def follow(self, jobs: Callable[[], Iterable[Job]]) -> None:
        """Returns once no pod awaits its sandbox."""
        due: dict[str, float] = {}
        pulling: set[str] = set()
        rested_at = 0.0
        while pods := [pod for job in jobs() for pod in job.pods if awaits_sandbox(pod)]:
            now, tick = self._clock(), monotonic()
            pulling &= {pod.uid for pod in pods}
            late = {
                pod.uid: since
                for pod in pods
                if (since := pod.met_at(("PodScheduled",))) is not None
                and since + _SANDBOX_EXPECTED_S <= now
                and pod.uid not in pulling
            }
            if tick >= rested_at and any(due.get(uid, tick) <= tick for uid in late):
                pulling |= await self._look_up(late)
                due = {uid: tick + _gap_s(now - since) for uid, since in late.items()}
                rested_at = tick + _SANDBOX_EXPECTED_S
            await asyncio.sleep(_CHECK_S)

    async def _look_up(self, late: dict[str, float]) -> set[str]:
        """Returns the pods that failed at first and have since gone on to pull an image."""
        failures = {uid: why for uid, why in self._failures.items() if uid in late}
        pulling, errors = set(), {}
        try:
            found = await self._find(POD_SETUP_FAILURES, late.keys() - failures.keys())
            pulling = set(await self._find(PULLS, {*failures, *found}))
            # Not sooner, since a failure with a pull after it is none.
            failures |= {u: Stuck("ContainerCreating", text, late[u]) for u, text in found.items()}
        except ApiError as error:
            errors = dict.fromkeys(late, str(error))
        failures = {uid: why for uid, why in failures.items() if uid not in pulling}
        if (failures, errors) != (self._failures, self._errors):
            self._failures, self._errors = failures, errors
            self._changed()
        return pulling

    async def _find(self, search: Search, uids: set[str]) -> dict[str, str]:
        return await self._events.find(self._namespace, search, uids) if uids else {}


def _gap_s(waited_s: float) -> float:
    return _YOUNG_GAP_S if waited_s < _YOUNG_S else _OLD_GAP_S
