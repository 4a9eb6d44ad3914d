import asyncio
import contextlib

import pytest

from tests.scalers.redis import servers
from tests.support.process import free_port
from tests.support.servers import RedisServer
from tests.support.waiting import aeventually
from tests.triggers.kit import count

LOGIN = {"password": servers.PASSWORD, "sentinelPassword": servers.SENTINEL_PASSWORD}


@pytest.fixture
def nodes(shared_server):
    return shared_server(servers.cluster)


async def test_a_dead_seed_is_passed_over(triggers, nodes, name):
    addresses = f"127.0.0.1:{free_port()}, {nodes[0].address}"
    nodes[1].run("RPUSH", name, "a")
    source = triggers.open("redis-cluster", {"addresses": addresses, "listName": name}, LOGIN)
    assert (await count(source), source.endpoint) == (1, nodes[1].address)


async def test_a_cluster_read_as_one_server_names_the_right_type(triggers, nodes, name):
    error = await triggers.error("redis", {"address": nodes[0].address, "listName": name}, LOGIN)
    assert "use a redis-cluster type" in str(error)


async def test_a_key_is_followed_while_its_slot_moves_and_signals_after(triggers, tmp_path):
    with servers.cluster(tmp_path) as (new, old):
        slot = old.run("CLUSTER", "KEYSLOT", "work")
        old_id, new_id = (node.run("CLUSTER", "MYID") for node in (old, new))
        old.run("RPUSH", "work", "a", "b")
        signal = asyncio.Event()
        metadata = {"addresses": old.address, "listName": "work"}
        source = triggers.open("redis-cluster", metadata, LOGIN, signal=signal.set)
        assert await count(source) == 2
        new.run("CLUSTER", "SETSLOT", slot, "IMPORTING", old_id)
        old.run("CLUSTER", "SETSLOT", slot, "MIGRATING", new_id)
        old.run("MIGRATE", new.host, new.port, "work", 0, 20000, "AUTH", servers.PASSWORD)
        assert await count(source) == 2
        for node in (new, old):
            node.run("CLUSTER", "SETSLOT", slot, "NODE", new_id)
        assert (await count(source), source.endpoint) == (2, new.address)
        signal.clear()
        new.run("RPUSH", "work", "c")
        await aeventually(signal.is_set)


async def test_sentinel_is_asked_again_when_the_master_goes(triggers, tmp_path):
    with servers.sentinel(tmp_path) as (sentinel, old), servers.Guarded(tmp_path) as new:
        metadata = {"addresses": sentinel.address, "sentinelMaster": "main", "listName": "work"}
        source = triggers.open("redis-sentinel", metadata, LOGIN)
        assert (await count(source), source.endpoint) == (0, old.address)
        new.run("RPUSH", "work", "a")
        old.kill()
        with sentinel.client(password=servers.SENTINEL_PASSWORD) as client:
            client.sentinel_remove("main")
            assert "check sentinelMaster" in await aeventually(lambda: complaint(source))
            client.sentinel_monitor("main", new.host, new.port, 1)
        assert (await count(source), source.endpoint) == (1, new.address)


async def complaint(source):
    return "Sentinel" in (told := str(await count(source))) and told


@pytest.mark.parametrize("type", ["redis", "redis-cluster", "redis-sentinel"])
async def test_a_password_is_harmless_where_none_is_needed(triggers, tmp_path, type):
    with contextlib.ExitStack() as stack:
        clustered = ["--cluster-enabled", "yes"] * (type == "redis-cluster")
        entry = stack.enter_context(RedisServer(tmp_path, *clustered))
        client = stack.enter_context(entry.client())
        if clustered:
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
            await aeventually(lambda: "state:ok" in client.execute_command("CLUSTER", "INFO"))
        if type == "redis-sentinel":
            config = f"sentinel monitor main {entry.host} {entry.port} 1"
            entry = stack.enter_context(RedisServer(tmp_path, "--sentinel", config=config))
        client.rpush("work", "a")
        metadata = {"address": entry.address, "sentinelMaster": "main", "listName": "work"}
        assert await count(triggers.open(type, metadata, LOGIN)) == 1
