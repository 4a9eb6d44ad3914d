"""Who holds a queue's messages. Each worker connects from a loopback address of its own."""

import aiormq
import pytest
from aiohttp import ClientSession, web
from yarl import URL

from jobtide.scalers.rabbitmq.holders import Holder, addresses
from tests.scalers.harnesses.brokers import RabbitHttp
from tests.support.brokers import HOST
from tests.support.waiting import aeventually


def real(test):
    return pytest.mark.slow(pytest.mark.parametrize("kind", [RabbitHttp])(test))


async def worker(queue, address, *consumed, get=None):
    server = queue.server
    url = URL(f"amqp://{HOST}:{server.port}").with_user(server.user).with_password(server.password)
    connection = await aiormq.connect(url, local_addr=(address, 0))
    queue.stack.push_async_callback(connection.close)
    channel = await connection.channel()
    await channel.basic_qos(prefetch_count=1)

    async def hold(message):
        pass

    for name in consumed:
        await channel.basic_consume(name, hold)
    if get:
        await channel.basic_get(get)


async def shows(source, held, holders):
    async def seen():
        reading = await source.read()
        return reading.held, reading.holders

    await aeventually(seen, (held, holders))


@real
async def test_holders_are_the_peers_of_channels_with_this_queues_messages(queue):
    other = f"{queue.name}-other"
    await queue.channel.queue_declare(other, durable=True)
    await queue.add(2)
    await queue.add(2, other)
    source = queue.open()
    await shows(source, 0, frozenset())

    await worker(queue, "127.0.0.2", queue.name)
    await worker(queue, "127.0.0.3", get=queue.name)
    await worker(queue, "127.0.0.4", queue.name)
    await worker(queue, "127.0.0.5", other)
    await shows(source, 2, {"127.0.0.2", "127.0.0.3"})

    await worker(queue, "127.0.0.6", queue.name, other)
    await shows(source, 2, {"127.0.0.2"})
    both = queue.open({"queueName": f"^{queue.name}", "useRegex": "true"})
    await shows(both, 4, {f"127.0.0.{last}" for last in (2, 3, 5, 6)})


@real
@pytest.mark.parametrize(("tag", "want"), [("monitoring", {HOST}), ("management", None)])
async def test_a_user_who_cannot_see_the_workers_channels_still_gets_the_counts(queue, tag, want):
    queue.server.api("PUT", f"users/{queue.name}", {"password": "secret", "tags": tag})
    rights = {"configure": "^$", "read": ".*", "write": "^$"}
    queue.server.api("PUT", f"permissions/%2F/{queue.name}", rights)
    await queue.add(2)
    await queue.take(1)
    await shows(queue.open(), 1, {HOST})
    await shows(queue.open(parameters={"username": queue.name, "password": "secret"}), 1, want)


@real
async def test_channels_are_asked_for_only_while_work_is_held_and_not_after_a_refusal(queue, serve):
    refused = []

    async def only_queues(request):
        if not request.path.startswith(("/api/queues", "/api/overview")):
            refused.append(request.path)
            raise web.HTTPForbidden
        url = URL(f"http://{HOST}:{queue.port}{request.raw_path}", encoded=True)
        async with ClientSession() as session:
            reply = await session.get(url, headers=request.headers)
            return web.Response(body=await reply.read(), status=reply.status)

    await queue.add(2)
    source = queue.open({"host": await serve(only_queues)})
    await shows(source, 0, frozenset())
    assert not refused
    await queue.take(1)
    for _ in range(3):
        await shows(source, 1, None)
    assert len(refused) == 1


@pytest.mark.parametrize(
    ("holders", "want"),
    [
        pytest.param([("a", 1, {"q"}), ("b", 2, {"q"})], None, id="channels ahead of the queue"),
        pytest.param([("a", 1, {"q"})], {"a"}, id="channels behind the queue"),
        pytest.param([("a", 1, None)], None, id="a lone getter that does not add up"),
        pytest.param([("a", 2, None), ("b", 1, None)], None, id="getters of several queues"),
        pytest.param([(None, 2, {"q"})], None, id="no address"),
    ],
)
def test_two_held_messages_are_put_down_only_to_those_sure_to_have_them(holders, want):
    assert addresses([Holder(*each) for each in holders], {"q"}, 2) == want
