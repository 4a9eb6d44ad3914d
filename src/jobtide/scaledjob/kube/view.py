"""One ScaledJob's Jobs as the planner should see them: whose they are, and why some do not run."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from jobtide.api.interning import NO_ITEMS
from jobtide.api.ref import Ref
from jobtide.kube.client import ApiClient, ApiError
from jobtide.runtime.tasks import Background
from jobtide.scaledjob.kube.cache import JobCache
from jobtide.scaledjob.kube.events import POD_REFUSALS
from jobtide.scaledjob.kube.job_group import CachedJob
from jobtide.scaledjob.kube.sandboxes import Sandboxes, awaits_sandbox
from jobtide.scaledjob.names import JobNames
from jobtide.scaledjob.planner.crashes import loop_of_pods
from jobtide.scaledjob.planner.jobs import Job, Stuck

# The Job controller makes a pod well within this, unless it is refused or far behind.
_POD_EXPECTED_S = 3
_LONGEST_LOOK_UP_GAP_S = 300


class JobView:
    __slots__ = (
        *("_changed", "_errors", "_jobs", "_names", "_parts", "_recovery", "_refusal_look_ups"),
        *("_refused", "_sandbox_look_ups", "_sandboxes", "api", "cache", "job_group", "ref", "uid"),
    )

    def __init__(
        self,
        api: ApiClient,
        ref: Ref,
        uid: str,
        own: JobCache,
        namesake: JobCache | None,
        changed: Callable[[], None],
    ) -> None:
        self.api, self.ref, self.uid, self.cache = api, ref, uid, own
        self._names: JobNames | None = None
        self._changed = changed
        caches = (own, namesake) if namesake else (own,)
        self._parts = [(cache, cache.job_group(ref.namespace, ref.name)) for cache in caches]
        self.job_group = self._parts[0][1]
        self._jobs: tuple[Job, ...] | None = None
        self._refused: Mapping[str, Stuck] = NO_ITEMS
        self._errors: Mapping[str, str] = NO_ITEMS
        """By Job, why the look-up of its missing pod gave no answer."""
        self._sandboxes: Sandboxes | None = None
        """Only while a pod awaits its sandbox."""
        self._recovery: asyncio.TimerHandle | None = None
        self._sandbox_look_ups, self._refusal_look_ups = Background(), Background()
        for _, job_group in self._parts:
            job_group.listeners += (self,)

    @property
    def names(self) -> JobNames:
        """Made when first needed, so that a standby that takes over picks as a new one does."""
        if self._names is None:
            self._names = JobNames(self.ref.name, self.uid)
            self._names.listed(self._used_names())
        return self._names

    def jobs(self) -> tuple[Job, ...] | None:
        if self._jobs is None and all(cache.settled for cache, _ in self._parts):
            jobs = [*map(self._own, self.job_group.jobs.values()), *self._inherited()]
            if refusal := max(cache.refusal for cache, _ in self._parts):
                jobs = [replace(job, lookup_error=refusal) for job in jobs]
            self._jobs = self._with_crash_loops(jobs)
            if any(awaits_sandbox(pod) for job in self._jobs for pod in job.pods):
                self._sandbox_look_ups.start(self._follow_sandboxes)
            if any(_is_podless(job) for job in self._jobs):
                self._refusal_look_ups.start(self._explain_missing_pods)
        return self._jobs

    def set_worker(self, name: str) -> None:
        for _, job_group in self._parts:
            # A namesake that is served here names its own.
            if job_group is self.job_group or len(job_group.listeners) == 1:
                job_group.set_worker(name)

    async def aclose(self) -> None:
        if self._recovery:
            self._recovery.cancel()
        for cache, job_group in self._parts:
            job_group.listeners = tuple(each for each in job_group.listeners if each is not self)
            cache.release(job_group)
        await self._sandbox_look_ups.aclose()
        await self._refusal_look_ups.aclose()

    def on_change(self, seen: str = "") -> None:
        if seen and self._names:
            self._names.seen(seen)
        self._jobs = None
        self._changed()

    def on_listed(self) -> None:
        if self._names:
            self._names.listed(self._used_names())
        self.on_change()

    def _used_names(self) -> list[str]:
        jobs = self.job_group.jobs.values()
        # Any other pod with no Job may be ahead of the Job watch, and its name must collide.
        return [c.job.name for c in jobs if c.known or any(p.terminating for p in c.job.pods)]

    def _own(self, cached: CachedJob) -> Job:
        job = self._sandboxes.explained(cached.job) if self._sandboxes else cached.job
        if job.uid in self._refused and _is_podless(job):
            job = replace(job, stuck=self._refused[job.uid])
        elif job.uid in self._errors and _is_podless(job):
            job = replace(job, lookup_error=self._errors[job.uid])
        if self.uid in (cached.controller, cached.adopted_by):
            return job
        if cached.controller:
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
            self._recovery = call_later(next_end_at - now, self.on_change)
        return tuple(jobs)

    def _cached(self) -> Iterator[Job]:
        return (cached.job for cached in self.job_group.jobs.values())

    def _inherited(self) -> Iterator[Job]:
        for _, job_group in self._parts[1:]:
            for uid, cached in job_group.jobs.items():
                if uid not in self.job_group.jobs:
                    job = cached.job
                    # Once the namesake is gone, its finished Jobs are ours to prune.
                    history = job.outcome and not cached.controller
                    needs_owner = job.unfinished and self.uid not in (
                        cached.controller,
                        *cached.co_owners,
                    )
                    yield replace(job, inherited=not history, needs_owner=needs_owner)

    async def _follow_sandboxes(self) -> None:
        cache = self.cache
        self._sandboxes = Sandboxes(cache.events, self.ref.namespace, cache.clock, self.on_change)
        await self._sandboxes.follow(self._cached)
        self._sandboxes = None

    async def _explain_missing_pods(self) -> None:
        """One Job's refusal speaks for its revision."""
        # With no jitter, so that a namespace's ScaledJobs ask together and share one search.
        gap_s: float = _POD_EXPECTED_S
        while waiting := self._podless():
            await asyncio.sleep(gap_s)
            still = [job for uid, job in self._podless().items() if uid in waiting]
            gap_s = min(gap_s * 2, _LONGEST_LOOK_UP_GAP_S) if still else _POD_EXPECTED_S
            refused: dict[str, Stuck] = {}
            errors: dict[str, str] = {}
            for revision in {job.revision for job in still}:
                alike = [job for job in still if job.revision == revision]
                try:
                    message = await self._refusal(min(alike, key=lambda job: job.created_at))
                except ApiError as error:
                    message, errors = "", errors | {job.uid: str(error) for job in alike}
                if message:
                    refused |= {j.uid: Stuck("PodRefused", message, j.created_at) for j in alike}
            if (refused, errors) != (self._refused, self._errors):
                self._refused, self._errors = refused, errors
                self.on_change()
        self._refused = self._errors = NO_ITEMS

    def _podless(self) -> dict[str, Job]:
        return {job.uid: job for job in self._cached() if _is_podless(job)}

    async def _refusal(self, job: Job) -> str:
        if known := self._refused.get(job.uid):
            return known.message
        found = await self.cache.events.find(self.ref.namespace, POD_REFUSALS, [job.uid])
        return found.get(job.uid, "")


def _is_podless(job: Job) -> bool:
    return not job.pods and job.unfinished and not job.suspended and not job.started
