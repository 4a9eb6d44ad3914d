import pytest
from aiohttp import web

from jobtide.triggers.check import check_trigger
from tests.scalers.harnesses.activemq import LOGIN, ActiveMq, Artemis
from tests.support.waiting import aeventually
from tests.triggers.kit import failure, trigger_spec
from tests.triggers.web import serving

slow = pytest.mark.slow
ODD_NAMES = ["a/b c", "50%+1#x", 'say "hi"!', "a:b=c", "größe\\"]
CLASSIC = "/api/jolokia/read/org.apache.activemq:type=Broker,brokerName={},destinationType=Queue"
ARTEMIS = (
    '/console/jolokia/read/org.apache.activemq.artemis:broker="main",component=addresses,'
    'address="{0}",subcomponent=queues,routing-type="multicast",queue="{0}"'
)


async def numbers(source):
    reading = await source.read()
    return reading.count, reading.waiting, reading.held


@slow
@pytest.mark.parametrize("kind", [ActiveMq, Artemis])
class TestBoth:
    @pytest.mark.parametrize("name", ODD_NAMES)
    async def test_a_name_is_escaped(self, queue, name):
        queue.create(name)
        await queue.add(2)
        assert (await queue.open().read()).count == 2

    async def test_a_name_may_have_its_slashes_escaped_already(self, queue):
        queue.create(f"{queue.name}/b")
        await queue.add(2)
        queue.name = queue.name.replace("/", "!/")
        assert (await queue.open().read()).count == 2

    @pytest.mark.parametrize("name", ["absent", "*"])
    async def test_a_queue_that_does_not_exist_is_unknown(self, queue, name):
        queue.name = name
        assert "has no such queue" in str(await failure(queue.open()))

    async def test_an_origin_that_is_refused_is_named(self, queue):
        assert "corsHeader" in str(await failure(queue.open({"corsHeader": "http://other.test"})))


@slow
@pytest.mark.parametrize("kind", [ActiveMq])
class TestClassic:
    async def test_holders_are_the_clients_with_unacknowledged_messages(self, queue):
        await queue.add(3)
        source = queue.open()
        assert (await source.read()).holders == frozenset()
        await queue.take(1, "work-aaaaa")
        worker = await queue.take(2, "work-bbbbb")
        assert (await source.read()).holders == {"work-aaaaa", "work-bbbbb"}
        for message in worker.messages:
            worker.send("ACK", {"message-id": message["message-id"], "receipt": "1"})
            await worker.expect("RECEIPT")
        await aeventually(lambda: numbers(source), (1, 0, 1))
        assert (await source.read()).holders == {"work-aaaaa"}

    async def test_a_dead_workers_messages_wait_again_and_are_taken_again(self, queue):
        await queue.add(3)
        source, worker = queue.open(), await queue.take(2)
        await aeventually(lambda: numbers(source), (3, 1, 2))
        worker.close()
        await aeventually(lambda: numbers(source), (3, 3, 0))
        await queue.take(1)
        await aeventually(lambda: numbers(source), (3, 2, 1))

    async def test_browsing_takes_nothing(self, queue):
        await queue.add(3)
        await queue.take(1)
        source = queue.open()
        before = await source.read()
        (await queue.take(2, version="1.1", browser="true", id="1")).close()
        await aeventually(source.read, before)

    async def test_nothing_waits_on_a_paused_queue(self, queue):
        await queue.add(3)
        name = f"{queue.BROKER},destinationType=Queue,destinationName={queue.name}"
        queue.server.call(name, "pause")
        assert await numbers(queue.open()) == (3, 0, 0)

    async def test_a_user_who_may_read_only_the_size_gets_the_count(self, queue):
        queue.create("guarded")
        await queue.add(2)
        reading = await queue.open().read()
        assert (reading.count, reading.waiting, reading.includes_held) == (2, None, True)
        assert "InFlightCount" in reading.blind_spot

    @pytest.mark.parametrize(
        ("attribute", "want", "includes_held"),
        [("QueueSize", (3, 2, 1), True), ("ConsumerCount", (1, None, None), None)],
    )
    async def test_a_whole_url_needs_no_other_key(self, queue, attribute, want, includes_held):
        await queue.add(3)
        await queue.take(1)
        path = f"{CLASSIC.format('main')},destinationName={queue.name}/{attribute}?maxDepth=9"
        metadata = {"restAPITemplate": f"http://127.0.0.1:{queue.port}{path}"}
        source = queue.triggers.open(queue.type, metadata, LOGIN)
        await aeventually(lambda: numbers(source), want)
        assert (await source.read()).includes_held is includes_held
        assert source.metric_name == f"s0-activemq-{queue.name}"

    async def test_a_template_is_filled_from_the_keys(self, queue):
        await queue.add(3)
        path = CLASSIC.format("{{ .BrokerName }}") + ",destinationName={{.DestinationName}}"
        template = "http://{{.ManagementEndpoint}}" + f"{path}/QueueSize"
        assert await numbers(queue.open({"restAPITemplate": template})) == (3, 3, 0)


@slow
@pytest.mark.parametrize("kind", [Artemis])
class TestArtemis:
    async def test_scheduled_and_paused_messages_count_but_do_not_wait(self, queue):
        queue.change(pending=3, delivering=2, scheduled=4)
        assert await numbers(queue.open()) == (9, 3, 2)
        queue.change(paused=True)
        assert await numbers(queue.open()) == (9, 0, 2)

    async def test_by_default_one_message_starts_a_job(self, queue):
        await queue.add(1)
        assert (await queue.open().read()).active

    async def test_a_whole_url_reads_a_multicast_queue(self, queue):
        queue.create(f"{queue.name}.m", "multicast")
        await queue.add(3)
        url = f"http://127.0.0.1:{queue.port}{ARTEMIS.format(queue.name)}/MessageCount"
        source = queue.triggers.open(queue.type, {"restApiTemplate": url}, LOGIN)
        assert await numbers(source) == (3, 3, 0)


NAMES = {"managementEndpoint": "mq:8161", "brokerName": "b", "destinationName": "q"}


@pytest.mark.parametrize(
    "template",
    [
        "",
        f"http://{{{{.ManagementEndpoint}}}}{CLASSIC.format('b')},destinationName=a;b#c/QueueSize",
    ],
)
async def test_nothing_in_a_name_cuts_the_path_short(triggers, template):
    """Jetty, on which both brokers' consoles run, drops what follows a bare semicolon."""
    paths = []

    async def answer(request):
        paths.append(request.raw_path)
        return web.json_response({"status": 200, "value": {"QueueSize": 1}})

    async with serving(answer) as port:
        names = {"managementEndpoint": f"127.0.0.1:{port}", "destinationName": "a;b#c"}
        metadata = NAMES | names | {"restAPITemplate": template}
        await triggers.open("activemq", metadata, LOGIN).read()
    assert ",destinationName=a%3Bb%23c/Paused," in paths[0]


@pytest.mark.parametrize(
    ("type", "metadata", "keys"),
    [
        ("activemq", NAMES, []),
        ("activemq", {}, list(NAMES)),
        ("activemq", NAMES | {"managementEndpoint": "http://mq:8161"}, ["managementEndpoint"]),
        ("activemq", NAMES | {"managementEndpoint": "a@mq:8161"}, ["managementEndpoint"]),
        ("activemq", NAMES | {"managementEndpoint": "ingress/mq"}, []),
        ("activemq", {"restAPITemplate": "http://mq:8161/api"}, ["restAPITemplate"]),
        (
            "activemq",
            {"restAPITemplate": "http://mq/jolokia/exec/a:b=c/purge"},
            ["restAPITemplate"],
        ),
        ("activemq", {"restAPITemplate": "http://mq/read/a:b={{.Other}}/C"}, ["restAPITemplate"]),
        ("activemq", {"restAPITemplate": "http://mq/exec/a/b#/read/a:b=c/D"}, ["restAPITemplate"]),
        ("activemq", NAMES | {"brokerName": "b" * 2001}, ["restAPITemplate"]),
        (
            "artemis-queue",
            {"managementEndpoint": "mq", "brokerName": "b", "queueName": "q"},
            ["brokerAddress"],
        ),
    ],
)
def test_a_fault_names_its_key(type, metadata, keys):
    errors, _ = check_trigger(trigger_spec(type, metadata | LOGIN))
    assert [error.field.rpartition(".")[2] for error in errors] == keys
