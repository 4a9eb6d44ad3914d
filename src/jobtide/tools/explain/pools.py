"""Read members' shares from their JobPools' status, with the user's own rights."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from jobtide.api.groups import JOBTIDE
from jobtide.api.jobpool import JobPoolStatus
from jobtide.controller.explanation import Listing
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.reading import get
from jobtide.manifests.values import Manifest, mapping_at
from jobtide.scaledjob.explanation.model import Explanation


async def with_shares(api: ApiClient, told: Listing[Explanation]) -> Listing[Explanation]:
    """Each pool is asked for by name, since a user may be allowed to read only their own."""
    by_name, notes = {}, list(told.notes)
    for name in sorted({item.pool.name for item in told.items if item.pool}):
        try:
            if pool := await get(
                api, path_of(JOBTIDE.api_version, "jobpools", name=name), Manifest
            ):
                by_name[name] = pool
        except ApiError as error:
            why = "you may not get it" if error.status == 403 else error
            notes.append(f"the shares of JobPool {name} are unknown: {why}")
    items = [
        _with_share(item, by_name[item.pool.name])
        if item.pool and item.pool.name in by_name
        else item
        for item in told.items
    ]
    return Listing(items, notes)


def _with_share(item: Explanation, manifest: Manifest) -> Explanation:
    assert item.pool
    pool = replace(item.pool, max_jobs=mapping_at(manifest, "spec").get("maxJobs"))
    if stored := mapping_at(manifest, "status"):
        status, me = msgspec.convert(stored, JobPoolStatus), (item.group, item.namespace, item.name)
        shares = (m.share for m in status.members if (m.group, m.namespace, m.name) == me)
        pool = replace(pool, used=status.used, share=next(shares, None))
    return replace(item, pool=pool)
