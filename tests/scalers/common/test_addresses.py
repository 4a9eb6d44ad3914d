"""A name with several addresses, of which only a later one leads to the server."""

import asyncio
import contextlib
import socket

import pytest

from jobtide.api.policy import Policy
from jobtide.net import addresses
from tests.scalers.harnesses import brokers, databases, external, kafka, redis
from tests.scalers.mongodb.direct import DirectMongoDb
from tests.scalers.relay import Relay
from tests.support.process import free_port
from tests.support.waiting import aeventually
from tests.triggers.kit import FakeCredentials, count, failure

NAME = "several.test"
FIRST, SECOND = "127.0.0.2", "127.0.0.3"
KINDS = [redis.RedisList, redis.RedisSentinelList, redis.RedisClusterList, kafka.Kafka]
KINDS += [databases.PostgreSql, databases.MySql, DirectMongoDb]
KINDS += [brokers.Beanstalkd, brokers.RabbitAmqp, brokers.Temporal, external.External]


def each(*kinds):
    return pytest.mark.parametrize("kind", [pytest.param(k, marks=k.marks) for k in kinds])


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def open_by_name(queue, port, monkeypatch):
    monkeypatch.setenv("NO_PROXY", NAME)

    def named(values):
        return {key: str(value).replace("127.0.0.1", NAME) for key, value in values.items()}

    def open_trigger(*ips, **parameters):
        monkeypatch.setattr(addresses, "_addresses", {NAME: ips, "localhost": ["127.0.0.1"]}.get)
        credentials = FakeCredentials(named(queue.parameters(port)) | parameters)
        return queue.triggers.open(queue.type, named(queue.metadata(port)), credentials=credentials)

    return open_trigger


@pytest.fixture
def relay_at(queue, port):
    async def start(ip):
        relay = await Relay(queue.port, ip, port).up()
        queue.stack.push_async_callback(relay.down)
        return relay

    return start


@contextlib.contextmanager
def dropping_packets(ip, port):
    """Once its backlog is full, the kernel ignores whoever tries to connect."""
    with socket.create_server((ip, port), backlog=0), socket.create_connection((ip, port)):
        yield


@each(*KINDS)
@pytest.mark.parametrize(
    ("first", "second"),
    [("refuses", SECOND), ("refuses", "::1"), ("drops packets", SECOND), ("is frozen", SECOND)],
)
async def test_the_first_read_succeeds(queue, port, open_by_name, relay_at, first, second):
    await queue.add(2)
    await aeventually(lambda: count(queue.open()), 2)
    await relay_at(second)
    frozen = None
    if first == "drops packets":
        queue.stack.enter_context(dropping_packets(FIRST, port))
    elif first == "is frozen":
        frozen = await relay_at(FIRST)
        frozen.swallows = True
    assert (await open_by_name(FIRST, second).read()).count == 2
    await aeventually(lambda: (frozen and frozen.clients) or None, None)


@each(*KINDS)
async def test_with_no_address_served_the_name_is_given(queue, port, open_by_name):
    queue.triggers.policy = Policy(timeout_s=2)
    source = open_by_name(FIRST, "::1")

    async def names_it():
        return f"{NAME}:{port}: connection refused" in str(await failure(source))

    await aeventually(names_it)


@each(redis.RedisList, kafka.Kafka, databases.PostgreSql, databases.MySql, brokers.RabbitAmqp)
async def test_a_wrong_password_is_told_whatever_the_others_do(queue, open_by_name, relay_at):
    await relay_at(SECOND)
    (await relay_at("::1")).swallows = True
    assert (await failure(open_by_name(FIRST, SECOND, "::1", **queue.wrong_password))).setup


@each(redis.RedisList, databases.PostgreSql, brokers.RabbitAmqp, external.External)
async def test_giving_up_closes_every_attempt(queue, open_by_name, relay_at):
    relays = [await relay_at(ip) for ip in (FIRST, SECOND)]
    for relay in relays:
        relay.swallows = True
    source = open_by_name(FIRST, SECOND)
    reading = asyncio.create_task(source.read())
    await aeventually(lambda: all(relay.clients for relay in relays))
    reading.cancel()
    await asyncio.wait([reading])
    await source.aclose()
    await aeventually(lambda: not any(relay.clients for relay in relays), timeout=10)
