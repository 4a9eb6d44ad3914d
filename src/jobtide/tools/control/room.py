"""Whether a ScaledJob has a slot for one more Job, counted afresh with the user's own rights."""

from __future__ import annotations

import time

import msgspec

from jobtide.api.groups import JOBTIDE, POOL_LABEL
from jobtide.api.jobpool import JobPoolStatus, no_such_pool, not_allowed, parse_job_pool
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.status import stated
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.reading import get, list_all
from jobtide.manifests.problems import SpecError
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.kube.objects import JobObject
from jobtide.scaledjob.planner.jobs import Job
from jobtide.tools.control.selection import Declined, Found
from jobtide.tools.explain.jobs import jobs_of


async def require_room(
    api: ApiClient, found: Found, scaled_job: ScaledJob, *, besides: str = ""
) -> list[Job]:
    """Returns its Jobs, but for the one named `besides`. Raises Declined and ApiError."""
    ref, most = scaled_job.ref, scaled_job.scaling.max_replicas
    listed = await jobs_of(api, ref.namespace, {ref: found.manifest}, time.time(), with_pods=True)
    jobs = [job for job in listed[ref] if job.name != besides]
    if (used := sum(job.holds_slot for job in jobs)) >= most:
        raise Declined(
            f"it is at its maximum, with {used} of {most} slots in use; wait for a Job to end, or"
            " raise maxReplicaCount"
        )
    if scaled_job.pool:
        await _require_room_in(api, scaled_job.pool.name, scaled_job, listed[ref], used)
        # The operator knows of more faults, such as a pool that reaches beyond its namespaces.
        _, reason, message = stated(found.status).get("Limited", ("", "", ""))
        if reason == "PoolUnavailable":
            raise Declined(message)
    return jobs


async def _require_room_in(
    api: ApiClient, name: str, scaled_job: ScaledJob, jobs: list[Job], used: int
) -> None:
    ref = scaled_job.ref
    try:
        manifest = await get(api, path_of(JOBTIDE.api_version, "jobpools", name=name), Manifest)
        if not manifest:
            raise Declined(no_such_pool(name))
        pool = parse_job_pool(manifest)
    except (ApiError, SpecError) as error:
        if isinstance(error, ApiError) and error.status != 403:
            raise
        raise Declined(f"cannot tell whether JobPool {name} has room: {error}") from None
    if not pool.allows(ref.namespace):
        raise Declined(not_allowed(name, ref.namespace))

    # The status covers every namespace, but may lag behind Jobs that were just created.
    status = msgspec.convert(manifest.get("status") or {}, JobPoolStatus)
    own = (ref.group, ref.namespace, ref.name)
    reported = sum(m.used for m in status.members if (m.group, m.namespace, m.name) == own)
    uids = {job.uid for job in jobs}
    others = (job for job in await _jobs_in(api, name, ref.namespace) if job.uid not in uids)
    used += max(status.used - reported, sum(job.holds_slot for job in others))
    if used >= pool.max_jobs:
        raise Declined(
            f"JobPool {name} is full, with {used} of {pool.max_jobs} slots in use; wait for a Job"
            " to end, or have its maxJobs raised"
        )


async def _jobs_in(api: ApiClient, pool: str, namespace: str) -> list[Job]:
    """Of every namespace, or of this one for a user who may see no other."""
    query = {"labelSelector": f"{POOL_LABEL}={pool}"}
    try:
        listed = await list_all(api, path_of("batch/v1", "jobs"), JobObject, query)
    except ApiError as error:
        if error.status != 403:
            raise
        listed = await list_all(api, path_of("batch/v1", "jobs", namespace), JobObject, query)
    return [each.job() for each in listed]
