"""Wait until a pause has taken effect, and the work that was running has ended."""

from __future__ import annotations

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Literal

from jobtide.api.scaledobject.parse import parse_scaled_object
from jobtide.controller.conditions import some
from jobtide.kube.client import LATEST_WRITE_S, ApiClient, ApiError, path_of
from jobtide.kube.reading import get, list_all
from jobtide.kube.resources import path_to
from jobtide.manifests.problems import SpecError
from jobtide.manifests.values import Manifest, value_at
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.slots import slot_state
from jobtide.scaledobject.kube.discovery import scalable_resource
from jobtide.scaledobject.kube.objects import PodObject, WorkloadObject
from jobtide.scaledobject.status import shows_whole_pause
from jobtide.tools.control.changes import has_handed_over, pause_of
from jobtide.tools.control.selection import Declined, Found
from jobtide.tools.explain.jobs import jobs_of

_GAP_S = 1
# Of the time, the API server spends at most one part in this many on a large selection.
_REST_FACTOR = 5
# An operator that has seen a resume says so well within this.
_SETTLE_S = 10
_FOR_THE_OPERATOR = "the operator to confirm the pause"
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


@dataclass(eq=False)
class Wait:
    """`message` says what it waits for, what is true now that it is done, or why it failed."""

    found: Found
    doubted: bool = False
    """Its status showed a pause before this one was made, so that alone confirms nothing."""
    state: Literal["waiting", "done", "failed"] = "waiting"
    message: str = _FOR_THE_OPERATOR
    shown_at: float = math.inf
    """Since when its status has shown the pause."""

    def see(self, manifest: Manifest | None, now: float) -> bool:
        """Whether the operator has confirmed the pause. Raises Declined."""
        if manifest is None:
            raise Declined("it was deleted meanwhile")
        self.found.manifest = manifest
        if not pause_of(self.found).whole:
            raise Declined("it was resumed meanwhile, by a person or a GitOps tool")
        if shows_whole_pause(self.found.status):
            self.shown_at = min(self.shown_at, now)
        else:
            self.doubted, self.shown_at = False, math.inf
        if now < self.shown_at + (_SETTLE_S if self.doubted else 0):
            self.message = _FOR_THE_OPERATOR
            return False
        return True

    def see_jobs(self, jobs: Sequence[Job], now: float) -> None:
        left = sorted((job for job in jobs if job.holds_slot), key=lambda job: job.name)
        if left:
            states = (f"{j.name} ({'suspended' if j.suspended else slot_state(j)})" for j in left)
            self.message = f"{_count(left, 'Job')} to end: {some(states)}"
            if value_at(self.found.manifest, "spec.minReplicaCount"):
                self.message += "; a spare Job ends only after work comes, or when you delete it"
        elif self.found.status.get("starting") and now < self.shown_at + LATEST_WRITE_S:
            self.message = "a Job that the operator has asked for, which may yet appear"
        else:
            self.state, self.message = "done", "has no running Jobs"

    def fail(self, error: Exception) -> None:
        if isinstance(error, ApiError) and (error.status in (0, 429) or error.status >= 500):
            self.message = f"the API server: {error}"
        else:
            self.state, self.message = "failed", f"it is paused, but cannot be waited for: {error}"
            if isinstance(error, Declined):
                self.message = str(error)


async def progress(api: ApiClient, waits: Sequence[Wait]) -> AsyncIterator[Wait]:
    """Each one whenever there is news of it, until none is waiting."""
    told: dict[Wait, str] = {}
    while pending := [wait for wait in waits if wait.state == "waiting"]:
        began = time.monotonic()
        # The status comes before the Jobs, so that none that was created before it is missed.
        confirmed = await asyncio.gather(*(_look(api, wait) for wait in pending))
        scaled_jobs = defaultdict(list)
        for wait, is_confirmed in zip(pending, confirmed, strict=True):
            if is_confirmed and wait.found.ref.kind == "ScaledJob":
                scaled_jobs[wait.found.ref.namespace].append(wait)
        await asyncio.gather(*(_look_at_jobs(api, *each) for each in scaled_jobs.items()))
        took_s = time.monotonic() - began
        for wait in pending:
            if told.get(wait) != wait.message:
                told[wait] = wait.message
                yield wait
        if any(wait.state == "waiting" for wait in pending):
            await asyncio.sleep(max(_GAP_S, min(took_s * _REST_FACTOR, 10 * _GAP_S)))


async def _look(api: ApiClient, wait: Wait) -> bool:
    try:
        confirmed = wait.see(await get(api, path_to(wait.found.ref), Manifest), time.monotonic())
        if confirmed and wait.found.ref.kind == "ScaledObject":
            await _look_at_target(api, wait)
    except (ApiError, Declined, SpecError) as error:
        wait.fail(error)
        return False
    return confirmed


async def _look_at_jobs(api: ApiClient, namespace: str, waits: list[Wait]) -> None:
    manifests = {wait.found.ref: wait.found.manifest for wait in waits}
    try:
        jobs = await jobs_of(api, namespace, manifests, time.time(), with_pods=True)
    except ApiError as error:
        for wait in waits:
            wait.fail(error)
        return
    for wait in waits:
        wait.see_jobs(jobs[wait.found.ref], time.monotonic())


async def _look_at_target(api: ApiClient, wait: Wait) -> None:
    if has_handed_over(wait.found):
        wait.state, wait.message = "done", "has left its target to its jobtide.sh namesake"
        return
    scaled_object = parse_scaled_object(wait.found.manifest)
    namespace, target, held = wait.found.ref.namespace, scaled_object.target, scaled_object.pause
    if not isinstance(plural := await scalable_resource(api, target), str):
        raise SpecError([plural])
    path = path_of(target.api_version, plural, namespace, target.name)
    if not (scale := await get(api, f"{path}/scale", WorkloadObject)):
        wait.state, wait.message = "done", f"has no {target}"
        return
    count, wanted = scale.spec.replicas, held.replicas or 0
    if count and held.replicas is None:
        raise Declined(
            f"it is paused, but {target} goes on working at a count of {count}; add --replicas 0"
            f" to stop it, or --replicas {count} to leave it running"
        )
    pods = []
    if selector := scale.status.selector:
        query = {"labelSelector": selector, "fieldSelector": _UNFINISHED}
        pods = await list_all(api, path_of("v1", "pods", namespace), PodObject, query)
    ending = sorted(pod.metadata.name for pod in pods if pod.metadata.deletion_timestamp)
    if count != wanted:
        wait.message = f"the operator to scale {target} from {count} to {wanted}"
    elif ending:
        wait.message = f"{_count(ending, 'pod')} to end: {some(ending)}"
    elif max(len(pods), scale.status.replicas) > wanted:
        wait.message = f"Kubernetes to remove the spare pods of {target}"
    else:
        rest = f"is at a count of {wanted}" if wanted else "has no running pods"
        wait.state, wait.message = "done", rest


def _count(items: Sequence[object], noun: str) -> str:
    return f"{len(items)} {noun}{'' if len(items) == 1 else 's'}"
