"""Write jobtide's marks on a pod, and take them off again."""

from __future__ import annotations

from jobtide.api.scaledobject import names
from jobtide.api.status import timestamp
from jobtide.kube.client import MERGE, ApiClient, path_of
from jobtide.kube.reading import decoded
from jobtide.scaledobject.kube.objects import Cached, PodObject, PodState, cost_of
from jobtide.scaledobject.planner.snapshot import UNMARKED, Marks


async def write_marks(api: ApiClient, seen: Cached, marks: Marks, by: str) -> Cached:
    """Applies only to the pod as it was seen, so it and a worker's own label cannot both win."""
    state: PodState = seen.value
    since, is_marked = marks.busy_since, marks != UNMARKED
    metadata = {
        "resourceVersion": seen.version,
        "labels": {
            names.DRAINING_LABEL: "true" if marks.draining else None,
            names.MARKED_BY_LABEL: by if is_marked else None,
        },
        "annotations": {
            names.COST_ANNOTATION: cost_of(marks, state.cost),
            names.OWN_COST_ANNOTATION: state.cost if is_marked else None,
            names.BUSY_SINCE_ANNOTATION: None if since is None else timestamp(since),
        },
    }
    path = path_of("v1", "pods", seen.key[0], seen.name)
    reply = await api.request("PATCH", path, {"metadata": metadata}, content_type=MERGE)
    return decoded(reply.body, PodObject).cached()
