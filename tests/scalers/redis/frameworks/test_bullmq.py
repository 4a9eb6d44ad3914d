import pytest

from tests.scalers.redis.frameworks.harness import kill
from tests.scalers.redis.frameworks.libraries import BullMq


@pytest.fixture
def kind():
    return BullMq


async def test_a_delayed_job_counts_from_when_it_falls_due(queue):
    await queue.add(4, delay_s=3600)
    watch = queue.watch()
    assert not (await watch.until(0, 0)).active
    await queue.add(1, name="soon", seconds=0, delay_s=0.5)
    await watch.until(1, 0)
    assert await queue.work_once() == ["started soon0", "finished soon0"]
    assert (await watch.until(0, 0)).taken == 1


async def test_a_killed_workers_job_waits_once_its_lock_ends(queue):
    await queue.add(1, seconds=0)
    watch = queue.watch()
    worker = await queue.take(1, name="pod-a", lockDuration=1000, stalledInterval=500)
    assert (await watch.until(0, 1)).holders == {"pod-a"}
    await kill(worker)
    assert (await watch.until(1, 0)).holders == set()
    assert await queue.work_once() == ["started task0", "finished task0"]
    await watch.until(0, 0)


async def test_jobs_with_a_priority_wait_and_paused_ones_do_not(queue):
    queue.keys = {"keyPrefix": "other"}
    await queue.add(2, priority=3)
    await queue.add(1)
    watch = queue.watch()
    await queue.take(1)
    assert (await watch.until(2, 1)).holders is None
    await queue.do("await queue.pause()")
    await watch.until(0, 1)
    await queue.do("await queue.resume()")
    await watch.until(2, 1)


async def test_no_more_wait_than_the_global_concurrency_lets_start(queue):
    await queue.add(9)
    await queue.do("await queue.setGlobalConcurrency(3)")
    watch = queue.watch()
    await watch.until(3, 0)
    await queue.take(2)
    await watch.until(1, 2)


@pytest.mark.parametrize("set_by", ["the queue", "the workers"])
@pytest.mark.slow
async def test_no_more_wait_than_a_rate_limit_lets_start(queue, set_by):
    await queue.add(9)
    if set_by == "the queue":
        await queue.do("await queue.setGlobalRateLimit(2, 1500)")
    watch = queue.watch({"limiterMax": 2} if set_by == "the workers" else {})
    await watch.until(2, 0)
    await queue.take(2, limiter={"max": 2, "duration": 1500})
    await watch.until(0, 2)
    await watch.until(2, 2)


async def test_takes_that_no_read_saw_are_counted_or_else_unknown(queue):
    source = queue.open()

    async def taken_after(jobs):
        await queue.do(
            f"await queue.addBulk(Array({jobs}).fill({{name: 'job'}})); let left = {jobs};"
            " const worker = new Worker(queue.name, async () => {}, {...options, concurrency: 20});"
            " await new Promise((end) => worker.on('completed', () => --left || end()));"
            " await worker.close()"
        )
        reading = await source.read()
        assert reading.count == 0
        return reading.taken

    assert (await source.read()).taken == 0
    assert await taken_after(3) == 3
    assert await taken_after(400) is None
    before = (await source.read()).taken
    assert await taken_after(2) == before + 2
    await queue.do("await queue.trimEvents(0); await queue.obliterate()")
    assert await taken_after(2) is None
