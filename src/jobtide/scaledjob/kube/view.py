"""One ScaledJob's Jobs as the planner should see them: whose they are, and why some do not run."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Coroutine, Iterator

from msgspec.structs import replace

from jobtide.api.groups import GROUPS
from jobtide.api.ref import Ref
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.scaledjob.kube.adoption import Heir
from jobtide.scaledjob.kube.cache import JobCache
from jobtide.scaledjob.kube.events import POD_REFUSALS
from jobtide.scaledjob.kube.job_group import Member
from jobtide.scaledjob.kube.sandboxes import Sandboxes, awaits_sandbox
from jobtide.scaledjob.names import JobNames
from jobtide.scaledjob.planner.crashes import loop_of_pods
from jobtide.scaledjob.planner.snapshot import Job, Stuck

# The Job controller makes a pod well within this, unless it is refused or far behind.
_POD_EXPECTED_S = 3
_LONGEST_LOOK_UP_GAP_S = 300


class View:
    def __init__(
        self,
        api: ApiClient,
        ref: Ref,
        uid: str,
        own: JobCache,
        namesake: JobCache | None,
        changed: Callable[[], None],
        *,
        silent: bool = False,
    ) -> None:
        """A `silent` view writes nothing."""
        self.api, self.ref, self.uid, self.cache = api, ref, uid, own
        self.path = path_of(GROUPS[ref.group].api_version, "scaledjobs", ref.namespace, ref.name)
        self.names = JobNames(ref.name, uid)
        self._changed = changed
        caches = (own, namesake) if namesake else (own,)
        self._parts = [(cache, cache.family(ref.namespace, ref.name)) for cache in caches]
        self.family = self._parts[0][1]
        self._heir = Heir(api, ref, uid, self._unclaimed) if namesake and not silent else None
        self._jobs: tuple[Job, ...] | None = None
        self._refused: dict[str, Stuck] = {}
        self._doubts: dict[str, str] = {}
        """By Job, why the look-up of its missing pod gave no answer."""
        self._sandboxes = Sandboxes(own.events, ref.namespace, own.clock, self._on_change)
        self._recovery: asyncio.TimerHandle | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}
        for cache, family in self._parts:
            family.listeners.append(self._on_change)
            cache.on_listed.add(self._on_listed)
        self._on_listed()

    def jobs(self) -> tuple[Job, ...] | None:
        if self._jobs is None and all(cache.settled for cache, _ in self._parts):
            jobs = [*map(self._own, self.family.members.values()), *self._inherited()]
            if refusal := max(cache.refusal for cache, _ in self._parts):
                jobs = [replace(job, doubt=refusal) for job in jobs]
            self._jobs = self._with_crash_loops(jobs)
            if any(awaits_sandbox(pod) for job in self._jobs for pod in job.pods):
                self._start("sandboxes", lambda: self._sandboxes.follow(self._cached))
            if any(_is_podless(job) for job in self._jobs):
                self._start("refusals", self._explain_missing_pods)
            if self._heir and self._unclaimed():
                self._start("claims", self._heir.keep_claiming)
        return self._jobs

    def set_worker(self, name: str) -> None:
        for _, family in self._parts:
            # A namesake that is served here names its own.
            if family is self.family or len(family.listeners) == 1:
                family.set_worker(name)

    async def claim_inherited(self) -> None:
        """Returns once pruning the namesake would spare its Jobs. Raises ApiError."""
        if self._heir:
            await self._heir.claim()

    def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        if self._recovery:
            self._recovery.cancel()
        for cache, family in self._parts:
            family.listeners.remove(self._on_change)
            cache.on_listed.discard(self._on_listed)
            cache.release(family)

    def _on_change(self, seen: str = "") -> None:
        if seen:
            self.names.seen(seen)
        self._jobs = None
        self._changed()

    def _on_listed(self) -> None:
        members = self.family.members.values()
        # Any other pod with no Job may be ahead of the Job watch, and its name must collide.
        used = (m for m in members if m.known or any(pod.terminating for pod in m.job.pods))
        self.names.listed(member.job.name for member in used)
        self._on_change()

    def _own(self, member: Member) -> Job:
        job = self._sandboxes.explained(member.job)
        if job.uid in self._refused and _is_podless(job):
            job = replace(job, stuck=self._refused[job.uid])
        elif job.uid in self._doubts and _is_podless(job):
            job = replace(job, doubt=self._doubts[job.uid])
        if self.uid in (member.controller, member.adopted_by):
            return job
        if member.controller:
            return replace(job, inherited=True)
        # An orphan's marks speak of its old owner's generations, so it is adopted afresh.
        return replace(job, revision="")

    def _with_crash_loops(self, jobs: list[Job]) -> tuple[Job, ...]:
        now, next_end_at = self.cache.clock(), math.inf
        for index, job in enumerate(jobs):
            if job.failed and (loop := loop_of_pods(job, now)):
                jobs[index], next_end_at = replace(job, stuck=loop[0]), min(next_end_at, loop[1])
        if self._recovery:
            self._recovery.cancel()
        if next_end_at < math.inf:
            call_later = asyncio.get_running_loop().call_later
            self._recovery = call_later(next_end_at - now, self._on_change)
        return tuple(jobs)

    def _cached(self) -> Iterator[Job]:
        return (member.job for member in self.family.members.values())

    def _namesakes(self) -> Iterator[Member]:
        for _, family in self._parts[1:]:
            yield from (m for uid, m in family.members.items() if uid not in self.family.members)

    def _inherited(self) -> Iterator[Job]:
        for member in self._namesakes():
            # Once the namesake is gone, its finished Jobs are ours to prune.
            history = member.job.outcome and not member.controller
            yield replace(member.job, inherited=not history)

    def _unclaimed(self) -> list[Job]:
        members = self._namesakes()
        return [m.job for m in members if m.job.unfinished and self.uid not in m.owners]

    def _start(self, name: str, work: Callable[[], Coroutine[None, None, None]]) -> None:
        async def run() -> None:
            try:
                await work()
            finally:
                # A done callback would come a turn later, and a start in between would be lost.
                del self._tasks[name]

        if name not in self._tasks:
            self._tasks[name] = asyncio.create_task(run())

    async def _explain_missing_pods(self) -> None:
        """One Job's refusal speaks for its revision."""
        gap_s: float = _POD_EXPECTED_S
        while waiting := self._podless():
            await asyncio.sleep(gap_s)
            still = [job for uid, job in self._podless().items() if uid in waiting]
            gap_s = min(gap_s * 2, _LONGEST_LOOK_UP_GAP_S) if still else _POD_EXPECTED_S
            refused: dict[str, Stuck] = {}
            doubts: dict[str, str] = {}
            for revision in {job.revision for job in still}:
                alike = [job for job in still if job.revision == revision]
                try:
                    message = await self._refusal(min(alike, key=lambda job: job.created_at))
                except ApiError as error:
                    message, doubts = "", doubts | {job.uid: str(error) for job in alike}
                if message:
                    refused |= {j.uid: Stuck("PodRefused", message, j.created_at) for j in alike}
            if (refused, doubts) != (self._refused, self._doubts):
                self._refused, self._doubts = refused, doubts
                self._on_change()
        self._refused, self._doubts = {}, {}

    def _podless(self) -> dict[str, Job]:
        return {job.uid: job for job in self._cached() if _is_podless(job)}

    async def _refusal(self, job: Job) -> str:
        if known := self._refused.get(job.uid):
            return known.message
        found = await self.cache.events.find(self.ref.namespace, POD_REFUSALS, [job.uid])
        return found.get(job.uid, "")


def _is_podless(job: Job) -> bool:
    return not job.pods and job.unfinished and not job.suspended and not job.started
