import json
import time
from pathlib import Path

import pytest

from tests.scalers.redis.frameworks.harness import FrameworkHarness, kill
from tests.support.programs import from_pypi
from tests.support.waiting import aeventually
from tests.triggers.kit import count

APP = Path(__file__).parent / "apps/dramatiq_app.py"


class Dramatiq(FrameworkHarness):
    type = "dramatiq"

    @property
    def keys(self):
        return {"keyPrefix": self.name}

    def app(self, *words):
        return from_pypi("dramatiq[redis]==2.2.1"), APP, *map(str, words)

    async def add(self, n, delay=0):
        await self.run(*self.app("add", n, delay))

    async def take(self, n, **env):
        return await self.spawn(*self.app("work", n), **env)

    def key(self, end):
        return f"{self.name}:{self.name}{end}"

    def delay(self, messages):
        with self.data.client() as client:
            client.hset(self.key(".DQ.msgs"), mapping=messages)
            client.rpush(self.key(".DQ"), *messages)

    def age_heartbeats(self, seconds):
        key = f"{self.name}:__heartbeats__"
        for worker in self.data.run("ZRANGE", key, 0, -1):
            self.data.run("ZADD", key, (time.time() - seconds) * 1000, worker)


def due_in(seconds):
    return json.dumps({"options": {"eta": (time.time() + seconds) * 1000}})


@pytest.fixture
def kind():
    return Dramatiq


async def test_a_message_is_followed_from_its_delay_to_a_second_worker(queue):
    watch = queue.watch()
    await watch.until(0, 0)
    await queue.add(2, delay=3600)
    await queue.add(1, delay=1)
    await watch.until(1, 0)
    worker = await queue.take(3)
    await watch.until(0, 1)

    await kill(worker)
    queue.age_heartbeats(59)
    watch = queue.watch()
    assert "maintenance_chance" in (await watch.until(1, 0)).blind_spot
    await queue.take(3, MAINTENANCE_CHANCE="1000000")
    await watch.until(0, 1)


async def test_a_delayed_message_that_died_with_its_worker_waits_once_it_can_be_requeued(queue):
    await queue.add(1, delay=3600)
    worker = await queue.take(1)
    await aeventually(lambda: queue.data.run("LLEN", queue.key(".DQ")), 0)
    await kill(worker)
    [message] = queue.data.run("HKEYS", queue.key(".DQ.msgs"))
    queue.data.run("HSET", queue.key(".DQ.msgs"), message, due_in(-1))
    queue.delay({"later": due_in(3600)})
    queue.age_heartbeats(30)
    assert await count(queue.open()) == 0
    assert await count(queue.open({"heartbeatTimeout": "20s"})) == 1


async def test_a_due_message_is_found_among_more_than_one_read_looks_at(queue):
    queue.delay({str(n): due_in(3600) for n in range(3500)})
    with queue.data.client() as client:
        *_, (last, _) = client.hscan_iter(queue.key(".DQ.msgs"), count=5)
        client.hset(queue.key(".DQ.msgs"), last, due_in(-1))
    source = queue.open()
    assert [await count(source) for _ in range(6)] == [0, 0, 0, 1, 1, 1]
    assert "counted late" in (await source.read()).blind_spot


async def test_a_delayed_message_that_is_not_json_counts_as_due(queue):
    queue.delay({"pickled": b"\x80\x04"})
    assert "JSON" in (await queue.watch().until(1, 0)).blind_spot


async def test_a_message_that_no_list_or_worker_has_is_not_counted(queue):
    for end in (".msgs", ".DQ.msgs"):
        queue.data.run("HSET", queue.key(end), "lost", due_in(-1))
    assert await count(queue.open()) == 0


async def test_a_dead_worker_is_found_behind_many_dead_producers(queue):
    with queue.data.client() as client:
        client.zadd(f"{queue.name}:__heartbeats__", {str(n): n for n in range(3000)})
        client.sadd(f"{queue.name}:__acks__.0.{queue.name}", "one")
        client.hset(queue.key(".msgs"), "one", "{}")
    await queue.watch().until(1, 0)
