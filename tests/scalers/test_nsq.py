import pytest
from aiohttp import web

from tests.scalers.harnesses.nsq import Nsq, channel
from tests.support.process import free_port


@pytest.fixture
async def node(stand_in):
    return await stand_in(Nsq)


async def test_each_node_of_each_lookup_counts_once(node, stand_in):
    other = await stand_in(Nsq)
    other.nodes += node.nodes
    node.channels["work"] = channel(3, {"work-aaaaa": 2, "idle": 0})
    other.channels["work"] = channel(4, {"work-bbbbb": 1}, deferred_count=50)
    reading = await node.read(
        nsqLookupdHTTPAddresses=f"127.0.0.1:{node.port}, 127.0.0.1:{other.port}"
    )
    assert (reading.count, reading.waiting, reading.held) == (7, 7, 3)
    assert reading.holders == {"work-aaaaa", "work-bbbbb"}


@pytest.mark.parametrize(
    ("channels", "want"),
    [
        ({}, 6),
        ({"audit": channel(40)}, 6),
        ({"work": channel(2)}, 2),
        ({"work": channel(2, paused=True)}, 0),
        (None, 0),
    ],
)
async def test_the_topic_counts_until_the_channel_exists(node, channels, want):
    node.depth, node.channels = 6, channels
    assert await node.count() == want


async def test_a_topic_that_does_not_exist_is_empty_but_another_404_is_unknown(node):
    assert await node.count(topic="absent") == 0
    node.next_replies = [web.json_response({"message": "NOT_FOUND"}, status=404)]
    assert "404" in str(await node.error())


async def test_a_node_that_is_down_makes_the_count_unknown(node):
    node.nodes.append(("127.0.0.1", port := free_port()))
    assert f"127.0.0.1:{port}" in str(await node.error())


@pytest.mark.parametrize(("host", "want"), [("localhost", "may not be"), ("a/b?", "not valid")])
async def test_a_node_that_the_lookup_names_is_checked(node, host, want):
    node.nodes = [(host, node.port)]
    assert want in str(await node.error(credentials={"hosts": ["127.0.0.1"]}))
    assert len(node.seen) == 1


async def test_holders_are_asked_for_only_while_work_is_held_and_not_again_after_a_refusal(node):
    answer, source = node.answer, node.source()

    async def refusing(request):
        return web.Response(status=500) if "channel" in request.query else await answer(request)

    node.answer = refusing
    await node.add(3)
    assert (await source.read()).holders == frozenset()
    await node.take(1)
    for _ in range(2):
        reading = await source.read()
        assert (reading.count, reading.holders) == (2, None)
    assert sum("channel" in request.query for request in node.seen) == 1


async def test_https_is_used_with_both_servers(node, authority):
    port = await node.listen(authority.server_context("127.0.0.1"))
    node.nodes = [("127.0.0.1", port)]
    await node.add(2)
    secure = {"nsqLookupdHTTPAddresses": f"127.0.0.1:{port}", "useHttps": "true"}
    assert "not trusted" in str(await node.error(**secure))
    assert await node.count(credentials={"env": {"U": "true"}}, unsafeSslFromEnv="U", **secure) == 2
