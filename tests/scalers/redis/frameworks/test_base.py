"""What the frameworks share: topologies, rights, one connection, and a bound on each read."""

import asyncio
import json
from typing import ClassVar

import pytest

from jobtide.api.scaledjob.model import Scaling
from jobtide.scalers.redis.pace import Pace
from tests.scalers.harnesses.redis import BehindSentinel, InCluster
from tests.scalers.redis import servers
from tests.scalers.redis.frameworks import libraries
from tests.support.process import free_port
from tests.support.programs import program
from tests.support.servers import RedisServer
from tests.triggers.kit import failure

TYPES = ("celery", "rq", "bullmq")
READ_ONLY = "+eval_ro +time +@read -@dangerous +client|tracking"


class RqInCluster(InCluster, libraries.Rq):
    keys: ClassVar = {"keyPrefix": "{rq}"}
    take = None


class RqBehindSentinel(BehindSentinel, libraries.Rq):
    take = None


@pytest.fixture
def own(tmp_path):
    with RedisServer(tmp_path) as server, server.client() as client:
        client.metadata = {"address": server.address, "queueName": "q"}
        yield client


def fill(client, count, payload=""):
    """So many waiting and so many held tasks, for each of the three."""
    ids = [str(n) for n in range(count)]
    message = {"body": payload, "headers": {"eta": None}}
    client.lpush("q", *[json.dumps(message)] * count)
    client.hset("unacked", mapping=dict.fromkeys(ids, json.dumps([message, "", "q"])))
    for key in ("unacked_index", "rq:wip:q"):
        client.zadd(key, dict.fromkeys(ids, 2**32))
    for key in ("rq:queue:q", "bull:q:wait", "bull:q:active"):
        client.lpush(key, *ids)
    client.mset({f"bull:q:{n}:lock": 1 for n in ids})


@pytest.mark.parametrize("kind", [RqInCluster, RqBehindSentinel])
async def test_the_keys_choose_the_topology(queue):
    addresses = f"127.0.0.1:{free_port()},127.0.0.1:{queue.port}"
    watches = queue.watch(), queue.watch({"address": addresses})
    for watch in watches:
        await watch.until(0, 0)
    await queue.add(2)
    for watch in watches:
        await watch.until(2, 0)


@pytest.mark.parametrize("kind", [RqInCluster])
async def test_keys_in_several_slots_of_a_cluster_are_an_error_with_the_fix(queue):
    error = await failure(queue.open({"keyPrefix": "rq"}))
    assert error.setup
    assert "put a hash tag such as {rq}" in str(error)


@pytest.mark.parametrize("kind", [RqBehindSentinel])
@pytest.mark.parametrize("addresses", [1, 2])
async def test_sentinel_without_its_master_is_an_error_with_the_fix(queue, addresses):
    metadata = {"address": ",".join([f"127.0.0.1:{queue.port}"] * addresses), "queueName": "q"}
    error = await queue.triggers.error("rq", metadata, {"password": servers.SENTINEL_PASSWORD})
    assert "set sentinelMaster" in str(error)


@pytest.mark.parametrize(
    ("metadata", "fault"),
    [
        ({"address": "{0},{0}"}, "address: names several servers that are not a cluster"),
        ({"address": "{0},{0}", "databaseIndex": "1"}, "sentinelMaster: is required"),
        ({"sentinelPassword": "secret"}, "sentinelMaster: is required"),
        ({"queueName": ""}, "queueName: is required"),
        ({"queueName": "text"}, "a key does not hold what celery keeps there"),
    ],
)
async def test_a_mistake_is_named(triggers, redis_server, client, metadata, fault):
    client.set("text", "x")
    metadata = {"address": "{0}", "queueName": "q"} | metadata
    given = {key: value.format(redis_server.address) for key, value in metadata.items()}
    error = await triggers.error("celery", given)
    assert error.setup
    assert fault in str(error)


@pytest.mark.parametrize(("strategy", "count"), [("exact", 6), ("default", 6), ("accurate", 3)])
async def test_held_tasks_count_where_the_strategy_needs_them(triggers, own, strategy, count):
    fill(own, 3)
    for type in TYPES:
        metadata = own.metadata | ({"acksLate": "true"} if type == "celery" else {})
        source = triggers.open(type, metadata, scaling=Scaling(strategy=strategy))
        reading = await source.read()
        assert (reading.count, reading.target, source.warnings) == (count, 1, ())


async def test_a_user_who_may_only_read_is_enough(triggers, own):
    fill(own, 3)
    own.execute_command("ACL", "SETUSER", "reader", "on", ">word", "%R~*", *READ_ONLY.split())
    login = {"username": "reader", "password": "word"}
    for type in TYPES:
        source = triggers.open(type, own.metadata, login, signal=lambda: None)
        assert ((await source.read()).count, source.signals) == (6, True)
    for name in ("zcard", "eval_ro"):
        own.execute_command("ACL", "SETUSER", "reader", f"-{name}")
        error = await triggers.error("rq", own.metadata, login)
        assert f"ACL does not allow {name.upper()}" in str(error)


@pytest.mark.parametrize("version", ["6.2", "7.0"])
async def test_older_servers_count_and_wake_and_are_not_written_to(triggers, tmp_path, version):
    server = RedisServer(tmp_path)
    server.command[0] = program(f"redis-server@{version}")
    with server, server.client() as client:
        metadata, woken = (
            {"address": server.address, "queueName": "q"},
            [asyncio.Event() for _ in TYPES],
        )
        sources = [
            triggers.open(t, metadata, signal=e.set) for t, e in zip(TYPES, woken, strict=True)
        ]
        assert [(await source.read()).count for source in sources] == [0, 0, 0]
        fill(client, 3)
        await asyncio.wait_for(asyncio.gather(*(event.wait() for event in woken)), 30)
        changes = client.info()["rdb_changes_since_last_save"]
        assert [(await source.read()).count for source in sources] == [6, 6, 6]
        assert client.info()["rdb_changes_since_last_save"] == changes
        several = metadata | {"address": f"{server.address},{server.address}"}
        assert "not a cluster" in str(await triggers.error("rq", several))
        client.execute_command("ACL", "SETUSER", "default", "-zcard")
        assert "ACL does not allow ZCARD" in str(await failure(sources[1]))


async def test_a_thousand_triggers_share_two_connections(triggers, own):
    sources = [
        triggers.open(
            TYPES[n % 3],
            own.metadata | {"queueName": f"q{n}"},
            signal=(lambda: None) if n % 2 else None,
        )
        for n in range(1000)
    ]
    readings = await asyncio.gather(*(source.read() for source in sources))
    assert {reading.count for reading in readings} == {0}
    assert len(own.client_list()) - 1 == 2


@pytest.mark.parametrize("type", TYPES)
async def test_a_read_of_a_huge_queue_does_bounded_work_and_counts_it_all(triggers, own, type):
    fill(own, 20_000)
    source = triggers.open(type, own.metadata)
    own.config_resetstat()
    reading = await source.read()
    assert (reading.waiting, reading.held) == (20_000, 20_000)
    assert own.info()["total_commands_processed"] < 3100


async def test_large_tasks_stay_on_the_server_and_end_a_scan_early(triggers, own):
    fill(own, 20, payload="x" * 2**21)
    source = triggers.open("celery", own.metadata)
    own.config_resetstat()
    assert (await source.read()).count == 40
    stats = own.info("commandstats")
    assert (stats["cmdstat_lrange"]["calls"], stats["cmdstat_hget"]["calls"]) == (3, 3)


async def test_costly_reads_are_spaced_out(triggers, own):
    fill(own, 2000)
    sources = [triggers.open("celery", own.metadata, signal=lambda: None) for _ in range(30)]
    await asyncio.gather(*(source.read() for source in sources))
    assert max(source.min_interval_s for source in sources) > 1


async def test_polls_that_take_more_than_their_share_do_not_stop_wake_ups_for_long():
    pace = Pace()
    for _ in range(1000):
        pace.spend(1)
    assert 30 < pace.rest_s <= 60


async def test_a_plain_read_does_not_wait_for_the_scripts_of_hundreds_of_triggers(triggers, own):
    fill(own, 100)
    sources = [triggers.open("celery", own.metadata) for _ in range(200)]
    plain = triggers.open("redis", {"address": own.metadata["address"], "listName": "q"})
    await asyncio.gather(*(source.read() for source in (plain, *sources)))
    reads = [asyncio.create_task(source.read()) for source in (*sources, plain)]
    done = []
    for read in reads:
        read.add_done_callback(done.append)
    await asyncio.gather(*reads)
    assert done.index(reads[-1]) < 50


async def test_a_server_without_tracking_is_polled_and_one_without_scripts_is_named(
    triggers, tmp_path
):
    removed = [word for name in ("EVAL", "EVAL_RO") for word in ("--rename-command", name, "")]
    with RedisServer(tmp_path, *removed) as server:
        error = await triggers.error("rq", {"address": server.address, "queueName": "q"})
        assert (error.setup, "the server runs no scripts" in str(error)) == (True, True)
    with RedisServer(tmp_path, "--rename-command", "CLIENT", "") as server:
        with server.client() as client:
            fill(client, 3)
        for type in TYPES:
            metadata = {"address": server.address, "queueName": "q"}
            source = triggers.open(type, metadata, signal=lambda: None)
            reading = await source.read()
            assert (reading.count, reading.checkpoint) == (6, None)
            assert source.wakeup.startswith("polling only")


@pytest.mark.parametrize("kind", [libraries.Celery, libraries.Rq, libraries.BullMq])
async def test_the_checkpoint_stands_until_a_task_is_taken(queue):
    source = queue.watch().source
    first = (await source.read()).checkpoint
    assert first
    assert (await source.read()).checkpoint == first
    await queue.add(1, seconds=0)
    await queue.work_once()
    assert (await source.read()).checkpoint not in (first, None)


@pytest.mark.parametrize("kind", [libraries.Rq, libraries.BullMq])
async def test_the_examples_worker_finishes_its_job_on_sigterm_and_takes_no_other(queue):
    await queue.add(2, seconds=0.5)
    worker = await queue.spawn(*queue.example_worker(), **queue.env)
    await asyncio.wait_for(worker.stdout.readuntil(b"started task0\n"), 60)
    worker.terminate()
    output, _ = await asyncio.wait_for(worker.communicate(), 60)
    assert (libraries.events_in(output.decode()), worker.returncode) == (["finished task0"], 0)
    assert await queue.watch().numbers() == (1, 0)
