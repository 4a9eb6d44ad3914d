"""Two readings share a checkpoint only if nothing was taken in between, on each Redis."""

import asyncio
import contextlib

import pytest

from jobtide.api.scaledjob.model import Scaling
from jobtide.triggers import TriggerError
from tests.scalers.redis import servers
from tests.scalers.redis.test_lag import redis_server  # noqa: F401
from tests.support.servers import RedisServer
from tests.support.waiting import aeventually, eventually
from tests.triggers.kit import Triggers

SPARES = Scaling(min_replicas=2)
LOGIN = {"password": servers.PASSWORD, "sentinelPassword": servers.SENTINEL_PASSWORD}
either_strategy = pytest.mark.parametrize("signal", [None, lambda: None], ids=["polls", "signals"])


async def checkpoint(source):
    with contextlib.suppress(TriggerError):
        return (await source.read()).checkpoint


async def hand_over(client, take, push):
    """Pushes once a worker is blocked, so that the queue's length never changes."""
    worker = asyncio.create_task(asyncio.to_thread(take))
    await aeventually(lambda: client.info("clients")["blocked_clients"], 1)
    push()
    assert await worker


@either_strategy
async def test_a_push_handed_to_a_blocked_worker_changes_a_lists(
    triggers, client, listed, name, signal
):
    source = triggers.open("redis", listed, signal=signal, scaling=SPARES)
    seen = [await checkpoint(source)]
    for _ in range(3):
        client.rpush(f"{name}-other", "a")
        assert await checkpoint(source) == seen[-1]
        await hand_over(client, lambda: client.brpop(name), lambda: client.lpush(name, "a"))
        seen.append(await checkpoint(source))
    assert all(seen)
    assert len(set(seen)) == 4


async def test_tracking_for_spares_changes_nothing_else_that_a_poll_sees(triggers, listed):
    source = triggers.open("redis", listed, scaling=SPARES)
    reading = await source.read()
    assert (reading.taken, reading.hints, source.wakeup) == (None, None, "polling only")


@either_strategy
@pytest.mark.parametrize("loss", ["CLIENT KILL TYPE normal", "FLUSHALL"])
async def test_a_take_after_tracking_was_lost_changes_it(
    triggers, client, listed, name, signal, loss
):
    source = triggers.open("redis", listed, signal=signal, scaling=SPARES)
    before = await checkpoint(source)
    client.execute_command(*loss.split())
    client.pipeline().lpush(name, "a").rpop(name).execute()
    assert await aeventually(lambda: checkpoint(source)) != before


async def test_it_passes_to_a_trigger_that_is_read_before_the_old_one_closes(triggers, listed):
    old, new = (triggers.open("redis", listed, scaling=SPARES) for _ in range(2))
    before = await checkpoint(old)
    await new.read()
    await old.aclose()
    assert before
    assert await checkpoint(new) == before


async def test_a_list_that_is_not_tracked_has_none(triggers, client, listed, name):
    client.execute_command("ACL", "SETUSER", name, "on", ">secret", "~*", "+llen")
    login = {"username": name, "password": "secret"}
    reading = await triggers.read("redis", listed, login, scaling=SPARES)
    assert (reading.count, reading.checkpoint) == (0, None)


@pytest.fixture
def stream(client, redis_server, name):  # noqa: F811
    client.xgroup_create(name, "workers", 0, mkstream=True)
    return {"address": redis_server.address, "stream": name, "consumerGroup": "workers"}


def deliver(client, name, consumer="one"):
    entry = client.xadd(name, {"a": 1})
    client.xreadgroup("workers", consumer, {name: ">"})
    return entry


async def after_a_restart(type, metadata, parameters=None):
    async with contextlib.aclosing(Triggers()) as others:
        return await checkpoint(others.open(type, metadata, parameters, scaling=SPARES))


@either_strategy
@pytest.mark.parametrize("noack", [False, True])
async def test_each_delivery_changes_a_streams(triggers, client, stream, name, signal, noack):
    def take():
        return client.xreadgroup("workers", "one", {name: ">"}, block=0, noack=noack)

    source = triggers.open("redis-streams", stream, signal=signal, scaling=SPARES)
    seen = [await checkpoint(source)]
    for _ in range(2):
        await hand_over(client, take, lambda: client.xadd(name, {"a": 1}))
        seen.append(await checkpoint(source))
    assert all(seen)
    assert len(set(seen)) == 3


async def test_a_streams_outlasts_finished_work(triggers, client, stream, name):
    entry = deliver(client, name)
    source = triggers.open("redis-streams", stream, scaling=SPARES)
    before = await checkpoint(source)
    client.xack(name, "workers", entry)
    client.xdel(name, entry)
    assert before
    assert await checkpoint(source) == before


async def test_a_streams_is_the_same_after_a_restart(client, stream, name):
    async def same():
        # The time of a take that falls on the turn of a second can come out either way.
        deliver(client, name)
        first, second = [await after_a_restart("redis-streams", stream) for _ in range(2)]
        return first and first == second

    await aeventually(same)


async def test_a_claim_changes_it_though_the_entry_is_acknowledged_at_once(
    triggers, client, stream, name
):
    entry = deliver(client, name, "dead")
    source = triggers.open("redis-streams", stream, scaling=SPARES)
    before = await checkpoint(source)
    await asyncio.sleep(0.01)
    client.xautoclaim(name, "workers", "spare", 0)
    client.xack(name, "workers", entry)
    assert await checkpoint(source) not in (None, before)


async def test_a_stream_that_is_made_again_does_not_get_its_old_one(triggers, client, stream, name):
    source = triggers.open("redis-streams", stream, scaling=SPARES)
    before = await checkpoint(source)
    deliver(client, name)
    client.delete(name)
    client.xgroup_create(name, "workers", 0, mkstream=True)
    assert await checkpoint(source) not in (None, before)
    assert await after_a_restart("redis-streams", stream) not in (None, before)


async def test_with_no_right_to_info_a_stream_has_one_only_while_nothing_can_be_claimed(
    triggers, client, stream, name
):
    client.execute_command("ACL", "SETUSER", name, "on", ">secret", "~*", "+@all", "-info")
    login = {"username": name, "password": "secret"}
    source = triggers.open("redis-streams", stream, login, scaling=SPARES)
    entry = deliver(client, name)
    assert await checkpoint(source) is None
    client.xack(name, "workers", entry)
    assert await checkpoint(source)


async def test_a_server_that_goes_back_to_a_snapshot_changes_a_streams(triggers, tmp_path):
    with RedisServer(tmp_path) as server, server.client() as client:
        client.xgroup_create("work", "workers", 0, mkstream=True)
        deliver(client, "work")
        client.save()
        metadata = {"address": server.address, "stream": "work", "consumerGroup": "workers"}
        source = triggers.open("redis-streams", metadata, scaling=SPARES)
        before = await checkpoint(source)
        deliver(client, "work")
        server.kill()
        server.start()
        assert await aeventually(lambda: checkpoint(source)) != before
        assert client.xlen("work") == 1


async def test_a_replica_has_none(triggers, tmp_path):
    with (
        RedisServer(tmp_path, "--repl-diskless-sync-delay", "0") as master,
        RedisServer(tmp_path, "--replicaof", master.host, master.port) as replica,
        master.client() as client,
        replica.client() as copy,
    ):
        client.xgroup_create("work", "workers", 0, mkstream=True)
        deliver(client, "work")
        eventually(lambda: copy.exists("work") and copy.xinfo_groups("work")[0]["pending"])
        kinds = {
            "redis": {"listName": "list"},
            "redis-streams": {"stream": "work", "consumerGroup": "workers"},
        }
        for type, metadata in kinds.items():
            metadata["address"] = replica.address
            assert (await triggers.read(type, metadata, scaling=SPARES)).checkpoint is None


async def test_a_take_on_the_node_that_a_slot_is_moving_to_is_not_missed(triggers, tmp_path):
    with servers.cluster(tmp_path) as (new, old):
        slot = old.run("CLUSTER", "KEYSLOT", "work")
        old_id, new_id = (node.run("CLUSTER", "MYID") for node in (old, new))
        metadata = {"addresses": old.address, "listName": "work"}
        source = triggers.open("redis-cluster", metadata, LOGIN, scaling=SPARES)
        assert await checkpoint(source)
        new.run("CLUSTER", "SETSLOT", slot, "IMPORTING", old_id)
        old.run("CLUSTER", "SETSLOT", slot, "MIGRATING", new_id)
        assert (await source.read()).checkpoint is None


async def test_a_master_that_sentinel_has_dropped_is_not_believed(triggers, tmp_path):
    with servers.sentinel(tmp_path) as (sentinel, _), servers.Guarded(tmp_path) as new:
        metadata = {"addresses": sentinel.address, "sentinelMaster": "main", "listName": "work"}
        source = triggers.open("redis-sentinel", metadata, LOGIN, scaling=SPARES)
        before = await checkpoint(source)
        await asyncio.sleep(1.1)
        assert before
        assert await checkpoint(source) == before
        with sentinel.client(password=servers.SENTINEL_PASSWORD) as client:
            client.sentinel_remove("main")
            client.sentinel_monitor("main", new.host, new.port, 1)
        await asyncio.sleep(1.1)
        assert await checkpoint(source) not in (None, before)
