"""Jobs on Kubernetes."""

from __future__ import annotations

import asyncio
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from jobtide.api.groups import GROUPS, JOBTIDE, KEDA
from jobtide.api.ref import ref_of
from jobtide.kube.client import STRATEGIC, ApiClient, ApiError, path_of
from jobtide.kube.informer import Informer
from jobtide.kube.owners import exists, reference_to
from jobtide.kube.pages import decoded
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import Clock
from jobtide.runtime.errors import Refused
from jobtide.scaledjob.backend import Event, Verdict, worker_named_by
from jobtide.scaledjob.kube import dry_run
from jobtide.scaledjob.kube.cache import JobCache, fresh_job, fresh_pods
from jobtide.scaledjob.kube.objects import JobObject
from jobtide.scaledjob.kube.pods import choose
from jobtide.scaledjob.kube.view import View
from jobtide.scaledjob.planner.snapshot import Job, Pod
from jobtide.scaledjob.status import stated, timestamp

_LONGEST_EVENT = 1024


class KubeBackend:
    """`run` keeps its caches filled. With no `namespaces` it covers them all."""

    def __init__(
        self,
        api: ApiClient,
        namespaces: Sequence[str] = (),
        *,
        clock: Clock = time.time,
        silent: bool = False,
    ) -> None:
        """A `silent` backend stores no status and no event."""
        self._api, self._clock, self._silent = api, clock, silent
        self._caches = {
            (group.name, namespace): JobCache(api, group, namespace, clock)
            for group in GROUPS.values()
            for namespace in namespaces or ("",)
        }

    @property
    def informers(self) -> list[Informer[Any]]:
        return [informer for cache in self._caches.values() for informer in cache.informers]

    async def run(self) -> None:
        await asyncio.gather(*(cache.run() for cache in self._caches.values()))

    def follow(self, scaled_job: Manifest, changed: Callable[[], None]) -> KubeJobs:
        ref = ref_of(scaled_job)
        scope = "" if (ref.group, "") in self._caches else ref.namespace
        namesake = self._caches[KEDA.name, scope] if ref.group == JOBTIDE.name else None
        uid = scaled_job["metadata"]["uid"]
        own = self._caches[ref.group, scope]
        view = View(self._api, ref, uid, own, namesake, changed, silent=self._silent)
        view.set_worker(worker_named_by(scaled_job))
        return KubeJobs(view, self._clock, silent=self._silent)


class KubeJobs:
    __slots__ = ("_api", "_clock", "_silent", "_view")

    def __init__(self, view: View, clock: Clock, *, silent: bool) -> None:
        self._view, self._api, self._clock, self._silent = view, view.api, clock, silent

    def jobs(self) -> tuple[Job, ...] | None:
        return self._view.jobs()

    def set_worker(self, name: str) -> None:
        self._view.set_worker(name)

    def unused_names(self) -> Iterator[str]:
        return self._view.names.unused()

    async def check(self, job: Manifest, *, strict: bool) -> Verdict:
        return await dry_run.check_job(self._api, job, strict=strict)

    async def check_pod(self, job: Manifest) -> Verdict:
        return await dry_run.check_pod(self._api, job)

    async def create(self, job: Manifest) -> bool:
        view, name = self._view, job["metadata"]["name"]
        view.family.awaited[name] = False
        try:
            found, stored = await self._post(job)
        finally:
            shown = view.family.awaited.pop(name, True)
        if found is None:
            return False
        if found.metadata.labels.scaled_job(view.cache.group) != view.ref.name:
            # Something else has the name, and no watch of ours will ever show it.
            view.names.seen(name)
            view.family.notify()
        elif not shown and not getattr(view.family.members.get(found.metadata.uid), "known", False):
            view.cache.jobs.put(found, stored_at=asyncio.get_running_loop().time())
        return stored

    async def delete(self, job: Job, *, foreground: bool = False) -> bool:
        # The cache may lag behind a mark that spares the Job.
        if job.outcome is None and not await self._is_as_seen(job):
            return False
        options = {
            "preconditions": {"uid": job.uid},
            "propagationPolicy": "Foreground" if foreground else "Background",
        }
        return await self._if_there("DELETE", job, options, once=True)

    async def fresh_pods(self, job: Job) -> tuple[Pod, ...]:
        view, family = self._view, self._view.family
        selector = f"{view.cache.group.name_label}={view.ref.name}"
        listed = await fresh_pods(self._api, view.ref.namespace, selector)
        member, now = family.members.get(job.uid), self._clock()
        names = family.worker, member.first_container if member else ""
        own = (found for found in listed if found.job_identity[0] == job.uid)
        return tuple(choose(found.judge(now)[0], *names) for found in own)

    async def annotate(self, job: Job, values: Mapping[str, str | None]) -> None:
        """An orphan also gets its owner back."""
        view = self._view
        metadata: Manifest = {"uid": job.uid, "annotations": values}
        member = view.family.members.get(job.uid)
        if orphan := member is not None and not member.controller:
            # Its old owner's loop also sees it become an orphan, and must leave it one.
            if not await exists(self._api, view.ref, view.uid):
                return
            control = {"controller": True, "blockOwnerDeletion": True}
            metadata["ownerReferences"] = [reference_to(view.ref, view.uid) | control]
        patch = {"metadata": metadata}
        await self._if_there("PATCH", job, patch, content_type=STRATEGIC, once=orphan)

    async def publish(self, status: Manifest) -> None:
        if self._silent:
            return
        # A GitOps tool prunes the namesake as soon as this object looks healthy.
        if stated(status).get("Ready", ("False",))[0] != "False":
            await self._view.claim_inherited()
        await self._api.request(
            "PATCH",
            f"{self._view.path}/status",
            [
                {"op": "test", "path": "/metadata/uid", "value": self._view.uid},
                {"op": "add", "path": "/status", "value": status},
            ],
            query={"fieldValidation": "Ignore"},
            content_type="application/json-patch+json",
            lane="status",
        )

    async def record(self, event: Event) -> None:
        if self._silent:
            return
        ref = self._view.ref
        subject = {
            "apiVersion": GROUPS[ref.group].api_version,
            "kind": "ScaledJob",
            "namespace": ref.namespace,
            "name": ref.name,
            "uid": self._view.uid,
        }
        await record_event(self._api, subject, event, self._clock())

    def close(self) -> None:
        self._view.close()

    def _path(self, name: str = "") -> str:
        return path_of("batch/v1", "jobs", self._view.ref.namespace, name)

    async def _post(self, job: Manifest) -> tuple[JobObject | None, bool]:
        """The Job that has the name now, and whether this call stored it."""
        try:
            query = {"fieldValidation": "Ignore"}
            reply = await self._api.request("POST", self._path(), job, query=query)
        except ApiError as error:
            if error.status == 409 and "already exists" in str(error):
                return await self._get(job["metadata"]["name"]), False
            if 400 <= error.status < 500 and error.status not in (408, 499):
                raise Refused(str(error)) from None
            raise
        return decoded(reply.body, JobObject), True

    async def _get(self, name: str, *, once: bool = False) -> JobObject | None:
        return await fresh_job(self._api, self._view.ref.namespace, name, once=once)

    async def _is_as_seen(self, job: Job) -> bool:
        if (found := await self._get(job.name, once=True)) is None:
            return False
        now = found.job()
        # Between a pod that ended and its replacement, only the Job's counts show that it has run.
        if now.started and not job.started:
            return False
        # A remote Job counts as suspended until it has pods, which its spec does not tell.
        suspended = job.suspended if found.is_remote and not found.spec.suspend else now.suspended
        marks = (now.uid, now.generation, now.spared_by, suspended)
        return now.unfinished and marks == (job.uid, job.generation, job.spared_by, job.suspended)

    async def _if_there(self, method: str, job: Job, body: object, **options: Any) -> bool:
        try:
            await self._api.request(method, self._path(job.name), body, **options)
        except ApiError as error:
            replaced = error.status == 409 or any(c.field == "metadata.uid" for c in error.causes)
            if error.status == 404 or replaced:
                return False
            raise
        return True


async def record_event(
    api: ApiClient, subject: Mapping[str, str], event: Event, now: float
) -> None:
    body = {
        "metadata": {"name": f"{subject['name'][:200].rstrip('.-')}.{uuid.uuid4().hex[:16]}"},
        "involvedObject": subject,
        "type": event.type,
        "reason": event.reason,
        "message": event.message[:_LONGEST_EVENT],
        "source": {"component": "jobtide"},
        "firstTimestamp": timestamp(now),
        "lastTimestamp": timestamp(now),
        "count": 1,
    }
    path = path_of("v1", "events", subject.get("namespace") or "default")
    await api.request("POST", path, body, lane="background")
