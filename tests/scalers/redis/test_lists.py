import asyncio
import contextlib

import pytest

from jobtide.api.policy import Policy
from jobtide.triggers.errors import TriggerError
from tests.scalers.relay import Relay
from tests.support import bad_servers
from tests.support.process import free_port
from tests.support.servers import RedisServer
from tests.support.waiting import aeventually
from tests.triggers.kit import count, failure


@pytest.mark.parametrize(
    "fill", [("RPUSH", "a", "b"), ("SADD", "a", "b"), ("ZADD", 1, "a", 2, "b"), ("HSET", *"axby")]
)
async def test_each_kind_of_collection_is_counted(triggers, client, listed, name, fill):
    source = triggers.open("redis", listed | {"listLength": 7, "activationListLength": 2})
    assert await count(source) == 0
    client.execute_command(fill[0], name, *fill[1:])
    reading = await source.read()
    assert (reading.count, reading.waiting, reading.target, reading.active) == (2, 2, 7, False)
    assert (source.metric_name, source.scaler_name) == (f"s0-redis-{name}", "redisScaler")


async def test_a_name_stays_text_and_is_looked_up_in_its_database(triggers, redis_server):
    name = "é\r\n*1\r\n$4\r\nPING"
    with redis_server.client(db=3) as client:
        client.rpush(name, "a")
    metadata = {"address": redis_server.address, "listName": name}
    assert (await triggers.read("redis", metadata)).count == 0
    assert (await triggers.read("redis", metadata | {"databaseIndex": 3})).count == 1


async def test_many_triggers_share_a_connection_and_a_wrong_type_fails_only_its_own(
    triggers, client, redis_server, name
):
    for size in range(1, 50):
        client.rpush(f"{name}-{size}", *range(size))
    client.set(f"{name}-0", "text")
    async with contextlib.aclosing(await Relay(redis_server.port).up()) as relay:
        address = f"127.0.0.1:{relay.port}"
        sources = [
            triggers.open("redis", {"address": address, "listName": f"{name}-{size}"})
            for size in range(50)
        ]
        await sources[1].read()
        connections = set(relay.clients)
        for _ in range(2):
            wrong, *counts = await asyncio.gather(*map(count, sources))
            assert counts == list(range(1, 50))
            assert wrong.startswith("spec.triggers[0].metadata.listName: is not a list")
        assert len(connections) == 1
        assert relay.clients == connections


async def test_a_hung_server_delays_no_other(triggers, listed):
    with bad_servers.silent() as bad:
        hung = asyncio.create_task(triggers.read("redis", listed | {"address": bad.address}))
        await aeventually(lambda: bad.connections)
        assert (await triggers.read("redis", listed)).count == 0
        assert hung.cancel()


async def test_a_connection_that_goes_silent_is_replaced(triggers, redis_server, listed):
    triggers.policy = Policy(timeout_s=2)
    async with contextlib.aclosing(await Relay(redis_server.port).up()) as relay:
        source = triggers.open("redis", listed | {"address": f"127.0.0.1:{relay.port}"})
        await aeventually(lambda: count(source), 0)
        relay.swallows = True
        assert str(await failure(source)) == f"127.0.0.1:{relay.port}: no answer within 2 s"
        relay.swallows = False
        await aeventually(lambda: count(source), 0)


async def test_a_cancelled_read_leaves_its_reply_to_nobody_else(triggers, client, listed, name):
    client.rpush(name, "a")
    full, empty = triggers.open("redis", listed), triggers.open("redis", listed | {"listName": "x"})
    await asyncio.gather(full.read(), empty.read())
    reading = asyncio.create_task(full.read())
    await asyncio.sleep(0)
    assert reading.cancel()
    assert (await count(empty), await count(full)) == (0, 1)


async def test_an_acl_that_lacks_the_key_is_a_fault_of_the_setup(triggers, client, listed, name):
    client.execute_command("ACL", "SETUSER", name, "on", ">secret", "~other", "+@all")
    error = await triggers.error("redis", listed, {"username": name, "password": "secret"})
    assert error.setup
    assert str(error).endswith("the user's ACL does not allow LLEN on this key")


@pytest.fixture(scope="module")
def tls_address(tmp_path_factory, authority):
    own, port = authority.server(), free_port()
    options = ["--tls-port", port, "--tls-ca-cert-file", authority.ca_file]
    options += ["--tls-cert-file", own.cert_file, "--tls-key-file", own.key_file]
    with RedisServer(tmp_path_factory.mktemp("tls"), *options) as server, server.client() as client:
        client.rpush("work", "a")
        yield f"localhost:{port}"


@pytest.mark.parametrize(
    ("metadata", "changes", "complaint"),
    [
        pytest.param({}, {}, None, id="a CA and a client certificate"),
        pytest.param({"enableTLS": "true"}, {"tls": ""}, None, id="asked for in metadata"),
        pytest.param({"unsafeSsl": "true"}, {"ca": ""}, None, id="unsafeSsl needs no CA"),
        pytest.param({}, {"ca": ""}, "certificate is not trusted", id="an unknown CA"),
        pytest.param({}, {"cert": "", "key": ""}, "localhost:", id="no client certificate"),
        pytest.param({}, {"keyPassword": "wrong"}, "keyPassword", id="a wrong key password"),
        pytest.param({}, {"tls": "disable"}, "localhost:", id="no TLS"),
    ],
)
async def test_tls(triggers, tls_address, authority, metadata, changes, complaint):
    own = authority.client(password="open sesame")
    parameters = {"tls": "enable", "ca": authority.ca, "cert": own.cert, "key": own.key}
    parameters |= {"keyPassword": "open sesame"} | changes
    metadata = metadata | {"address": tls_address, "listName": "work"}
    with pytest.raises(TriggerError, match=complaint) if complaint else contextlib.nullcontext():
        assert (await triggers.read("redis", metadata, parameters)).count == 1
