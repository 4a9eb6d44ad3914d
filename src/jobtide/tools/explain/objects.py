"""List ScaledJobs and their Jobs once, with the user's own rights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from jobtide.api.groups import GROUPS, KEDA, Group
from jobtide.api.ref import Ref
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.pages import Page
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.backend import worker_named_by
from jobtide.scaledjob.kube.job_group import Family
from jobtide.scaledjob.kube.objects import JobObject
from jobtide.scaledjob.kube.pods import PodObject
from jobtide.scaledjob.planner.crashes import loop_of_pods
from jobtide.scaledjob.planner.snapshot import Job

T = TypeVar("T")

_PAGE = "500"


async def scaled_jobs(
    api: ApiClient, namespace: str, name: str = "", groups: Sequence[str] = tuple(GROUPS)
) -> list[Manifest]:
    """Of every group that is installed and allowed. Raises ApiError if none is."""
    query = {"fieldSelector": f"metadata.name={name}"} if name else {}
    found, errors = [], []
    for group in groups:
        path = path_of(GROUPS[group].api_version, "scaledjobs", namespace)
        try:
            found += await _list(api, path, query, Manifest)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            errors.append(error)
    if len(errors) == len(groups):
        absent = ApiError(404, "this cluster has no ScaledJob CRD; install jobtide")
        raise next((error for error in errors if error.status == 403), absent)
    return found


async def jobs_of(
    api: ApiClient, namespace: str, refs: Mapping[Ref, Manifest], now: float
) -> dict[Ref, list[Job]]:
    """A `jobtide.sh` ScaledJob also counts its namesake's Jobs. Raises ApiError."""
    names = {ref.name for ref in refs}
    only = f"={next(iter(names))}" if len(names) == 1 else ""
    found: dict[Ref, list[Job]] = {ref: [] for ref in refs}
    for label in dict.fromkeys([*(ref.group for ref in refs), KEDA.name]):
        families = await _families(api, namespace, GROUPS[label], only, now)
        for ref in refs:
            if label in (ref.group, KEDA.name) and (
                family := families.get((ref.namespace, ref.name))
            ):
                family.set_worker(worker_named_by(refs[ref]))
                known = {job.uid for job in found[ref]}
                jobs = (m.job for uid, m in family.members.items() if uid not in known)
                found[ref] += [_judged(job, now, inherited=label != ref.group) for job in jobs]
    return found


def _judged(job: Job, now: float, *, inherited: bool) -> Job:
    loop = loop_of_pods(job, now)
    return replace(job, inherited=inherited, stuck=loop[0] if loop else None)


async def _families(
    api: ApiClient, namespace: str, group: Group, only: str, now: float
) -> dict[tuple[str, str], Family]:
    families: dict[tuple[str, str], Family] = {}

    def family(found: JobObject | PodObject) -> Family:
        key = found.metadata.namespace, found.metadata.labels.scaled_job(group)
        return families.setdefault(key, Family(*key))

    query = {"labelSelector": group.name_label + only}
    for job in await _list(api, path_of("batch/v1", "jobs", namespace), query, JobObject):
        family(job).put_job(job, now)
    for pod in await _list(api, path_of("v1", "pods", namespace), query, PodObject):
        if job_uid := pod.job_identity[0]:
            family(pod).put_pod(pod, job_uid, now)
    return families


async def _list(api: ApiClient, path: str, query: Mapping[str, str], shape: type[T]) -> list[T]:
    items: list[T] = []
    token = ""
    while True:
        reply = await api.request("GET", path, query={**query, "limit": _PAGE, "continue": token})
        try:
            page = msgspec.json.decode(reply.body, type=Page[shape])  # type: ignore[valid-type]
        except msgspec.DecodeError:
            raise ApiError(0, "the reply is not an API server's; check the kubeconfig") from None
        items += page.items or ()
        if not (token := page.metadata.more):
            return items
