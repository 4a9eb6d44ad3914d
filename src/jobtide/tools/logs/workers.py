"""Which pods work for a ScaledJob or a ScaledObject, and which container is the worker."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jobtide.api.groups import GROUPS, KEDA
from jobtide.api.ref import ref_of
from jobtide.kube.client import ApiClient, ApiError
from jobtide.kube.reading import get
from jobtide.manifests.values import Manifest, entries, text_at
from jobtide.scaledjob.backend import worker_named_by
from jobtide.tools.explain.kinds import Kind, manifests_of
from jobtide.tools.explain.targets import target_path


class Workers(NamedTuple):
    selector: str
    container: str
    """The worker. A pod's first container may be one that a webhook put there."""
    are_jobs: bool


async def workers_of(
    api: ApiClient, namespace: str, name: str, kinds: Sequence[Kind], groups: Sequence[str]
) -> list[Workers]:
    """Of every object with that name. Raises ApiError if a kind that may hide one is forbidden."""
    found: dict[str, Workers] = {}
    errors = []
    for kind in kinds:
        try:
            manifests = await manifests_of(api, kind, namespace, name, groups)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            errors.append(error)
            continue
        for manifest in manifests:
            is_job = kind.name == "ScaledJob"
            for workers in _of_jobs(manifest) if is_job else [await _of_target(api, manifest)]:
                found.setdefault(workers.selector, workers)
    if not found and (len(errors) == len(kinds) or any(e.status == 403 for e in errors)):
        raise min(errors, key=lambda error: error.status)
    return list(found.values())


def _of_jobs(manifest: Manifest) -> list[Workers]:
    """A `jobtide.sh` ScaledJob also has the Jobs that it took over from its namesake."""
    ref = ref_of(manifest)
    worker = worker_named_by(manifest) or _first(manifest, "spec.jobTargetRef.template")
    labels = (GROUPS[ref.group].name_label, KEDA.name_label)
    return [Workers(f"{label}={ref.name}", worker, are_jobs=True) for label in labels]


async def _of_target(api: ApiClient, manifest: Manifest) -> Workers:
    ref = ref_of(manifest)
    kind, name, worker = (
        text_at(manifest, f"spec.scaleTargetRef.{key}")
        for key in ("kind", "name", "envSourceContainerName")
    )
    target = f"{kind or 'Deployment'} {name}, the target of ScaledObject {ref.name},"
    if not (path := target_path(ref, manifest)):
        raise ApiError(404, f"{target} has not been found; `jobtide explain` says why")
    if not (scale := await get(api, f"{path}/scale", Manifest)):
        raise ApiError(404, f"{target} does not exist")
    if not (selector := text_at(scale, "status.selector")):
        raise ApiError(404, f"{target} does not say which pods are its own")
    worker = worker or _first(await get(api, path, Manifest), "spec.template")
    return Workers(selector, worker, are_jobs=False)


def _first(manifest: Manifest | None, template: str) -> str:
    containers = entries(manifest, "", f"{template}.spec.containers")
    return next((text_at(container, "name") for _, container in containers), "")
