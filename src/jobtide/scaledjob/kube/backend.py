"""Jobs on Kubernetes."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from jobtide.api.groups import GROUPS, HELD_TTL_ANNOTATION, JOBTIDE, KEDA
from jobtide.api.ref import ref_of
from jobtide.kube.client import STRATEGIC, ApiClient, ApiError, path_of
from jobtide.kube.informer import Informer
from jobtide.kube.reading import decoded, get
from jobtide.kube.resources import Resource, path_to, reference_to
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import Clock, monotonic
from jobtide.runtime.failures import Refused
from jobtide.runtime.tasks import run_all
from jobtide.scaledjob.backend import Verdict, worker_named_by
from jobtide.scaledjob.kube import dry_run
from jobtide.scaledjob.kube.cache import JobCache, fresh_job, fresh_pods
from jobtide.scaledjob.kube.objects import JobObject
from jobtide.scaledjob.kube.pods import choose
from jobtide.scaledjob.kube.records import Records
from jobtide.scaledjob.kube.view import JobView
from jobtide.scaledjob.planner.jobs import Job, Pod


class KubeBackend:
    """`run` keeps its caches filled. With no `namespaces` it covers them all."""

    def __init__(
        self, api: ApiClient, namespaces: Sequence[str] = (), *, clock: Clock = time.time
    ) -> None:
        self._api = api
        self._caches = {
            (group.name, namespace): JobCache(api, group, namespace, clock)
            for group in GROUPS.values()
            for namespace in namespaces or ("",)
        }

    @property
    def informers(self) -> list[Informer[Any]]:
        return [informer for cache in self._caches.values() for informer in cache.informers]

    @property
    def caches(self) -> list[JobCache]:
        return list(self._caches.values())

    async def run(self) -> None:
        await run_all(*(cache.run() for cache in self._caches.values()))

    def follow(self, scaled_job: Manifest, changed: Callable[[], None]) -> KubeJobs:
        ref = ref_of(scaled_job)
        scope = "" if (ref.group, "") in self._caches else ref.namespace
        namesake = self._caches[KEDA.name, scope] if ref.group == JOBTIDE.name else None
        uid = scaled_job["metadata"]["uid"]
        own = self._caches[ref.group, scope]
        view = JobView(self._api, ref, uid, own, namesake, changed)
        view.set_worker(worker_named_by(scaled_job))
        return KubeJobs(view)


class KubeJobs:
    __slots__ = ("_api", "_records", "_view")

    def __init__(self, view: JobView) -> None:
        self._view, self._api = view, view.api
        self._records: Records | None = None

    def jobs(self) -> tuple[Job, ...] | None:
        return self._view.jobs()

    def set_worker(self, name: str) -> None:
        self._view.set_worker(name)

    def unused_names(self) -> Iterator[str]:
        return self._view.names.unused()

    async def dry_run(self, job: Manifest, *, strict: bool) -> Verdict:
        return await dry_run.job_verdict(self._api, job, strict=strict)

    async def dry_run_pod(self, job: Manifest) -> Verdict:
        return await dry_run.pod_verdict(self._api, job)

    async def create(self, job: Manifest) -> bool:
        view, name = self._view, job["metadata"]["name"]
        view.job_group.await_job(name)
        try:
            found, stored = await self._post(job)
        finally:
            shown = view.job_group.stop_awaiting(name)
        if found is None:
            return False
        if found.metadata.labels.scaled_job(view.cache.api_group) != view.ref.name:
            # Something else has the name, and no watch of ours will ever show it.
            view.names.seen(name)
            view.job_group.notify()
        elif not shown and not getattr(view.job_group.jobs.get(found.metadata.uid), "known", False):
            view.cache.jobs.put(found, stored_at=monotonic())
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
        view, job_group = self._view, self._view.job_group
        selector = f"{view.cache.api_group.name_label}={view.ref.name}"
        listed = await fresh_pods(self._api, view.ref.namespace, selector)
        cached, now = job_group.jobs.get(job.uid), view.cache.clock()
        names = job_group.worker, cached.first_container if cached else ""
        own = (found for found in listed if found.job_identity[0] == job.uid)
        return tuple(choose(found.judge(now)[0], *names) for found in own)

    async def annotate(self, job: Job, values: Mapping[str, str | None]) -> None:
        """An orphan also gets its owner back, and a Job whose held TTL is removed gets that TTL."""
        metadata: Manifest = {"uid": job.uid, "annotations": values}
        cached = self._view.job_group.jobs.get(job.uid)
        if orphan := cached is not None and not cached.controller:
            # The reconciler of its old owner also sees it become an orphan, and must leave it one.
            if not (owner := await self._owner_reference()):
                return
            metadata["ownerReferences"] = [owner | {"controller": True, "blockOwnerDeletion": True}]
        patch = {"metadata": metadata}
        if HELD_TTL_ANNOTATION in values:
            patch["spec"] = {"ttlSecondsAfterFinished": job.held_ttl_s}
        await self._if_there("PATCH", job, patch, content_type=STRATEGIC, once=orphan)

    async def co_own(self, jobs: Sequence[Job]) -> None:
        async def add_owner(job: Job) -> ApiError | None:
            patch = {"metadata": {"uid": job.uid, "ownerReferences": [owner]}}
            path = self._path(job.name)
            try:
                await self._api.request("PATCH", path, patch, content_type=STRATEGIC)
            except ApiError as error:
                if error.status != 404:
                    return ApiError(error.status, f"Job {job.name}: {error}")
            return None

        if owner := await self._owner_reference():
            for error in filter(None, await asyncio.gather(*map(add_owner, jobs))):
                raise error

    async def load_record(self) -> bytes | None:
        return await self._its_records().load()

    async def save_record(self, data: bytes) -> None:
        await self._its_records().save(data)

    async def aclose(self) -> None:
        await self._view.aclose()

    def _its_records(self) -> Records:
        self._records = self._records or Records(self._api, self._view.ref, self._view.uid)
        return self._records

    async def _owner_reference(self) -> Manifest | None:
        """None if the ScaledJob is gone, since a Job that names such an owner is collected."""
        ref, uid = self._view.ref, self._view.uid
        found = await get(self._api, path_to(ref), Resource)
        exists = found and found.metadata.uid == uid and not found.metadata.deletion_timestamp
        return reference_to(ref, uid) if exists else None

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
            if error.is_refusal:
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
