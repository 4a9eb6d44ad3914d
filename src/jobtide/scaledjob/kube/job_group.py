"""The Jobs and pods that carry one ScaledJob's name label."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Protocol

import msgspec
from msgspec.structs import replace

from jobtide.scaledjob.kube.failures import failed_run
from jobtide.scaledjob.kube.objects import JobObject
from jobtide.scaledjob.kube.pods import Candidates, PodObject, choose
from jobtide.scaledjob.kube.remote import remote_pods
from jobtide.scaledjob.planner.failed_run import later
from jobtide.scaledjob.planner.jobs import Job, Pod


class CachedJob(msgspec.Struct, kw_only=True, gc=False):
    """One Job, or what is left of it."""

    job: Job
    """With its pods."""
    known: bool = False
    """False if only its pods have been seen."""
    controller: str = ""
    co_owners: tuple[str, ...] = ()
    adopted_by: str = ""
    first_container: str = ""
    remote: bool = False
    """Its pods are stand-ins for those that run elsewhere."""
    deleted_at: float | None = None
    """When it was seen to be deleted. It lingers a moment, for its outcome and for unseen pods."""
    gone: bool = False
    """False while finalizers keep a deleted Job on the server."""


class Listener(Protocol):
    def on_change(self, seen: str = "") -> None:
        """`seen` is the name of the Job, if the Job itself was seen."""

    def on_listed(self) -> None: ...


class JobGroup:
    __slots__ = (
        *("_candidates", "_awaited", "jobs", "listeners", "name", "namespace", "on_pooled"),
        "worker",
    )

    def __init__(self, namespace: str, name: str) -> None:
        self.namespace, self.name = namespace, name
        self.on_pooled: Callable[[JobGroup], None] | None = None
        """Called after each change, once one of the Jobs has had a pool's label."""
        self.jobs: dict[str, CachedJob] = {}
        self.listeners: tuple[Listener, ...] = ()
        self._awaited: dict[str, bool] | None = None
        """For each create in flight, whether the watch has shown that name meanwhile."""
        self.worker = ""
        """The ScaledJob's `envSourceContainerName`."""
        self._candidates: dict[str, Candidates] | None = None
        """By uid, for the pods that have more than one container."""

    def set_worker(self, name: str) -> None:
        if name != self.worker:
            self.worker = name
            for cached in self.jobs.values():
                self._choose_workers(cached)
            self.notify()

    def await_job(self, name: str) -> None:
        self._awaited = self._awaited or {}
        self._awaited[name] = False

    def stop_awaiting(self, name: str) -> bool:
        """Whether the watch has shown that name meanwhile."""
        awaited = self._awaited or {}
        shown = awaited.pop(name, True)
        self._awaited = awaited or None
        return shown

    def put_job(self, found: JobObject, now: float, loop_time: float = 0) -> None:
        job, metadata = found.job(), found.metadata
        old = self.jobs.get(job.uid)
        if old:
            was = old.job
            # The keys that lead here hold the first copy of the uid.
            job = replace(
                job, uid=was.uid, pods=was.pods, disrupted=was.disrupted, failed_run=was.failed_run
            )
        remote = found.is_remote and (not old or old.remote or not old.job.pods)
        if remote:
            pods = remote_pods(found, job, job.pods, now if old else job.resumed_at)
            job = replace(job, pods=pods, suspended=not pods)
        deleted_at = None
        if job.deleted and old and old.known and old.job.deleted:
            job, deleted_at = replace(job, lingering=old.job.lingering), old.deleted_at
        elif job.deleted:
            job, deleted_at = replace(job, lingering=job.outcome is None), loop_time
        controller = metadata.controller
        cached = CachedJob(
            job=job,
            known=True,
            controller=sys.intern(controller.uid) if controller else "",
            co_owners=tuple([o.uid for o in metadata.owner_references if o is not controller]),
            adopted_by=metadata.annotations.adopted_by,
            first_container=found.first_container,
            remote=remote,
            deleted_at=deleted_at,
        )
        if old and old.first_container != cached.first_container:
            self._choose_workers(cached)
        if self._awaited and job.name in self._awaited:
            self._awaited[job.name] = True
        if cached != old:
            self.jobs[job.uid] = cached
            self.notify(job.name)

    def drop_job(self, uid: str, now: float) -> None:
        cached = self.jobs[uid]
        if not cached.job.deleted:
            cached.job = replace(cached.job, deleted=True, lingering=cached.job.outcome is None)
        if cached.remote:
            cached.job = replace(cached.job, pods=())
        cached.gone = True
        if cached.deleted_at is None:
            cached.deleted_at = now
        self.notify()

    def forget_job(self, uid: str) -> None:
        """Only its pods, if any, now hold its slot."""
        cached = self.jobs[uid]
        cached.job = replace(cached.job, lingering=False)
        cached.known, cached.deleted_at = not cached.gone, None
        self._tidy(cached)

    def pod(self, job_uid: str, uid: str) -> Pod | None:
        cached = self.jobs.get(job_uid)
        return next((pod for pod in cached.job.pods if pod.uid == uid), None) if cached else None

    def put_pod(self, found: PodObject, job_uid: str, now: float) -> float:
        """Returns when to put it again, because time alone may have changed it."""
        uid = found.metadata.uid
        if job_uid not in self.jobs:
            name, pool = found.job_identity[1], found.metadata.labels.pool
            remains = Job(name=name, uid=job_uid, created_at=now, deleted=True, pool=pool)
            self.jobs[job_uid] = CachedJob(job=remains)
        cached = self.jobs[job_uid]
        old = cached.job
        pods = {} if cached.remote else {known.uid: known for known in old.pods}
        before = self._candidates.get(uid) if self._candidates else None
        if before is None and uid in pods:
            before = {found.first_container: pods[uid]}
        candidates, changes_at = found.judge(now, before)
        if len(candidates) > 1:
            self._candidates = self._candidates or {}
            self._candidates[uid] = candidates
        pod = choose(candidates, self.worker, cached.first_container)
        disrupted = found.disrupted or pod.lost
        # The last pod to fail is what failed the Job.
        if not disrupted and pod.phase != "Failed":
            disrupted = old.disrupted
        new = replace(
            old,
            pods=tuple((pods | {pod.uid: pod}).values()),
            disrupted=disrupted,
            failed_run=later(old.failed_run, failed_run(found)),
        )
        if cached.remote:
            new, cached.remote = replace(new, suspended=True), False
        if new != old:
            cached.job = new
            self.notify()
        return changes_at

    def drop_pod(self, job_uid: str, uid: str) -> None:
        cached = self.jobs[job_uid]
        cached.job = replace(cached.job, pods=tuple(p for p in cached.job.pods if p.uid != uid))
        if self._candidates:
            self._candidates.pop(uid, None)
        self._tidy(cached)

    def notify(self, seen: str = "") -> None:
        for listener in self.listeners:
            listener.on_change(seen)
        if self.on_pooled:
            self.on_pooled(self)

    def _choose_workers(self, cached: CachedJob) -> None:
        names, candidates = (self.worker, cached.first_container), self._candidates or {}
        pods = (
            choose(candidates[p.uid], *names) if p.uid in candidates else p for p in cached.job.pods
        )
        cached.job = replace(cached.job, pods=tuple(pods))

    def _tidy(self, cached: CachedJob) -> None:
        if not cached.known and not cached.job.pods:
            del self.jobs[cached.job.uid]
        self.notify()
