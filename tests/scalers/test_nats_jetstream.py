import contextlib
import json
import sys

import pytest

from jobtide.triggers import TriggerError
from tests.scalers.harnesses.brokers import NatsJetStream
from tests.support.brokers import NatsServer
from tests.support.process import free_port, http_get
from tests.support.waiting import aeventually
from tests.triggers.kit import count, failure


@pytest.fixture
def kind():
    return NatsJetStream


async def test_deliveries_are_counted_and_acknowledged_messages_are_not(queue):
    source = queue.open()
    await queue.add(5)
    first, _ = await queue.take(2)
    await first.ack_sync()
    await aeventually(lambda: count(source), 4)
    reading = await source.read()
    assert (reading.waiting, reading.held, reading.taken) == (3, 1, 2)


async def test_a_last_message_that_a_worker_gave_back_is_not_called_held(queue):
    await queue.add(1)
    await (await queue.take(1))[0].nak()
    reading = await queue.open().read()
    assert (reading.count, reading.waiting, reading.held) == (1, None, None)


@pytest.mark.parametrize(
    ("key", "words"),
    [("stream", "has no consumer"), ("consumer", "has no consumer"), ("account", "no account")],
)
async def test_what_does_not_exist_is_an_error_and_not_zero(queue, key, words):
    assert words in str(await failure(queue.open({key: "missing"})))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs several loopback addresses")
async def test_in_a_cluster_the_consumers_leader_is_asked(triggers, tmp_path):
    hosts, port, peers = [f"127.0.0.{n}" for n in (1, 2, 3)], free_port(), free_port()
    routes = ",".join(f"nats://{host}:{peers}" for host in hosts)
    servers = {}
    with contextlib.ExitStack() as stack:
        for host in hosts:
            name = host.replace(".", "-")
            args = ["-n", name, "--cluster_name", "c", "--cluster", f"nats://{host}:{peers}"]
            servers[name] = NatsServer(tmp_path, *args, "--routes", routes, host=host, port=port)
            stack.callback(servers[name].start(wait=False).kill)
        for server in servers.values():
            server.wait_ready()
        queue = NatsJetStream(servers["127-0-0-1"], triggers, tmp_path)
        async with queue.stack:
            await queue.start(replicas=3)
            await queue.add(4)
            await queue.take(1)
        sources = {
            name: queue.open({"natsServerMonitoringEndpoint": f"{host}:{port}"})
            for name, host in zip(servers, hosts, strict=True)
        }

        async def counts(source):
            with contextlib.suppress(TriggerError):
                reading = await source.read()
                return reading.waiting, reading.held

        def known_leader():
            jsz = json.loads(http_get(f"http://{hosts[0]}:{port}/jsz?consumers=true"))
            [consumer] = jsz["account_details"][0]["stream_detail"][0]["consumer_detail"]
            return consumer["cluster"].get("leader")

        for source in sources.values():
            await aeventually(lambda source=source: counts(source), (3, 1))
        leader = await aeventually(known_leader)
        servers[leader].kill()
        del sources[leader]
        for source in sources.values():
            await aeventually(lambda source=source: count(source), 4)
