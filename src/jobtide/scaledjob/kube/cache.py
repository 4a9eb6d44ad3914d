"""Every Job and pod that carries one group's name label, kept up to date by two watches."""

from __future__ import annotations

import asyncio
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

from jobtide.api.groups import Group
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.informer import Informer
from jobtide.kube.reading import get, list_all
from jobtide.runtime.clock import Clock, monotonic
from jobtide.runtime.failures import FailureLog
from jobtide.runtime.tasks import run_all
from jobtide.scaledjob.kube.events import Events
from jobtide.scaledjob.kube.job_group import JobGroup
from jobtide.scaledjob.kube.objects import JobObject, Metadata
from jobtide.scaledjob.kube.pods import PodObject

# The Job controller may still make a pod for a Job that has just been deleted.
_LINGER_S = 1
# A watch that has not shown a new Job after this long has missed it, or is far behind.
_SHOWN_WITHIN_S = 30


async def fresh_pods(api: ApiClient, namespace: str, selector: str) -> list[PodObject]:
    path = path_of("v1", "pods", namespace)
    return await list_all(api, path, PodObject, {"labelSelector": selector})


async def fresh_job(
    api: ApiClient, namespace: str, name: str, *, once: bool = False
) -> JobObject | None:
    return await get(api, path_of("batch/v1", "jobs", namespace, name), JobObject, once=once)


class JobCache:
    """For one namespace, or for all when `namespace` is empty."""

    def __init__(self, api: ApiClient, group: Group, namespace: str, clock: Clock) -> None:
        self.api_group, self.namespace, self.clock = group, namespace, clock
        self._api = api
        self._job_groups: dict[tuple[str, str], JobGroup] = {}
        self._leavers: set[JobGroup] = set()
        self._leaving = asyncio.Event()
        self._failures = FailureLog("cannot look up the pods of deleted Jobs", "namespace")
        self.on_listed: set[Callable[[], None]] = set()
        self._on_pooled: Callable[[JobCache, JobGroup], None] | None = None
        self.jobs = _JobStore(self)
        self.events = Events(api)
        query = {"labelSelector": group.name_label}
        jobs, pods = path_of("batch/v1", "jobs", namespace), path_of("v1", "pods", namespace)
        stores: list[tuple[str, Any, _JobStore | _PodStore]]
        stores = [(jobs, JobObject, self.jobs), (pods, PodObject, _PodStore(self))]
        self.informers = [
            Informer(
                api,
                path,
                shape,
                store,
                query=query,
                on_page=store.put_all,
                on_settled=self.notify_listed,
            )
            for path, shape, store in stores
        ]
        for informer in self.informers:
            informer.on_refusal = self._notify_all

    @property
    def settled(self) -> bool:
        return self.informers[0].settled and self.informers[1].settled

    @property
    def refusal(self) -> str:
        """Why the cache is not kept up to date, though the server answers."""
        refusal = self.informers[0].refusal or self.informers[1].refusal
        return refusal and f"cannot watch Jobs and their pods, which may have changed: {refusal}"

    def job_group(self, namespace: str, name: str) -> JobGroup:
        if (namespace, name) not in self._job_groups:
            namespace = sys.intern(namespace)
            self._job_groups[namespace, name] = JobGroup(namespace, name)
        return self._job_groups[namespace, name]

    def job_group_of(self, metadata: Metadata) -> JobGroup:
        """For a Job or a pod that is about to be put into it."""
        job_group = self.job_group(metadata.namespace, metadata.labels.scaled_job(self.api_group))
        if metadata.labels.pool:
            job_group.on_pooled = self._pooled_changed
        return job_group

    def follow_pooled(self, changed: Callable[[JobCache, JobGroup], None] | None) -> None:
        """Tell `changed` of each group whose Jobs may be in a pool, now and as they change."""
        self._on_pooled = changed
        for job_group in self._job_groups.values():
            if job_group.on_pooled:
                self._pooled_changed(job_group)

    def release(self, job_group: JobGroup) -> None:
        key = job_group.namespace, job_group.name
        if (
            not job_group.jobs
            and not job_group.listeners
            and self._job_groups.get(key) is job_group
        ):
            del self._job_groups[key]

    def notify_listed(self) -> None:
        for job_group in self._job_groups.values():
            for listener in job_group.listeners:
                listener.on_listed()
        for callback in self.on_listed:
            callback()

    def linger(self, job_group: JobGroup) -> None:
        self._leavers.add(job_group)
        self._leaving.set()

    async def run(self) -> None:
        watches = [informer.run() for informer in self.informers]
        others = self._forget_deleted(), self.jobs.drop_unshown(self._api), self.events.run()
        await run_all(*others, *watches)

    def _pooled_changed(self, job_group: JobGroup) -> None:
        if self._on_pooled:
            self._on_pooled(self, job_group)

    def _notify_all(self) -> None:
        for job_group in self._job_groups.values():
            job_group.notify()

    async def _forget_deleted(self) -> None:
        while await self._leaving.wait():
            await asyncio.sleep(_LINGER_S / 4)
            self._leaving.clear()
            leavers, self._leavers = self._leavers, set()
            ordered = sorted(leavers, key=lambda job_group: (job_group.namespace, job_group.name))
            await run_all(*map(self._forget_gone, ordered))

    async def _forget_gone(self, job_group: JobGroup) -> None:
        """A deleted Job keeps its slot until the pod watch is known to show all of its pods."""
        ripe_at = monotonic() - _LINGER_S
        jobs = job_group.jobs
        leaving = {uid: m.deleted_at for uid, m in jobs.items() if m.deleted_at is not None}
        ripe = [uid for uid, deleted_at in leaving.items() if deleted_at <= ripe_at]
        try:
            unseen = set()
            if any(jobs[uid].job.lingering for uid in ripe):
                selector = f"{self.api_group.name_label}={job_group.name}"
                for found in await fresh_pods(self._api, job_group.namespace, selector):
                    if not job_group.pod(job_uid := found.job_identity[0], found.metadata.uid):
                        unseen.add(job_uid)
                self._failures.worked(job_group.namespace)
            for uid in ripe:
                if uid not in unseen and uid in jobs and jobs[uid].deleted_at is not None:
                    job_group.forget_job(uid)
        except ApiError as error:
            self._failures.failed(job_group.namespace, error)
        if any(cached.deleted_at is not None for cached in jobs.values()):
            self.linger(job_group)
        self.release(job_group)


class _JobStore:
    def __init__(self, cache: JobCache) -> None:
        self._cache = cache
        self._where: dict[str, JobGroup] = {}
        self._unshown: dict[str, float] = {}
        """When the server confirmed each create that the watch has yet to show."""

    def put_all(self, items: list[JobObject]) -> Iterator[str | JobObject]:
        """Gives the uid of each, or the Job itself if it is to be put after the last page.

        News that frees a slot waits, since a later page may have the Job that took the slot.
        """
        for found in items:
            uid = found.metadata.uid
            cached = self._where[uid].jobs[uid].job if uid in self._where else None
            if cached and cached.unfinished and found.is_over:
                yield found
            else:
                self.put(found)
                yield cached.uid if cached else uid

    def listed(self, items: list[str | JobObject], asked_at: float) -> None:
        present = {each if isinstance(each, str) else each.metadata.uid for each in items}
        for uid in [uid for uid in self._where if uid not in present]:
            if self._unshown.get(uid, -math.inf) < asked_at:
                self._drop(uid)
        for each in items:
            if not isinstance(each, str):
                self.put(each)
        self._cache.notify_listed()

    def changed(self, item: JobObject, *, deleted: bool) -> None:
        self.put(item)
        if deleted:
            self._drop(item.metadata.uid)

    def has(self, uid: str) -> bool:
        return uid in self._where

    def put(self, found: JobObject, *, stored_at: float | None = None) -> None:
        metadata = found.metadata
        job_group = self._cache.job_group_of(metadata)
        if self._where.get(metadata.uid, job_group) is not job_group:
            self._drop(metadata.uid)
        self._where[metadata.uid] = job_group
        if stored_at is None:
            self._unshown.pop(metadata.uid, None)
        else:
            self._unshown[metadata.uid] = stored_at
        job_group.put_job(found, self._cache.clock(), monotonic())
        if metadata.deletion_timestamp:
            self._cache.linger(job_group)

    async def drop_unshown(self, api: ApiClient) -> None:
        """No watch tells of a Job that came and went while its create's reply crossed a list."""
        failures = FailureLog("cannot look up Jobs", "namespace")
        while True:
            await asyncio.sleep(_SHOWN_WITHIN_S)
            overdue_at = monotonic() - _SHOWN_WITHIN_S
            for uid in list(self._unshown):
                if self._unshown.get(uid, math.inf) < overdue_at:
                    job_group = self._where[uid]
                    with failures.catching(job_group.namespace):
                        name = job_group.jobs[uid].job.name
                        found = await fresh_job(api, job_group.namespace, name)
                        if uid in self._where and (not found or found.metadata.uid != uid):
                            self._drop(uid)

    def _drop(self, uid: str) -> None:
        job_group = self._where.pop(uid)
        self._unshown.pop(uid, None)
        job_group.drop_job(uid, monotonic())
        self._cache.linger(job_group)


class _PodStore:
    def __init__(self, cache: JobCache) -> None:
        self._cache = cache
        self._where: dict[str, JobGroup] = {}
        self._job_uids: dict[str, str] = {}
        """Apart from `_where`, since a tuple for each pod would be larger."""
        self._deadlines: dict[str, asyncio.TimerHandle] = {}

    def put_all(self, items: list[PodObject]) -> Iterator[str | PodObject]:
        """As for Jobs, the end of a pod waits for the rest of the list."""
        for found in items:
            uid = found.metadata.uid
            cached = self._where[uid].pod(self._job_uids[uid], uid) if uid in self._where else None
            if cached and cached.live and found.is_over:
                yield found
            else:
                self.changed(found, deleted=False)
                yield cached.uid if cached else uid

    def listed(self, items: list[str | PodObject], asked_at: float) -> None:
        present = {each if isinstance(each, str) else each.metadata.uid for each in items}
        for uid in [uid for uid in self._where if uid not in present]:
            self._drop(uid)
        for each in items:
            if not isinstance(each, str):
                self.changed(each, deleted=False)

    def changed(self, item: PodObject, *, deleted: bool) -> None:
        metadata, now = item.metadata, self._cache.clock()
        uid = metadata.uid
        job_uid = item.job_identity[0] or self._job_uids.get(uid, "")
        if not job_uid:
            return
        job_group = self._cache.job_group_of(metadata)
        if uid in self._where and (self._where[uid], self._job_uids[uid]) != (job_group, job_uid):
            self._drop(uid)
            job_group = self._cache.job_group_of(metadata)
        if timer := self._deadlines.pop(uid, None):
            timer.cancel()
        if (changes_at := job_group.put_pod(item, job_uid, now)) < math.inf:
            loop = asyncio.get_running_loop()
            self._deadlines[uid] = loop.call_later(changes_at - now + 0.1, self._look_again, item)
        self._where[uid], self._job_uids[uid] = job_group, job_group.jobs[job_uid].job.uid
        if deleted:
            self._drop(uid)

    def _look_again(self, item: PodObject) -> None:
        self.changed(item, deleted=False)

    def _drop(self, uid: str) -> None:
        job_group, job_uid = self._where.pop(uid), self._job_uids.pop(uid)
        if timer := self._deadlines.pop(uid, None):
            timer.cancel()
        job_group.drop_pod(job_uid, uid)
        self._cache.release(job_group)
