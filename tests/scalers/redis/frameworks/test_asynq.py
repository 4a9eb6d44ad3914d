"""Asynq is in none of the registries, so these tests write the keys as Asynq 0.26 does."""

import time
import uuid

import pytest

from jobtide.scalers.redis.frameworks import asynq
from tests.scalers.harnesses.redis import InCluster
from tests.scalers.redis.frameworks.harness import FrameworkHarness
from tests.support.waiting import aeventually
from tests.triggers.kit import count


class Asynq(FrameworkHarness):
    type = "asynq"

    def key(self, end):
        return f"asynq:{{{self.name}}}:{end}"

    def task(self):
        task = str(uuid.uuid4())
        self.data.run("HSET", self.key(f"t:{task}"), "msg", "a task")
        return task

    def put(self, end, in_s, task=None):
        self.data.run("ZADD", self.key(end), int(time.time() + in_s), task or self.task())

    async def add(self, n):
        self.data.run("LPUSH", self.key("pending"), *(self.task() for _ in range(n)))

    async def take(self, n):
        tasks = [
            self.data.run("RPOPLPUSH", self.key("pending"), self.key("active")) for _ in range(n)
        ]
        for task in tasks:
            self.put("lease", 30, task)
        return tasks

    def beat(self, server, task):
        self.data.run("ZADD", "asynq:workers", int(time.time() + 10), f"asynq:workers:{{{server}}}")
        self.data.run("HSET", f"asynq:workers:{{{server}}}", task, "a worker")


class AsynqInCluster(InCluster, Asynq):
    pass


@pytest.fixture
def kind():
    return Asynq


async def test_scheduled_tasks_and_retries_wait_once_they_are_due(queue):
    watch = queue.watch()
    await watch.until(0, 0)
    for end in ("scheduled", "retry"):
        queue.put(end, 3600)
        queue.put(end, 1)
    await watch.until(2, 0)
    queue.data.run("SET", queue.key("paused"), int(time.time()))
    await watch.until(0, 0)
    queue.data.run("DEL", queue.key("paused"))
    await watch.until(2, 0)


async def test_a_task_waits_once_a_server_would_take_over_its_lease(queue):
    queue.put("lease", -10)
    queue.put("lease", -29)
    queue.put("lease", -100, "deleted")
    await queue.watch().until(1, 1)


@pytest.mark.parametrize("kind", [Asynq, AsynqInCluster])
async def test_the_servers_that_run_this_queues_tasks_are_named(queue, monkeypatch):
    monkeypatch.setattr(asynq, "_LIST_AGAIN_S", 0.1)
    await queue.add(2)
    first, second = await queue.take(2)
    queue.beat("pod-a:1:id", first)
    queue.beat("pod-b:1:id", "of another queue")
    watch = queue.watch()
    assert (await watch.until(0, 2)).holders == {"pod-a:1:id"}
    queue.data.run("ZREM", queue.key("lease"), first)
    assert not (await watch.until(0, 1)).holders
    queue.beat("pod-c:1:id", second)

    async def holders():
        return (await watch.until(0, 1)).holders

    await aeventually(holders, {"pod-c:1:id"})


async def test_a_server_with_many_other_tasks_stays_named(queue, monkeypatch):
    monkeypatch.setattr(asynq, "_LIST_AGAIN_S", 0)
    await queue.add(1)
    queue.beat("wide:1:id", *await queue.take(1))
    source = queue.open()
    assert (await source.read()).holders == {"wide:1:id"}
    queue.data.run("HSET", "asynq:workers:{wide:1:id}", *range(400))
    for _ in range(5):
        assert (await source.read()).holders == {"wide:1:id"}


async def test_the_count_does_not_depend_on_the_list_of_servers(queue):
    queue.put("lease", 30)
    queue.beat(f"{queue.name}:1:id", "a task")
    queue.data.run("SET", f"asynq:workers:{{{queue.name}:1:id}}", "not a hash", "EX", 60)
    queue.stack.callback(queue.data.run, "DEL", "asynq:workers")
    assert (await queue.watch().until(0, 1)).holders is None


@pytest.mark.parametrize(
    ("keys", "waiting"),
    [
        ({}, 0),
        ({"groupGracePeriod": "10s"}, 1),
        ({"groupMaxDelay": "80s"}, 1),
        ({"groupMaxDelay": "5m"}, 0),
        ({"groupMaxSize": 2}, 2),
        ({"groupMaxSize": 6}, 0),
    ],
)
async def test_a_group_waits_once_a_server_would_aggregate_it(queue, keys, waiting):
    queue.data.run("SADD", queue.key("groups"), "mail")
    for age_s in (100, 50, 40, 30, 20):
        queue.put("g:mail", -age_s)
    assert await count(queue.open(keys)) == waiting
