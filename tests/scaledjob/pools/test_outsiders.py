"""ScaledJobs that name a pool which does not allow their namespace."""

import asyncio

from jobtide.api.jobpool import parse_job_pool
from jobtide.api.ref import Ref
from jobtide.api.scaledjob.model import PoolRef
from jobtide.scaledjob.pools.member import Member
from jobtide.scaledjob.pools.registry import Pools
from tests.fault_simulation.virtual_time import virtual
from tests.support.pools import job_pool


@virtual
async def test_however_many_they_are_a_member_is_woken_at_once_for_a_free_slot():
    pools, woken = Pools(), asyncio.Event()
    pools.define({"gpus": parse_job_pool(job_pool(1, ["media"]))})

    def join(namespace, name, wake):
        ref = Ref("jobtide.sh", "ScaledJob", namespace, name)
        return Member(pools, ref, PoolRef(name="gpus", weight=1), tuple, wake)

    for number in range(3000):
        join("other", f"work-{number}", lambda: None)
    await asyncio.sleep(5)
    join("media", "work", woken.set)
    await asyncio.sleep(0.1)
    assert woken.is_set()
