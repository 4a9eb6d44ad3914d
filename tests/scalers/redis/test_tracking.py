import asyncio
import contextlib

import pytest

from tests.scalers.relay import Relay
from tests.support.servers import RedisServer
from tests.support.waiting import aeventually


class Signals:
    count = 0

    def __call__(self):
        self.count += 1


@pytest.fixture
def signals():
    return Signals()


async def test_each_change_signals_with_no_read_in_between(triggers, client, listed, name, signals):
    source = triggers.open("redis", listed, signal=signals)
    await source.read()
    assert (source.signals, source.wakeup, signals.count) == (True, "client tracking", 0)
    for pushes in (1, 2, 3):
        client.rpush(name, "a")
        await aeventually(lambda: signals.count, pushes)
        await aeventually(lambda: not source._trigger._written_to)


async def test_a_take_is_counted_though_an_arrival_hides_it_from_the_next_poll(
    triggers, client, listed, name, signals
):
    client.rpush(name, *"abc")
    source = triggers.open("redis", listed, signal=signals)
    await source.read()
    client.lpop(name, 2)
    await aeventually(lambda: source._trigger._length, 1)
    client.rpush(name, *"de")
    reading = await source.read()
    assert (reading.waiting, reading.taken) == (3, 2)


async def test_a_change_that_leaves_the_length_is_only_a_hint(
    triggers, client, listed, name, signals
):
    source = triggers.open("redis", listed, signal=signals)
    await source.read()
    client.pipeline().rpush(name, "a").lpop(name).execute()
    readings = [await source.read() for _ in range(2)]
    assert [(reading.taken, reading.hints) for reading in readings] == [(0, 1), (0, 1)]


async def test_pushes_to_the_same_name_in_another_database_are_no_takes(
    triggers, client, redis_server, listed, name, signals
):
    client.rpush(name, "a")
    source = triggers.open("redis", listed, signal=signals)
    await source.read()
    with redis_server.client(db=1) as foreign:
        for _ in range(40):
            foreign.rpush(name, "b")
            reading = await source.read()
    assert (reading.waiting, reading.taken, reading.hints) == (1, 0, 40)


async def test_a_busy_list_is_reread_once_per_gap(triggers, client, listed, name, signals):
    source = triggers.open("redis", listed, signal=signals)
    await source.read()
    clock = asyncio.get_running_loop().time
    started = clock()
    for _ in range(500):
        client.rpush(name, "a")
        await asyncio.sleep(0)
    assert 1 <= signals.count <= (clock() - started) / source.min_interval_s + 3
    assert (await source.read()).count == 500


async def test_a_stream_signals_a_new_entry(triggers, client, redis_server, name, signals):
    metadata = {"address": redis_server.address, "stream": name}
    source = triggers.open("redis-streams", metadata, signal=signals)
    for entries in (1, 2):
        await source.read()
        client.xadd(name, {"a": 1})
        await aeventually(lambda: signals.count, entries)


async def test_with_nobody_listening_nothing_is_tracked(triggers, listed):
    source = triggers.open("redis", listed)
    assert (await source.read()).taken is None
    assert (source.signals, source.wakeup) == (False, "polling only")


@pytest.mark.parametrize(
    ("rights", "taken", "wakeup"),
    [
        (["+llen"], None, "polling only: the server refused CLIENT TRACKING"),
        (["+llen", "+client|tracking"], 0, "client tracking"),
    ],
)
async def test_an_acl_without_tracking_falls_back_to_polling_and_says_so(
    triggers, client, listed, name, signals, logs, rights, taken, wakeup
):
    client.execute_command("ACL", "SETUSER", name, "on", ">secret", "~*", *rights)
    client.rpush(name, "a")
    source = triggers.open(
        "redis", listed, {"username": name, "password": "secret"}, signal=signals
    )
    reading = await source.read()
    assert (reading.count, reading.taken) == (1, taken)
    assert (source.signals, source.wakeup) == (taken is not None, wakeup)
    await source.read()
    assert [f"polling only: {entry['cause']}" for entry in logs] == [wakeup] * (taken is None)


async def test_a_server_without_resp_3_says_why_it_is_polled(triggers, tmp_path, signals):
    with RedisServer(tmp_path, config='rename-command HELLO ""') as old:
        source = triggers.open("redis", {"address": old.address, "listName": "q"}, signal=signals)
        await source.read()
        assert not source.signals
        assert source.wakeup.startswith("polling only: the server refused HELLO 3")


async def test_a_lost_connection_signals_and_the_next_read_tracks_again(
    triggers, client, redis_server, listed, name, signals, logs
):
    async with contextlib.aclosing(await Relay(redis_server.port).up()) as relay:
        metadata = listed | {"address": f"127.0.0.1:{relay.port}"}
        source = triggers.open("redis", metadata, signal=signals)
        await source.read()
        await relay.down()
        await aeventually(lambda: signals.count, 1)
        assert not source.signals
        wakeup = source.wakeup
        assert wakeup.startswith("polling only: CLIENT TRACKING failed: ")
        await relay.up()
        await source.read()
        assert [f"polling only: {entry['cause']}" for entry in logs] == [wakeup]
        client.rpush(name, "a")
        await aeventually(lambda: signals.count, 2)


async def test_closing_one_trigger_leaves_another_on_the_same_key(
    triggers, client, listed, name, signals
):
    unwanted = Signals()
    closed = triggers.open("redis", listed, signal=unwanted)
    await closed.read()
    await triggers.read("redis", listed, signal=signals)
    await closed.aclose()
    client.rpush(name, "a")
    await aeventually(lambda: signals.count, 1)
    assert unwanted.count == 0
