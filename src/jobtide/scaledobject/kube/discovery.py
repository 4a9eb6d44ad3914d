"""Ask the cluster where the objects of a target's kind are."""

from __future__ import annotations

import msgspec

from jobtide.api.scaledobject.model import Target
from jobtide.kube.client import ApiClient, path_of
from jobtide.kube.reading import get
from jobtide.manifests.problems import Problem


class _Resource(msgspec.Struct):
    name: str
    kind: str
    namespaced: bool = True


class _Resources(msgspec.Struct):
    resources: list[_Resource]


async def scalable_resource(api: ApiClient, target: Target) -> str | Problem:
    """The plural name of its kind, or why that cannot be scaled. Raises ApiError."""
    version, kind = target.api_version, target.kind
    listed = await get(api, path_of(version, "").rstrip("/"), _Resources)
    resources = listed.resources if listed else []
    # Kubernetes' clients also know a kind by its name in lower case.
    own = [r for r in resources if kind in (r.kind, r.kind.lower()) and "/" not in r.name]
    if not own:
        why = f"the cluster has no kind {kind} in {version}; correct it, or install its CRD"
    elif not own[0].namespaced or all(r.name != f"{own[0].name}/scale" for r in resources):
        why = f"a {kind} cannot be scaled; name a namespaced kind that has /scale"
    else:
        return own[0].name
    return Problem("spec.scaleTargetRef", why)
