"""Pushes that go straight to workers that are blocked on an empty list."""

import asyncio
import contextlib

import pytest

from jobtide.api.policy import Policy
from jobtide.api.scaledjob.model import Scaling
from jobtide.scalers.redis.resp import command
from tests.scalers.redis import servers
from tests.support.servers import RedisServer
from tests.support.waiting import aeventually


class Scene:
    """A server of its own, since the list of clients shows every test that uses one."""

    def __init__(self, server, triggers, stack):
        self.server, self.triggers, self._stack = server, triggers, stack
        self.client = stack.enter_context(server.client())
        self.metadata = {"address": server.address}

    async def open(self, spares=5, key="work", parameters=None, type="redis"):
        source = self.triggers.open(
            type,
            self.metadata | {"listName": key},
            parameters,
            signal=lambda: None,
            scaling=Scaling(min_replicas=spares),
        )
        await source.read()
        return source

    async def block(self, count, *words, first=()):
        """Gives each worker's reader and writer."""
        want = self.client.info("clients")["blocked_clients"] + count
        workers = []
        for _ in range(count):
            reader, writer = await asyncio.open_connection(self.server.host, self.server.port)
            self._stack.callback(writer.close)
            writer.write(command(*first) * bool(first) + command(*words or ("BLPOP", "work", "0")))
            workers.append((reader, writer))
        await aeventually(lambda: self.client.info("clients")["blocked_clients"], want)
        return workers

    def in_database(self, number):
        return self._stack.enter_context(self.server.client(db=number))

    def lists_of_clients(self):
        return self.client.info("commandstats").get("cmdstat_client|list", {"calls": 0})["calls"]


@pytest.fixture
async def scene(triggers, tmp_path):
    with RedisServer(tmp_path) as server, contextlib.ExitStack() as stack:
        yield Scene(server, triggers, stack)


async def settled(source):
    """A reading once every write so far has been looked into."""
    await source.read()
    if task := source._trigger.server.blocked._serving._task:
        await task
    return await source.read()


async def numbers(source):
    reading = await settled(source)
    return reading.waiting, reading.taken, reading.hints


@pytest.mark.parametrize(
    ("pushed", "want"), [(1, (0, 1, 0)), (3, (0, 3, 0)), (5, (0, 5, 0)), (7, (2, 5, 0))]
)
async def test_each_worker_that_one_push_serves_is_a_take(scene, pushed, want):
    source = await scene.open()
    await scene.block(5)
    scene.client.rpush("work", *range(pushed))
    assert await numbers(source) == want


@pytest.mark.parametrize(
    "pop", ["BRPOP work 60", "BLMOVE work doing LEFT LEFT 0", "BLMPOP 0 2 other work LEFT"]
)
async def test_any_blocking_pop_counts(scene, pop):
    source = await scene.open()
    await scene.block(3, *pop.split())
    scene.client.rpush("work", *range(3))
    assert await numbers(source) == (0, 3, 0)


async def test_pushes_in_quick_succession_count_each_worker_once(scene):
    source = await scene.open()
    await scene.block(5)
    for number in range(4):
        scene.client.rpush("work", number)
        await asyncio.sleep(0.01 * number)
    assert await numbers(source) == (0, 4, 0)


async def test_workers_of_other_queues_and_databases_are_no_takes(scene):
    source = await scene.open()
    await scene.block(3, "BLPOP", "other", "0")
    await scene.block(3, first=("SELECT", "1"))
    await scene.block(5)
    scene.in_database(1).rpush("work", *range(3))
    scene.client.rpush("work", *range(2))
    assert await numbers(source) == (0, 2, 0)


async def test_workers_whose_pops_another_lists_length_shows_are_no_takes(scene):
    scene.client.rpush("other", *range(9))
    source, other = await scene.open(), await scene.open(0, "other")
    await scene.block(5)
    for _ in range(3):
        scene.in_database(0).blpop("other")
    await other.read()
    scene.client.rpush("work", *range(2))
    assert await numbers(source) == (0, 2, 0)


async def test_lists_that_are_served_together_get_a_hint_each_and_say_why(scene):
    sources = [await scene.open(), await scene.open(key="other")]
    await scene.block(5)
    await scene.block(5, "BLPOP", "other", "0")
    scene.client.pipeline().rpush("work", 1).rpush("other", 1, 2, 3).execute()
    for source in sources:
        assert await numbers(source) == (0, 0, 1)
        assert "a database of its own" in (await source.read()).blind_spot


async def test_more_served_than_there_are_spares_is_only_a_hint(scene):
    source = await scene.open(2)
    await scene.block(2)
    await scene.block(4, "BLPOP", "other", "0")
    scene.client.pipeline().rpush("other", *range(4)).rpush("work", 1).execute()
    assert await numbers(source) == (0, 0, 1)


@pytest.mark.parametrize("blocked", [5, 2, 8])
async def test_writes_in_another_database_give_no_hint_while_workers_stay_blocked(scene, blocked):
    source, foreign = await scene.open(), scene.in_database(1)
    await scene.block(blocked)
    for number in range(10):
        foreign.rpush("work", number)
        assert await numbers(source) == (0, 0, 0)


@pytest.mark.parametrize("neighbours", [0, 3])
async def test_a_worker_that_hangs_up_leaves_a_hint_and_a_reason(scene, neighbours):
    source = await scene.open()
    [(_, first), *_] = await scene.block(5)
    await scene.block(neighbours, "BLPOP", "other", "0")
    first.write(command("QUIT"))
    scene.client.rpush("work", 1)
    assert await numbers(source) == (0, 0, 1)
    assert "stays open and quiet" in (await source.read()).blind_spot
    scene.client.rpush("work", 2)
    assert await numbers(source) == (0, 1, 1)
    assert not (await source.read()).blind_spot


async def test_clients_are_listed_only_for_a_write_to_an_empty_list_with_spares(scene):
    scene.client.rpush("full", 1)
    sources = [await scene.open(0), await scene.open(key="idle"), await scene.open(key="full")]
    await scene.block(2)
    scene.client.rpush("work", 1, 2)
    scene.client.rpush("full", 2)
    assert [await numbers(each) for each in sources] == [(0, 0, 1), (0, 0, 0), (2, 0, 0)]
    assert scene.lists_of_clients() == 0


@pytest.mark.parametrize(
    ("rights", "hints", "advice"),
    [(["+client|tracking"], 2, "Allow +client|list"), ([], None, "Allow +client|tracking")],
)
async def test_a_refusal_leaves_hints_and_names_the_right(scene, rights, hints, advice):
    scene.client.execute_command("ACL", "SETUSER", "u", "on", ">secret", "~*", "+llen", *rights)
    source = await scene.open(parameters={"username": "u", "password": "secret"})
    await scene.block(5)
    for _ in range(2):
        scene.client.rpush("work", 1, 2)
        reading = await settled(source)
    assert (reading.count, reading.hints) == (0, hints)
    assert advice in reading.blind_spot
    assert {entry["count"] for entry in scene.client.acl_log()} == {1}


async def test_a_list_of_clients_that_is_too_large_fails_no_read(scene):
    scene.triggers.policy = Policy(max_reply_bytes=1000)
    source = await scene.open()
    await scene.block(5)
    scene.client.rpush("work", *range(6))
    assert await numbers(source) == (1, 0, 0)
    assert source.signals
    assert "too large" in (await source.read()).blind_spot


async def test_a_cluster_is_asked_at_the_node_that_has_the_list(triggers, tmp_path):
    with servers.cluster(tmp_path) as (seed, owner), contextlib.ExitStack() as stack:
        scene = Scene(owner, triggers, stack)
        scene.metadata = {"address": seed.address}
        source = await scene.open(parameters={"password": servers.PASSWORD}, type="redis-cluster")
        await scene.block(3, first=("AUTH", servers.PASSWORD))
        scene.client.rpush("work", *range(3))
        assert await numbers(source) == (0, 3, 0)
