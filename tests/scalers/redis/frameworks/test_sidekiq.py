import json
import os
import socket
import time
from pathlib import Path

import pytest

from tests.scalers.redis import servers
from tests.scalers.redis.frameworks.harness import FrameworkHarness, kill
from tests.support.programs import from_apt
from tests.support.waiting import aeventually
from tests.triggers.kit import count

APP = Path(__file__).parent / "apps/sidekiq_app.rb"
pytestmark = pytest.mark.slow


def ruby_environment():
    root = from_apt("ruby-sidekiq")

    def paths(*patterns):
        return [str(path) for pattern in patterns for path in root.glob(f"usr/{pattern}")]

    libraries = "lib/ruby/vendor_ruby", "lib/ruby/[0-9]*", "lib/*-linux-*/ruby/[0-9]*"
    found = {
        "PATH": [*paths("bin"), *os.get_exec_path()],
        "LD_LIBRARY_PATH": paths("lib/*-linux-*"),
        "RUBYLIB": paths(*libraries, "share/rubygems-integration/all/gems/*/lib"),
    }
    return {name: os.pathsep.join(folders) for name, folders in found.items()}


class OwnServer(servers.Guarded):
    """All queues share some keys, so each test empties the server."""


class Sidekiq(FrameworkHarness):
    type = "sidekiq"
    marks = (pytest.mark.slow,)
    server = staticmethod(OwnServer)

    async def start(self):
        await super().start()
        self.data.run("FLUSHALL")
        self.env = ruby_environment()

    async def add(self, n, delay=0, **env):
        await self.run("ruby", APP, "add", str(n), str(delay), **self.env | env)

    async def take(self, n, *other_queues):
        return await self.spawn("ruby", APP, "work", str(n), *other_queues, **self.env)

    def schedule(self, name, times):
        jobs = {json.dumps({"queue": name, "jid": str(at)}): at for at in times}
        with self.data.client() as client:
            client.zadd("schedule", jobs)


@pytest.fixture
def kind():
    return Sidekiq


async def test_a_job_is_followed_from_its_delay_to_its_workers_death(queue):
    watch = queue.watch()
    await watch.until(0, 0)
    await queue.add(2, delay=3600)
    await queue.add(2, delay=0.1, QUEUE="other")
    await queue.add(1, delay=1)
    await watch.until(1, 0)
    worker = await queue.take(5, "other")
    reading = await watch.until(0, 1)
    [holder] = reading.holders
    assert holder.startswith(f"{socket.gethostname()}:{worker.pid}:")
    assert reading.held_lag_s > reading.stale_s == 10
    await queue.watch({"queueName": "other"}).until(0, 2)

    await kill(worker)
    queue.data.run("PEXPIRE", holder, 200)
    assert (await watch.until(0, 0)).holders == frozenset()


async def test_a_retry_waits_once_it_is_due(queue):
    await queue.run("ruby", APP, "fail", **queue.env)
    worker = await queue.take(1)
    [job] = await aeventually(lambda: queue.data.run("ZRANGE", "retry", 0, -1))
    worker.terminate()
    await worker.wait()
    watch = queue.watch()
    assert await watch.numbers() == (0, 0)
    queue.data.run("ZADD", "retry", time.time() + 0.2, job)
    await watch.until(1, 0)


async def test_a_paused_queue_has_nothing_waiting(queue):
    queue.schedule(queue.name, [1, 2])
    watch = queue.watch()
    await watch.until(2, 0)
    queue.data.run("SADD", "paused", queue.name)
    await watch.until(0, 0)
    queue.data.run("SREM", "paused", queue.name)
    await watch.until(2, 0)


async def test_a_due_job_is_found_behind_those_of_other_queues(queue):
    queue.schedule("other", range(1200))
    queue.schedule(queue.name, [2000])
    source = queue.open()
    assert [await count(source) for _ in range(4)] == [0, 0, 1, 1]
    assert "too low" in (await source.read()).blind_spot


async def test_held_jobs_are_estimated_for_more_processes_than_one_read_looks_at(queue):
    with queue.data.client() as client, client.pipeline() as commands:
        for n in range(1500):
            commands.sadd("app:processes", n)
            commands.hset(f"app:{n}", mapping={"info": "{}", "busy": 1})
            commands.hset(f"app:{n}:work", "thread", json.dumps({"queue": queue.name}))
        commands.execute()
    assert "estimated" in (await queue.watch({"keyPrefix": "app"}).until(0, 1500)).blind_spot


async def test_a_short_schedule_is_always_read_from_its_start(queue):
    queue.schedule("other", range(3))
    source = queue.open()
    assert await count(source) == 0
    queue.data.run("DEL", "schedule")
    queue.schedule(queue.name, range(5))
    reading = await source.read()
    assert (reading.count, reading.blind_spot) == (5, "")


async def test_the_server_tracks_no_key_of_a_process_that_has_ended(queue):
    watch, info = queue.watch(), json.dumps({"queues": [queue.name]})
    await watch.until(0, 0)
    before = queue.data.run("INFO")["tracking_total_keys"]
    for name in "abc":
        queue.data.run("HSET", name, "info", info, "busy", 2)
        queue.data.run("SADD", "processes", name)
        assert (await watch.until(0, 2)).holders == {name}
        queue.data.run("SREM", "processes", name)
        await watch.until(0, 0)
        queue.data.run("DEL", name)
    assert queue.data.run("INFO")["tracking_total_keys"] == before
