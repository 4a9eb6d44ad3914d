"""List ScaledJobs' Jobs once, with the user's own rights."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from msgspec.structs import replace

from jobtide.api.groups import GROUPS, KEDA, Group
from jobtide.api.ref import Ref
from jobtide.controller.explanation import Listing
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.reading import list_all
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.backend import worker_named_by
from jobtide.scaledjob.explanation import stored
from jobtide.scaledjob.explanation.facts import failures_of
from jobtide.scaledjob.explanation.model import Explanation
from jobtide.scaledjob.kube.job_group import JobGroup
from jobtide.scaledjob.kube.objects import JobObject
from jobtide.scaledjob.kube.pods import PodObject
from jobtide.scaledjob.planner.crashes import loop_of_pods
from jobtide.scaledjob.planner.jobs import Job
from jobtide.tools.explain.failures import with_messages
from jobtide.tools.explain.pools import with_shares


async def explained(
    api: ApiClient, namespace: str, manifests: Mapping[Ref, Manifest], now: float
) -> Listing[Explanation]:
    jobs: dict[Ref, list[Job]] = {}
    podless: dict[Ref, list[Job]] = {}
    notes = []
    try:
        jobs = await jobs_of(api, namespace, manifests, now, with_pods=True)
    except ApiError as error:
        notes.append(f"Jobs and pods cannot be listed: {error}")
        if error.status == 403:
            # Without their pods, Jobs still tell which of them failed, though not what they do.
            with contextlib.suppress(ApiError):
                podless = await jobs_of(api, namespace, manifests, now, with_pods=False)
    items = []
    for ref, manifest in manifests.items():
        ended = jobs.get(ref, podless.get(ref))
        failures = None if ended is None else failures_of(ended, now)
        items.append(replace(stored.explain(manifest, jobs.get(ref)), failures=failures))
    return await with_shares(api, Listing(items, notes))


async def completed(
    api: ApiClient, item: Explanation, manifest: Manifest, now: float
) -> Listing[Explanation]:
    if not item.failures:
        return Listing([item])
    try:
        failures = await with_messages(api, item.namespace, item.failures, now)
    except ApiError as error:
        return Listing([item], [f"termination messages cannot be read from the pods: {error}"])
    return Listing([replace(item, failures=failures)])


async def jobs_of(
    api: ApiClient, namespace: str, refs: Mapping[Ref, Manifest], now: float, *, with_pods: bool
) -> dict[Ref, list[Job]]:
    """A `jobtide.sh` ScaledJob also counts its namesake's Jobs. Raises ApiError."""
    names = {ref.name for ref in refs}
    only = f"={next(iter(names))}" if len(names) == 1 else ""
    found: dict[Ref, list[Job]] = {ref: [] for ref in refs}
    for label in dict.fromkeys([*(ref.group for ref in refs), KEDA.name]):
        job_groups = await _job_groups(api, namespace, GROUPS[label], only, now, with_pods)
        for ref in refs:
            if label in (ref.group, KEDA.name) and (
                job_group := job_groups.get((ref.namespace, ref.name))
            ):
                job_group.set_worker(worker_named_by(refs[ref]))
                known = {job.uid for job in found[ref]}
                jobs = (m.job for uid, m in job_group.jobs.items() if uid not in known)
                found[ref] += [_judged(job, now, inherited=label != ref.group) for job in jobs]
    return found


def _judged(job: Job, now: float, *, inherited: bool) -> Job:
    loop = loop_of_pods(job, now)
    return replace(job, inherited=inherited, stuck=loop[0] if loop else None)


async def _job_groups(
    api: ApiClient, namespace: str, group: Group, only: str, now: float, with_pods: bool
) -> dict[tuple[str, str], JobGroup]:
    job_groups: dict[tuple[str, str], JobGroup] = {}

    def job_group(found: JobObject | PodObject) -> JobGroup:
        key = found.metadata.namespace, found.metadata.labels.scaled_job(group)
        return job_groups.setdefault(key, JobGroup(*key))

    query = {"labelSelector": group.name_label + only}
    for job in await list_all(api, path_of("batch/v1", "jobs", namespace), JobObject, query):
        job_group(job).put_job(job, now)
    path = path_of("v1", "pods", namespace)
    for pod in await list_all(api, path, PodObject, query) if with_pods else ():
        if job_uid := pod.job_identity[0]:
            job_group(pod).put_pod(pod, job_uid, now)
    return job_groups
