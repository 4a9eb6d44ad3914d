"""Read members' shares from their JobPools' status, with the user's own rights."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from jobtide.api.groups import JOBTIDE
from jobtide.api.jobpool import JobPoolStatus
from jobtide.controller.explanation import Listing
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.reading import list_all
from jobtide.manifests.values import Manifest, mapping_at
from jobtide.scaledjob.explanation.model import Explanation


async def with_shares(api: ApiClient, told: Listing[Explanation]) -> Listing[Explanation]:
    if not any(item.pool for item in told.items):
        return told
    try:
        pools = await list_all(api, path_of(JOBTIDE.api_version, "jobpools"), Manifest, {})
    except ApiError as error:
        return Listing(told.items, [*told.notes, f"JobPools cannot be listed: {error}"])
    by_name = {pool["metadata"]["name"]: pool for pool in pools}
    items = [
        _with_share(item, by_name[item.pool.name])
        if item.pool and item.pool.name in by_name
        else item
        for item in told.items
    ]
    return Listing(items, told.notes)


def _with_share(item: Explanation, manifest: Manifest) -> Explanation:
    assert item.pool
    pool = replace(item.pool, max_jobs=mapping_at(manifest, "spec").get("maxJobs"))
    if stored := mapping_at(manifest, "status"):
        status, me = msgspec.convert(stored, JobPoolStatus), (item.group, item.namespace, item.name)
        shares = (m.share for m in status.members if (m.group, m.namespace, m.name) == me)
        pool = replace(pool, used=status.used, share=next(shares, None))
    return replace(item, pool=pool)
