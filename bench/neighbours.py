"""What one tenant's huge backlog costs another."""

import asyncio
import statistics
import time

from bench.figures import Figure
from bench.stage import Stage, Subject, memory_mib, staged
from bench.wire import nth, wired
from tests.support.control_plane import CONTROLLERS
from tests.support.redis_queue import RedisQueue
from tests.support.waiting import eventually

_BACKLOG = 3_000_000
_PUSHED_AT_ONCE = 10_000
_SAMPLES = 9
_QUOTA = {
    "apiVersion": "v1",
    "kind": "ResourceQuota",
    "metadata": {"name": "five-jobs"},
    "spec": {"hard": {"count/jobs.batch": "5"}},
}


def neighbours(subject: Subject) -> list[Figure]:
    """One message at a time, beside a tenant whose maximum and backlog are 3 million."""
    figures = []
    for quota, where in ((True, "under a quota of 5"), (False, "with no quota")):
        with (
            staged(subject, controllers=CONTROLLERS if quota else ()) as stage,
            RedisQueue(stage.redis) as queue,
            RedisQueue(stage.redis) as flood,
        ):
            tenant = stage.control_plane.admin.create_namespace("tenant")
            if quota:
                tenant.create(_QUOTA)
                eventually(lambda tenant=tenant: tenant.get(_QUOTA).get("status"))
            for _ in range(_BACKLOG // _PUSHED_AT_ONCE):
                flood.client.rpush(flood.name, *[b"x"] * _PUSHED_AT_ONCE)
            operator = stage.start_operator()
            stage.apply(queue.trigger())
            before_mib = memory_mib(operator)
            waits = asyncio.run(_push_beside(stage, queue, flood))
            grown_mib = memory_mib(operator) - before_mib
        figures += [
            Figure(f"The neighbour's median wait, {where}", statistics.median(waits), "ms"),
            Figure("… slowest", max(waits), "ms", most=1000),
            Figure("… the operator grew by", grown_mib, "MiB", most=30),
        ]
    return figures


async def _push_beside(stage: Stage, queue: RedisQueue, flood: RedisQueue) -> list[float]:
    waits = []
    greedy = stage.manifest(flood.trigger(), maxReplicaCount=_BACKLOG)
    async with wired(stage) as wire, wire.new_jobs() as shown:
        stage.kube.within("tenant").create(greedy)
        for _ in range(_SAMPLES):
            await asyncio.sleep(0.3)
            began = time.monotonic()
            queue.push()
            waits.append(1000 * (await nth(shown) - began))
    return waits
