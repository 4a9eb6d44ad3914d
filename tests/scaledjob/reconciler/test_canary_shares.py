"""Canaries beside workers that take more or less than their share, and counts that stand still."""

from asyncio import sleep

import pytest
from msgspec.structs import replace

from tests.fault_simulation.store import image_of
from tests.fault_simulation.virtual_time import virtual
from tests.scaledjob.reconciler.kit import running
from tests.scaledjob.reconciler.test_canary import canary, created, every_way, handled, proven
from tests.support.manifests import IMAGE


def keep_taking(bench):
    """From now on, a worker ends only when it finds the queue empty."""
    controllers, queue, finish = bench.controllers, bench.queue, bench.controllers._finish_work

    def take_another(pod):
        if not queue.take():
            return finish(pod)
        queue.release(done=True)
        controllers.handled.append(image_of(pod["spec"]))
        return controllers._soon("work", take_another, pod)

    controllers._finish_work = take_another


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("tells", ["waiting", "everything"])
@virtual
async def test_a_good_image_is_proven_though_workers_take_less_than_the_target(tells, restart):
    async with running() as bench:
        plain = bench.queue.reading
        bench.queue.reading = lambda: replace(plain(), target=5)
        work = await proven(bench, tells)
        if restart:
            await bench.restart()
        bench.deploy(work, "v2")
        await sleep(1)
        bench.queue.push(40)
        await sleep(300)

        assert handled(bench)["v2"] >= 30


@pytest.mark.parametrize("tells", ["waiting", "everything"])
@pytest.mark.parametrize(("image", "is_good"), [("hung", False), ("v2", True)])
@virtual
async def test_beside_workers_that_keep_taking_only_a_success_proves(tells, image, is_good):
    async with running() as bench:
        work = await proven(bench, tells)
        keep_taking(bench)
        bench.deploy(work, image)
        await sleep(1)
        bench.queue.push(100)
        await sleep(400)

        assert (handled(bench).total(), canary(bench, work) is None) == (100, is_good)


@virtual
async def test_a_canary_that_keeps_taking_with_no_job_beside_it_need_not_end():
    async with running() as bench:
        work = await proven(bench, maxReplicaCount=1)
        keep_taking(bench)
        bench.deploy(work, "v2")
        await sleep(1)
        bench.queue.push(100)
        await sleep(70)

        assert canary(bench, work) is None


@every_way
@virtual
async def test_canaries_that_leave_a_quiet_queue_as_it_was_are_not_proven(tells, strategy):
    async with running() as bench:
        work = await proven(bench, tells, strategy)
        bench.deploy(work, "lazy")
        await sleep(1)
        for _ in range(5):
            bench.queue.push()
            await sleep(60)

        assert handled(bench) == {IMAGE: 5}
        assert canary(bench, work).phase == ("Failed" if tells == "everything" else "Proving")
        assert created(bench, "lazy") <= 10


@pytest.mark.parametrize("tells", ["waiting", "total"])
@virtual
async def test_a_count_that_never_moves_keeps_no_good_image_waiting_even_after_a_restart(tells):
    async with running() as bench:
        work = await proven(bench, tells, maxReplicaCount=1)
        plain = bench.queue.reading
        bench.queue.reading = lambda: replace(plain(), count=min(plain().count, 3))
        await bench.restart()
        bench.deploy(work, "v2")
        await sleep(1)
        bench.queue.push(100)
        await sleep(60)

        assert canary(bench, work) is None
