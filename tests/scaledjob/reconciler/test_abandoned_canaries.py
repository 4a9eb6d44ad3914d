"""Jobs that a deploy leaves behind neither hold up work nor pass for others."""

from asyncio import sleep

from tests.fault_simulation.virtual_time import virtual
from tests.scaledjob.reconciler.kit import running
from tests.scaledjob.reconciler.test_canary import NO_RETRIES, canary, handled, proven
from tests.support.manifests import IMAGE

FOR_EVER = (10_000, 10_000)


@virtual
async def test_a_stuck_canary_makes_way_though_the_next_template_is_refused():
    async with running() as bench:
        work = await proven(bench, maxReplicaCount=1)
        bench.deploy(work, "unpullable")
        await sleep(1)
        bench.queue.push()
        await sleep(5)
        bench.deploy(work, "invalid")
        await sleep(100)

        assert handled(bench) == {IMAGE: 1}


@virtual
async def test_a_job_that_is_being_replaced_does_not_stand_in_for_one_that_is_withdrawn():
    async with running() as bench:
        bench.controllers.pace.pending = FOR_EVER
        work = bench.add(waiting=1, pollingInterval=5)
        await sleep(20)
        bench.deploy(work, "v2")
        await sleep(1)
        bench.queue.push()
        await sleep(4)
        # The old Job is replaced, and the young one has settled, while the queue is being read.
        bench.queue.push(-1)
        await sleep(25)
        bench.queue.latency_s = 30
        await sleep(100)

        assert (bench.images(), len(bench.sent("POST jobs"))) == (["v2"], 2)


@virtual
async def test_the_second_take_of_a_job_that_tries_again_is_not_left_over_for_the_canary():
    async with running() as bench:
        work = await proven(bench, jobTargetRef=NO_RETRIES | {"backoffLimit": 3}, maxReplicaCount=1)
        bench.controllers.pace.boot = bench.controllers.pace.work = FOR_EVER
        take, end = bench.controllers._take, bench.controllers.end
        bench.queue.push()
        await sleep(5)
        take(*bench.pods())
        await sleep(5)
        end(*bench.pods(), "Failed")
        await sleep(5)
        bench.edit(work, maxReplicaCount=2)
        bench.queue.push()
        await sleep(5)
        again, other = bench.pods()
        bench.deploy(work, "v2", maxReplicaCount=3)
        await sleep(1)
        bench.queue.push()
        await sleep(5)
        for act, pod in ((take, other), (end, other), (take, again), (end, bench.pods()[-1])):
            act(pod)
            await sleep(3)

        assert handled(bench) == {IMAGE: 3}
        assert canary(bench, work) is not None


@virtual
async def test_a_restart_does_not_prove_a_canary_that_hangs():
    async with running() as bench:
        work = await proven(bench, maxReplicaCount=1)
        bench.deploy(work, "hung")
        await sleep(1)
        bench.queue.push(3)
        await sleep(5)
        await bench.stop()
        # So that the next operator can tell when the worker started.
        bench.pods()[0]["status"]["containerStatuses"][0]["name"] = "worker"
        await sleep(300)
        bench.start()
        await sleep(100)

        assert canary(bench, work) is not None
