"""A pool that outlasts its members."""

import asyncio

from jobtide.api.jobpool import parse_job_pool
from jobtide.api.ref import Ref
from jobtide.api.scaledjob.model import PoolRef
from jobtide.scaledjob.pools.member import Member
from jobtide.scaledjob.pools.registry import Pools
from tests.fault_simulation.virtual_time import virtual
from tests.support.pools import job_pool


@virtual
async def test_it_keeps_nothing_of_the_namespaces_that_have_left():
    pools = Pools()
    pools.define({"gpus": parse_job_pool(job_pool(1, ["review-*"]))})
    for number in range(50):
        ref = Ref("jobtide.sh", "ScaledJob", f"review-{number}", "work")
        member = Member(pools, ref, PoolRef(name="gpus", weight=1), tuple, lambda: None)
        assert member.offer(()).room == 1
        member.leave()
        await asyncio.sleep(1)
    assert pools.pool("gpus")._allowed == {}
