"""Resque is in none of the registries, so these tests write the keys as Resque 3.0 does."""

import json
import time
from datetime import datetime, timedelta, timezone

import pytest

from tests.scalers.redis.frameworks.harness import FrameworkHarness


class Resque(FrameworkHarness):
    type = "resque"

    @property
    def keys(self):
        return {"keyPrefix": self.name}

    def do(self, verb, key, *words):
        return self.data.run(verb, f"{self.name}:{key}", *words)

    async def add(self, n):
        self.do("RPUSH", f"queue:{self.name}", *['{"class":"Hold","args":[]}'] * n)

    async def take(self, n):
        for number in range(n):
            self.do("LPOP", f"queue:{self.name}")
            self.worker(f"pod-{number}:1:{self.name}", self.name)

    def worker(self, name, works_on=None, *, silent_s=0, zone_minutes=0):
        zone = timezone(timedelta(minutes=zone_minutes))
        beat = datetime.fromtimestamp(int(time.time() - silent_s), zone)
        self.do("HSET", "workers:heartbeat", name, beat.isoformat())
        self.do("SADD", "workers", name)
        if works_on:
            self.do("SET", f"worker:{name}", json.dumps({"queue": works_on, "payload": {}}))


@pytest.fixture
def kind():
    return Resque


async def test_the_workers_of_this_queues_jobs_are_named(queue):
    queue.worker("idle:1:*")
    queue.worker(f"elsewhere:1:other,{queue.name}", "other")
    queue.worker(f"busy:1:other,{queue.name}", queue.name)
    watch = queue.watch()
    assert (await watch.until(0, 1)).holders == {f"busy:1:other,{queue.name}"}
    queue.worker("idle:1:*", queue.name)
    assert (await watch.until(0, 2)).held_lag_s


async def test_nothing_waits_while_all_workers_are_paused(queue):
    await queue.add(2)
    watch = queue.watch()
    await watch.until(2, 0)
    queue.do("SET", "pause-all-workers", "true")
    await watch.until(0, 0)
    queue.do("SET", "pause-all-workers", "false")
    await watch.until(2, 0)


@pytest.mark.parametrize("zone_minutes", [0, 330, -480])
async def test_a_worker_is_dead_after_the_prune_interval_in_any_time_zone(queue, zone_minutes):
    queue.worker("pod:1:*", queue.name, silent_s=270, zone_minutes=zone_minutes)
    assert await queue.watch().numbers() == (0, 1)
    assert await queue.watch({"pruneInterval": "269s"}).numbers() == (1, 0)


async def test_dead_workers_call_for_one_worker_and_only_if_it_would_prune_them(queue):
    for name in ("a:1:*", "b:1:*"):
        queue.worker(name, queue.name, silent_s=300)
    queue.worker("c:1:other")
    watch = queue.watch()
    assert (await watch.until(1, 0)).holders == frozenset()
    queue.do("SET", "pruning_dead_workers_in_progress", "c:1:other")
    await watch.until(0, 0)
    queue.do("PEXPIRE", "pruning_dead_workers_in_progress", 100)
    await watch.until(1, 0)
    queue.worker(f"d:1:{queue.name}")
    await watch.until(0, 0)


@pytest.mark.parametrize(("own", "estimated"), [(0, False), (2, False), (1500, True)])
async def test_only_this_queues_workers_use_up_the_scan(queue, own, estimated):
    queue.do("SADD", "workers", *(f"pod:{n}:other" for n in range(3000)))
    with queue.data.client() as client, client.pipeline() as commands:
        for name in (f"pod:{n}:{queue.name}" for n in range(own)):
            commands.sadd(f"{queue.name}:workers", name)
            commands.set(f"{queue.name}:worker:{name}", json.dumps({"queue": queue.name}))
        commands.execute()
    assert bool((await queue.watch().until(0, own)).blind_spot) is estimated
