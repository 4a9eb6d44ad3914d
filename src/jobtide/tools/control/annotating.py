"""Change an object's annotations, going by those that it has at that moment."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from jobtide.kube.client import MERGE, ApiClient, ApiError
from jobtide.kube.reading import decoded
from jobtide.kube.resources import path_to
from jobtide.manifests.values import Manifest
from jobtide.tools.control.selection import Found

# Each write of its status is a conflict too.
_TRIES = 10


class Change(NamedTuple):
    outcome: str
    """Such as `paused`."""
    remark: str = ""
    annotations: Mapping[str, str | None] = {}
    """None removes one."""


async def annotate(
    api: ApiClient, found: Found, decide: Callable[[Found], Change], *, dry_run: bool
) -> Change:
    """`found` is left as the server has it, or would have. Raises ApiError."""
    path, tries = path_to(found.ref), 0
    query = {"fieldManager": "jobtide-cli"} | ({"dryRun": "All"} if dry_run else {})
    while True:
        change, tries = decide(found), tries + 1
        if all(found.annotations.get(key) == text for key, text in change.annotations.items()):
            return change
        version = found.manifest["metadata"]["resourceVersion"]
        patch = {"metadata": {"resourceVersion": version, "annotations": change.annotations}}
        try:
            reply = await api.request("PATCH", path, patch, query=query, content_type=MERGE)
        except ApiError as error:
            if error.status != 409 or tries == _TRIES:
                raise
            found.manifest = decoded((await api.request("GET", path)).body, Manifest)
        else:
            found.manifest = decoded(reply.body, Manifest)
            return change
