import asyncio
from urllib.parse import quote

import pytest
from aiohttp import ClientSession, web
from yarl import URL

from tests.scalers.harnesses.brokers import RabbitAmqp, RabbitHttp
from tests.support.brokers import HOST
from tests.support.waiting import aeventually
from tests.triggers.kit import count, failure

pytestmark = pytest.mark.slow
amqp = pytest.mark.parametrize("kind", [RabbitAmqp])
http = pytest.mark.parametrize("kind", [RabbitHttp])
both = pytest.mark.parametrize("kind", [RabbitAmqp, RabbitHttp])


@both
async def test_odd_names_of_vhosts_and_queues_stay_names(queue):
    server, vhost, name = queue.server, f"{queue.name}/ é", "a/../b c+d?#%41"
    path = quote(vhost, safe="")
    server.api("PUT", f"vhosts/{path}")
    rights = {"configure": ".*", "read": ".*", "write": ".*"}
    server.api("PUT", f"permissions/{path}/{server.user}", rights)
    server.api("PUT", f"queues/{path}/{quote(name, safe='')}", {"durable": True})
    login = f"{server.user}:{quote(server.password, safe='')}"
    in_url = {"host": f"{queue.scheme}://{login}@{HOST}:{queue.port}/{path}", "queueName": name}
    assert (await queue.open(in_url, {"username": "", "password": ""}).read()).count == 0
    assert (await queue.open({"vhostName": vhost, "queueName": name}).read()).count == 0


@both
async def test_a_missing_queue_or_vhost_is_an_error_and_not_zero(queue):
    source = queue.open({"queueName": f"{queue.name}-late"})
    assert f'has no queue "{queue.name}-late"' in str(await failure(source))
    await queue.channel.queue_declare(f"{queue.name}-late", durable=True)
    assert (await source.read()).count == 0
    assert "vhost" in str(await failure(queue.open({"vhostName": "missing"})))


@amqp
async def test_triggers_share_a_connection_that_a_missing_queue_does_not_end(queue, relay):
    await relay.up()
    source = queue.open(port=relay.port)
    await source.read()
    before = set(relay.clients)
    for _ in range(3):
        await failure(queue.open({"queueName": "missing"}, port=relay.port))
        await source.read()
    assert relay.clients == before
    await relay.down()
    await relay.up()
    assert (await source.read()).count == 0


@amqp
async def test_a_quorum_queue_is_counted(queue):
    name = f"{queue.name}-quorum"
    await queue.channel.queue_declare(name, durable=True, arguments={"x-queue-type": "quorum"})
    await queue.add(2, name)
    await aeventually(lambda: count(queue.open({"queueName": name})), 2)


@amqp
async def test_tls_checks_the_broker_and_a_certificate_can_sign_in(queue, authority):
    host = {"host": f"amqps://localhost:{queue.server.tls_port}"}
    assert "not trusted" in str(await failure(queue.open(host)))
    assert (await queue.open(host | {"unsafeSsl": "true"}).read()).count == 0
    client = authority.client(queue.server.user, password="for the key")
    identity = {"cert": client.cert, "key": client.key, "keyPassword": "for the key"}
    identity |= {"tls": "enable", "ca": authority.ca, "username": "", "password": ""}
    assert (await queue.open(host, identity).read()).count == 0


@http
async def test_a_regular_expression_combines_queues_over_every_page(queue):
    for n in (1, 2, 5):
        await queue.channel.queue_declare(f"{queue.name}-{n}", durable=True)
        await queue.add(n, f"{queue.name}-{n}")
    await queue.channel.basic_get(f"{queue.name}-5")
    metadata = {"queueName": f"^{queue.name}-\\d+$", "useRegex": "true", "pageSize": 2}
    for more, want in [
        ({"excludeUnacknowledged": "true"}, 7),
        ({}, 8),
        ({"operation": "avg"}, 2),
        ({"operation": "max"}, 5),
        ({"queueName": "^matches nothing$"}, 0),
    ]:
        source = queue.open(metadata | more)
        await aeventually(lambda source=source: count(source), want)


@http
async def test_every_rate_mode_sees_traffic(queue):
    async def traffic():
        while True:
            await queue.add(2)
            await queue.take(1)
            await asyncio.sleep(0.1)

    flowing = asyncio.create_task(traffic())
    queue.stack.callback(flowing.cancel)
    rates = ["MessageRate", "DeliverGetRate"]
    for mode in [*rates, "PublishedToDeliveredRatio", "ExpectedQueueConsumptionTime"]:
        source = queue.open({"mode": mode, "value": 1})
        listed = queue.open({"mode": mode, "value": 1, "useRegex": "true"})

        async def is_seen(sources=(source, listed)):
            readings = [await each.read() for each in sources]
            return all(r.count > 0 and r.active and r.level for r in readings)

        await aeventually(is_seen)


@http
async def test_a_broker_without_statistics_is_an_error_and_not_zero(queue, serve):
    async def without_statistics(request):
        url = URL(f"http://{HOST}:{queue.port}{request.raw_path}", encoded=True)
        headers = {"Authorization": request.headers["Authorization"]}
        async with ClientSession(headers=headers) as session:
            reply = await session.get(url, params={"disable_stats": "true"})
            return web.Response(body=await reply.read(), status=reply.status)

    await queue.add(1)
    error = await failure(queue.open({"host": await serve(without_statistics)}))
    assert "keeps no statistics" in str(error)
