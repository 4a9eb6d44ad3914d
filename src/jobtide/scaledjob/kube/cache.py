"""Every Job and pod that carries one group's name label, kept up to date by two watches."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable

import msgspec

from jobtide.api.groups import Group
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.informer import Informer
from jobtide.kube.pages import decoded
from jobtide.runtime.clock import Clock
from jobtide.runtime.failures import FailureLog
from jobtide.scaledjob.kube.events import Events
from jobtide.scaledjob.kube.job_group import Family
from jobtide.scaledjob.kube.objects import JobObject
from jobtide.scaledjob.kube.pods import PodObject

# The Job controller may still make a pod for a Job that has just been deleted.
_LINGER_S = 1
# A watch that has not shown a new Job after this long has missed it, or is far behind.
_SHOWN_WITHIN_S = 30


class _Pods(msgspec.Struct):
    items: list[PodObject] | None = None


async def fresh_pods(api: ApiClient, namespace: str, selector: str) -> list[PodObject]:
    path = path_of("v1", "pods", namespace)
    reply = await api.request("GET", path, query={"labelSelector": selector})
    return decoded(reply.body, _Pods).items or []


async def fresh_job(
    api: ApiClient, namespace: str, name: str, *, once: bool = False
) -> JobObject | None:
    try:
        reply = await api.request("GET", path_of("batch/v1", "jobs", namespace, name), once=once)
    except ApiError as error:
        if error.status == 404:
            return None
        raise
    return decoded(reply.body, JobObject)


class JobCache:
    """For one namespace, or for all when `namespace` is empty."""

    def __init__(self, api: ApiClient, group: Group, namespace: str, clock: Clock) -> None:
        self.group, self.clock = group, clock
        self._api = api
        self._families: dict[tuple[str, str], Family] = {}
        self._leavers: set[Family] = set()
        self._leaving = asyncio.Event()
        self._failures = FailureLog("cannot look up the pods of deleted Jobs", "namespace")
        self.on_listed: set[Callable[[], None]] = set()
        self.jobs = _JobStore(self)
        self.events = Events(api)
        query = {"labelSelector": group.name_label}
        jobs, pods = path_of("batch/v1", "jobs", namespace), path_of("v1", "pods", namespace)
        self.informers = (
            Informer(api, jobs, JobObject, self.jobs, query=query, on_settled=self.announce),
            Informer(api, pods, PodObject, _PodStore(self), query=query, on_settled=self.announce),
        )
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

    def family(self, namespace: str, name: str) -> Family:
        if (namespace, name) not in self._families:
            self._families[namespace, name] = Family(namespace, name)
        return self._families[namespace, name]

    def release(self, family: Family) -> None:
        key = family.namespace, family.name
        if not family.members and not family.listeners and self._families.get(key) is family:
            del self._families[key]

    def announce(self) -> None:
        for listener in self.on_listed:
            listener()

    def linger(self, family: Family) -> None:
        self._leavers.add(family)
        self._leaving.set()

    async def run(self) -> None:
        watches = [informer.run() for informer in self.informers]
        chores = self._see_off(), self.jobs.drop_unshown(self._api), self.events.run()
        await asyncio.gather(*chores, *watches)

    def _notify_all(self) -> None:
        for family in self._families.values():
            family.notify()

    async def _see_off(self) -> None:
        while await self._leaving.wait():
            await asyncio.sleep(_LINGER_S / 4)
            self._leaving.clear()
            leavers, self._leavers = self._leavers, set()
            ordered = sorted(leavers, key=lambda family: (family.namespace, family.name))
            await asyncio.gather(*map(self._forget_gone, ordered))

    async def _forget_gone(self, family: Family) -> None:
        """A deleted Job keeps its slot until the pod watch is known to show all of its pods."""
        ripe_at = asyncio.get_running_loop().time() - _LINGER_S
        members = family.members
        leaving = {uid: m.deleted_at for uid, m in members.items() if m.deleted_at is not None}
        ripe = [uid for uid, deleted_at in leaving.items() if deleted_at <= ripe_at]
        try:
            unseen = set()
            if any(members[uid].job.lingering for uid in ripe):
                selector = f"{self.group.name_label}={family.name}"
                for found in await fresh_pods(self._api, family.namespace, selector):
                    if not family.pod(job_uid := found.job_identity[0], found.metadata.uid):
                        unseen.add(job_uid)
                self._failures.worked(family.namespace)
            for uid in ripe:
                if uid not in unseen and uid in members and members[uid].deleted_at is not None:
                    family.forget_job(uid)
        except ApiError as error:
            self._failures.failed(family.namespace, error)
        if any(member.deleted_at is not None for member in members.values()):
            self.linger(family)
        self.release(family)


class _JobStore:
    def __init__(self, cache: JobCache) -> None:
        self._cache = cache
        self._where: dict[str, Family] = {}
        self._unshown: dict[str, float] = {}
        """When the server confirmed each create that the watch has yet to show."""

    def listed(self, items: list[JobObject], asked_at: float) -> None:
        present = {found.metadata.uid for found in items}
        for uid in [uid for uid in self._where if uid not in present]:
            if self._unshown.get(uid, -math.inf) < asked_at:
                self._drop(uid)
        for found in items:
            self.put(found)
        self._cache.announce()

    def changed(self, item: JobObject, *, deleted: bool) -> None:
        self.put(item)
        if deleted:
            self._drop(item.metadata.uid)

    def put(self, found: JobObject, *, stored_at: float | None = None) -> None:
        metadata = found.metadata
        name = metadata.labels.scaled_job(self._cache.group)
        family = self._cache.family(metadata.namespace, name)
        if self._where.get(metadata.uid, family) is not family:
            self._drop(metadata.uid)
        self._where[metadata.uid] = family
        if stored_at is None:
            self._unshown.pop(metadata.uid, None)
        else:
            self._unshown[metadata.uid] = stored_at
        family.put_job(found, self._cache.clock(), asyncio.get_running_loop().time())
        if metadata.deletion_timestamp:
            self._cache.linger(family)

    async def drop_unshown(self, api: ApiClient) -> None:
        """No watch tells of a Job that came and went while its create's reply crossed a list."""
        failures = FailureLog("cannot look up Jobs", "namespace")
        while True:
            await asyncio.sleep(_SHOWN_WITHIN_S)
            overdue_at = asyncio.get_running_loop().time() - _SHOWN_WITHIN_S
            for uid in list(self._unshown):
                if self._unshown.get(uid, math.inf) < overdue_at:
                    family = self._where[uid]
                    try:
                        found = await fresh_job(api, family.namespace, family.members[uid].job.name)
                    except ApiError as error:
                        failures.failed(family.namespace, error)
                        continue
                    failures.worked(family.namespace)
                    if uid in self._where and (not found or found.metadata.uid != uid):
                        self._drop(uid)

    def _drop(self, uid: str) -> None:
        family = self._where.pop(uid)
        self._unshown.pop(uid, None)
        family.drop_job(uid, asyncio.get_running_loop().time())
        self._cache.linger(family)


class _PodStore:
    def __init__(self, cache: JobCache) -> None:
        self._cache = cache
        self._where: dict[str, tuple[Family, str]] = {}
        self._deadlines: dict[str, asyncio.TimerHandle] = {}

    def listed(self, items: list[PodObject], asked_at: float) -> None:
        present = {found.metadata.uid for found in items}
        for uid in [uid for uid in self._where if uid not in present]:
            self._drop(uid)
        for found in items:
            self.changed(found, deleted=False)

    def changed(self, item: PodObject, *, deleted: bool) -> None:
        metadata, now = item.metadata, self._cache.clock()
        uid = metadata.uid
        job_uid = item.job_identity[0] or self._where.get(uid, (None, ""))[1]
        if not job_uid:
            return
        name = metadata.labels.scaled_job(self._cache.group)
        family = self._cache.family(metadata.namespace, name)
        if self._where.get(uid, (family, job_uid)) != (family, job_uid):
            self._drop(uid)
            family = self._cache.family(metadata.namespace, name)
        if timer := self._deadlines.pop(uid, None):
            timer.cancel()
        if (changes_at := family.put_pod(item, job_uid, now)) < math.inf:
            loop = asyncio.get_running_loop()
            self._deadlines[uid] = loop.call_later(changes_at - now + 0.1, self._look_again, item)
        self._where[uid] = family, family.members[job_uid].job.uid
        if deleted:
            self._drop(uid)

    def _look_again(self, item: PodObject) -> None:
        self.changed(item, deleted=False)

    def _drop(self, uid: str) -> None:
        family, job_uid = self._where.pop(uid)
        if timer := self._deadlines.pop(uid, None):
            timer.cancel()
        family.drop_pod(job_uid, uid)
        self._cache.release(family)
