"""JobPools under `jobtide run`."""

from tests.support.pools import job_pool
from tests.support.waiting import aconsistently, aeventually

POOL = {"name": "gpus"}


def workers(shop):
    return sorted(name.partition("-")[0] for name in shop.running())


async def test_a_pool_in_the_files_is_shared_and_follows_saves(shop, running):
    shop.add(30)
    light = shop.scaled_job(name="light", pool=POOL)
    heavy = shop.scaled_job(name="heavy", pool=POOL | {"weight": 2})
    async with running(job_pool(3), light, heavy):
        await aeventually(lambda: workers(shop), ["heavy", "heavy", "light"])
        shop.save(job_pool(6), light, heavy)
        await aeventually(lambda: workers(shop), ["heavy"] * 4 + ["light"] * 2)


async def test_the_workers_of_a_member_that_left_count_after_a_restart(shop, running):
    shop.add(30)
    async with running(job_pool(2), shop.scaled_job(name="old", pool=POOL)):
        await aeventually(lambda: workers(shop), ["old", "old"])
    left = shop.scaled_job(name="old", maxReplicaCount=1)
    async with running(job_pool(2), shop.scaled_job(name="new", pool=POOL), left):
        await aconsistently(lambda: workers(shop), ["old", "old"], seconds=0.6)
        shop.release(shop.running()[0])
        await aeventually(lambda: workers(shop), ["new", "old"])
