"""A canary is judged rightly when the evidence is late, gone, or could be another Job's."""

from asyncio import sleep

import pytest
from msgspec.structs import replace

from tests.fault_simulation.store import image_of
from tests.fault_simulation.virtual_time import elapsed, later, virtual
from tests.scaledjob.reconciler.kit import running
from tests.scaledjob.reconciler.test_canary import (
    CANARY,
    NO_RETRIES,
    canary,
    handled,
    proven,
    records,
)
from tests.support.manifests import IMAGE

FOR_EVER = (10_000, 10_000)


def proven_image(bench):
    stored = [record["proven"] for record in records(bench) if "proven" in record]
    return image_of(stored[-1]["jobTargetRef"]["template"]["spec"]) if stored else None


def holding(bench):
    """From now on, a worker takes a message only when the test calls what this returns."""
    bench.controllers.pace.boot = bench.controllers.pace.work = FOR_EVER
    return bench.controllers._take


@virtual
async def test_a_crash_that_the_watch_has_yet_to_show_proves_nothing():
    async with running() as bench:
        work = await proven(bench, rollout=CANARY | {"provenAfter": "15s"})
        bench.controllers.pace.work = FOR_EVER
        bench.deploy(work, "v2")
        await sleep(1)
        bench.queue.push()
        await sleep(5)
        bench.link.silent_until["pods"] = bench.link.silent_until["jobs"] = elapsed() + 25
        bench.controllers.end(*bench.pods(), "Failed")
        bench.queue.push(-1)
        await sleep(60)

        assert (proven_image(bench), canary(bench, work).failures) == (IMAGE, 1)


@pytest.mark.parametrize("restarts", [False, True])
@virtual
async def test_a_failed_canary_is_counted_before_it_expires(restarts):
    def expire(kind, change, job):
        ended = kind == "jobs" and change == "MODIFIED" and "conditions" in job["status"]
        if ended and job["spec"]["ttlSecondsAfterFinished"] == 0:
            later(0.01, lambda: bench.store.has("jobs", job) and bench.controllers.delete_job(job))

    async with running() as bench:
        bench.store.listeners.append(expire)
        work = await proven(bench, jobTargetRef=NO_RETRIES | {"ttlSecondsAfterFinished": 0})
        bench.queue.latency_s = 0.001 if restarts else 5
        bench.deploy(work, "broken")
        bench.queue.push(20)
        for _ in range(30):
            await sleep(0.5)
            if restarts:
                await bench.stop()
            await sleep(8)
            if restarts:
                bench.start()
        await sleep(30)

        assert handled(bench) == {"broken": 3, IMAGE: 17}
        assert bench.store.all("jobs") == []


@virtual
async def test_a_take_that_was_put_down_to_the_wrong_job_is_not_left_over_for_the_canary():
    async with running() as bench:
        work, take = await proven(bench), holding(bench)
        bench.queue.push(3)
        bench.edit(work, maxReplicaCount=2)
        await sleep(5)
        slow, quick = bench.pods()
        take(quick)
        await sleep(2)
        bench.deploy(work, "v2")
        bench.controllers.end(quick)
        await sleep(5)
        take(slow)
        await sleep(2)
        bench.controllers.end(bench.pods()[-1])
        await sleep(5)

        assert (handled(bench), proven_image(bench)) == ({IMAGE: 2}, IMAGE)


@virtual
async def test_a_first_template_is_not_proven_by_one_jobs_take_and_anothers_success():
    async with running() as bench:
        bench.queue.tells, take = "everything", holding(bench)
        bench.add(waiting=2, rollout=CANARY, jobTargetRef=NO_RETRIES)
        await sleep(5)
        idle, busy = bench.pods()
        take(busy)
        await sleep(2)
        bench.controllers.end(idle)
        await sleep(5)
        assert proven_image(bench) is None

        bench.controllers.end(busy)
        await sleep(5)
        assert proven_image(bench) == IMAGE


@virtual
async def test_a_message_that_goes_straight_to_a_blocked_canary_proves_it():
    async with running() as bench:
        queue, plain = bench.queue, bench.queue.reading
        queue.reading = lambda: replace(plain(), checkpoint=str(queue.taken))
        work, take = await proven(bench, "waiting"), holding(bench)
        bench.deploy(work, "v2", minReplicaCount=1)
        await sleep(10)
        queue.push()
        take(*bench.pods())
        await sleep(5)
        bench.controllers.end(bench.pods()[0])
        await sleep(5)

        assert proven_image(bench) == "v2"


@pytest.mark.parametrize("first", [False, True])
@virtual
async def test_a_length_that_stands_at_one_does_not_keep_a_good_image_waiting(first):
    async with running() as bench:
        settings = {"maxReplicaCount": 1, "rollout": CANARY}
        bench.queue.tells, bench.controllers.pace.work = "waiting", (5, 5)
        work = bench.add(**settings) if first else await proven(bench, "waiting", **settings)
        take = bench.queue.take
        bench.queue.take = lambda: take() and (bench.queue.push() or True)
        bench.deploy(work, "v2")
        bench.queue.push()
        await sleep(100)

        assert proven_image(bench) == "v2"


@virtual
async def test_a_lone_message_does_not_wait_for_ever_behind_canaries_that_leave_it():
    async with running() as bench:
        work = await proven(bench, "waiting", "accurate", maxReplicaCount=1)
        bench.deploy(work, "lazy")
        bench.queue.push()
        await sleep(60)

        assert (handled(bench), proven_image(bench)) == ({IMAGE: 1}, IMAGE)


@virtual
async def test_two_edits_in_a_failover_do_not_lose_the_proven_template():
    async with running() as bench:
        work = await proven(bench, successfulJobsHistoryLimit=0)
        await bench.stop()
        bench.deploy(work, "broken")
        bench.edit(work, maxReplicaCount=5)
        bench.start()
        bench.queue.push(12)
        await sleep(100)

        assert handled(bench) == {"broken": 3, IMAGE: 9}
