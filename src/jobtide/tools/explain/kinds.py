"""The kinds that `explain` and `top` show, and how each is read without an operator."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple

from jobtide.api.groups import GROUPS
from jobtide.api.ref import Ref
from jobtide.controller.explanation import Item, Listing
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.reading import list_all
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.explanation import model as scaledjob
from jobtide.scaledobject.explanation import model as scaledobject
from jobtide.tools.explain import jobs, targets

Explanation = scaledjob.Explanation | scaledobject.Explanation


class Kind(NamedTuple):
    name: str
    short: str
    summary: type[Item]
    explanation: type[Explanation]
    witnesses: str
    """What, besides its status, tells of it when no operator does."""
    stored: Callable[[ApiClient, str, Mapping[Ref, Manifest], float], Awaitable[Listing[Any]]]
    completed: Callable[[ApiClient, Any, Manifest, float], Awaitable[Listing[Any]]]
    """Adds to one explanation what no operator tells, and is too costly for `top`."""

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"


KINDS = (
    Kind(
        "ScaledJob",
        "sj",
        scaledjob.Summary,
        scaledjob.Explanation,
        "Jobs",
        jobs.explained,
        jobs.completed,
    ),
    Kind(
        "ScaledObject",
        "so",
        scaledobject.Summary,
        scaledobject.Explanation,
        "targets",
        targets.explained,
        targets.completed,
    ),
)


async def manifests_of(
    api: ApiClient,
    kind: Kind,
    namespace: str,
    name: str = "",
    groups: Sequence[str] = tuple(GROUPS),
) -> list[Manifest]:
    """Of every group that is installed and allowed. Raises ApiError if none is."""
    query = {"fieldSelector": f"metadata.name={name}"} if name else {}
    found, errors = [], []
    for group in groups:
        path = path_of(GROUPS[group].api_version, kind.plural, namespace)
        try:
            found += await list_all(api, path, Manifest, query)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            errors.append(error)
    if len(errors) == len(groups):
        absent = ApiError(404, f"this cluster has no {kind.name} CRD; install jobtide")
        raise next((error for error in errors if error.status == 403), absent)
    return found
