import socket
import time

import pytest

from jobtide.scalers.redis.frameworks import rq
from tests.scalers.redis.frameworks.harness import kill
from tests.scalers.redis.frameworks.libraries import Rq, python
from tests.support.waiting import aeventually


@pytest.fixture
def kind():
    return Rq


async def abandon(queue, watch, count):
    """Workers take these jobs and die. Their leases, of 90 s, are cut short."""
    waiting, _ = await watch.numbers()
    workers = await queue.take(count)
    await watch.until(waiting - count, count)
    await wait_until_started(queue)
    for worker in workers:
        await kill(worker)
    started = f"rq:wip:{queue.name}"
    for member in queue.data.run("ZRANGE", started, 0, -1):
        queue.data.run("ZADD", started, time.time() + 0.3, member)


async def wait_until_started(queue):
    await aeventually(lambda: queue.data.run("LLEN", f"rq:queue:{queue.name}:intermediate"), 0)


async def test_a_scheduled_job_wakes_the_trigger_when_it_falls_due(queue):
    await queue.add(4, delay_s=3600)
    watch = queue.watch()
    assert await watch.numbers() == (0, 0)
    await queue.add(1, name="soon", seconds=0, delay_s=1)
    await watch.until(1, 0)
    assert await queue.work_once() == ["started soon0", "finished soon0"]
    await watch.until(0, 0)


async def test_a_busy_workers_host_is_the_holder(queue):
    watch = queue.watch()
    await queue.add(2)
    assert (await watch.until(2, 0)).holders == set()
    await queue.take(1)
    assert (await watch.until(1, 1)).holders == {socket.gethostname()}


@pytest.mark.slow
async def test_a_dead_workers_job_waits_once_its_lease_ends(queue):
    await queue.add(1, seconds=1, retries=1)
    watch = queue.watch()
    await abandon(queue, watch, 1)
    assert (await watch.until(1, 0)).holders == set()
    assert await queue.work_once() == ["started task0", "finished task0"]
    await watch.until(0, 0)


@pytest.mark.slow
async def test_one_worker_is_enough_for_abandoned_jobs_that_only_fail(queue):
    await queue.add(2)
    watch = queue.watch()
    await abandon(queue, watch, 2)
    await watch.until(1, 0)
    assert await queue.work_once() == ["the queue is empty"]
    await watch.until(0, 0)
    assert queue.data.run("ZCARD", f"rq:failed:{queue.name}") == 2


async def test_a_job_whose_worker_died_at_its_pop_gets_the_two_clean_ups_it_needs(
    queue, monkeypatch
):
    monkeypatch.setattr(rq, "_POPPED_S", 0.2)
    await queue.add(1, seconds=0, retries=1)
    await queue.do("job, _ = queue.dequeue_any([queue], None, connection=connection)")
    watch = queue.watch()
    assert await watch.numbers() == (0, 0)
    await watch.until(1, 0)
    await queue.do("rq.Worker([queue], connection=connection).clean_registries()")
    await watch.until(0, 0)
    [noted] = queue.data.run("KEYS", f"*{queue.name}*first_seen*")
    queue.data.run("SET", noted, time.time() - 60.7)
    await watch.until(1, 0)
    assert await queue.work_once() == ["started task0", "finished task0"]
    await watch.until(0, 0)


async def test_due_jobs_do_not_wait_while_a_dead_scheduler_has_the_lock(queue):
    [worker] = await queue.take(1, with_scheduler=True)
    lock = f"rq:scheduler-lock:{queue.name}"
    await aeventually(lambda: queue.data.run("EXISTS", lock))
    await kill(worker)
    await queue.add(1, delay_s=-5)
    queue.data.run("PEXPIRE", lock, 1000)
    watch = queue.watch()
    assert await watch.numbers() == (0, 0)
    await watch.until(1, 0)


async def test_nothing_waits_while_workers_are_suspended(queue):
    queue.keys = {"keyPrefix": queue.name}
    await queue.add(2)
    watch = queue.watch()
    await watch.until(2, 0)
    await queue.do("rq.suspension.suspend(connection, ttl=1)")
    await watch.until(0, 0)
    await watch.until(2, 0)


async def test_a_dependent_job_that_a_dead_worker_left_ready_waits_for_a_clean_up(queue):
    await queue.do(
        "first = queue.create_job('worker.handle'); first.save();"
        " job = queue.enqueue('worker.handle', 'second', 0, depends_on=first)"
    )
    watch = queue.watch()
    assert await watch.numbers() == (0, 0)
    await queue.do("queue.ready_job_registry.register_jobs([job], connection)")
    await watch.until(1, 0)

    await queue.do("assert queue.acquire_maintenance_lock()")
    queue.data.run("PEXPIRE", f"rq:clean_registries:{queue.name}", 500)
    watch = queue.watch()
    assert await watch.numbers() == (0, 0)
    await watch.until(1, 0)
    assert await queue.work_once() == ["started second", "finished second"]
    await watch.until(0, 0)


async def test_the_server_is_not_left_tracking_a_key_for_each_job(queue):
    source, popped = queue.watch().source, f"rq:queue:{queue.name}:intermediate"
    await source.read()
    before = queue.data.run("INFO")["tracking_total_keys"]
    for job in range(20):
        queue.data.run("RPUSH", popped, job)
        await source.read()
        queue.data.run("DEL", popped)
    assert queue.data.run("INFO")["tracking_total_keys"] <= before


async def test_the_examples_worker_takes_no_job_after_sigterm_as_it_starts(queue):
    await queue.add(1, seconds=0)
    code = (
        "import rq, runpy, signal; signals = [signal.SIGTERM];"
        " rq.Worker.clean_registries = lambda _: signals and signal.raise_signal(signals.pop());"
        " runpy.run_module('worker', run_name='__main__')"
    )
    await queue.run(python(), "-c", code, **queue.env)
    assert await queue.watch().numbers() == (1, 0)
