import json

import pytest

from tests.triggers.harnesses.selenium import CHROME, Selenium, node

EDGE = {"browserName": "MicrosoftEdge", "sessionBrowserName": "msedge"}


@pytest.fixture
async def grid(stand_in):
    return await stand_in(Selenium)


@pytest.mark.parametrize(
    ("own", "asked", "want"),
    [
        ({}, {"browserName": "Chrome", "goog:chromeOptions": {}}, 1),
        ({}, {"browserName": "firefox"}, 0),
        ({"browserVersion": "131.0"}, {"browserVersion": "131"}, 1),
        ({"browserVersion": "131"}, {"browserVersion": "131.0"}, 0),
        ({"browserVersion": "131.0"}, {}, 0),
        ({}, {"browserVersion": 131}, 0),
        ({"platformName": "Windows 11"}, {"platformName": "win10"}, 1),
        ({"platformName": "Windows 11"}, {"platformName": "windows"}, 0),
        ({"platformName": ""}, {"platformName": "ANY"}, 1),
        ({}, {"platformName": ""}, 0),
        ({}, {"se:downloadsEnabled": True}, 1),
        ({"enableManagedDownloads": False}, {"se:downloadsEnabled": True}, 0),
        ({"capabilities": '{"my:app": "a", "se:name": "x"}'}, {"my:app": "a"}, 1),
        ({"capabilities": '{"my:app": "a"}'}, {"my:app": "b"}, 0),
        ({"capabilities": '{"my:app": "a"}'}, {}, 0),
    ],
)
async def test_which_requests_match(grid, own, asked, want):
    grid.queue = ["not JSON", "[]", json.dumps(CHROME | asked)]
    assert await grid.count(**own) == want


@pytest.mark.parametrize(
    ("nodes", "per_node", "want"),
    [
        pytest.param([], 2, (3, 0), id="requests are packed"),
        pytest.param([node(slots=3, busy=1)], 1, (3, 1), id="free slots come first"),
        pytest.param([node(slots=9)], 1, (0, 0), id="room for all"),
        pytest.param([node(slots=3, busy=1, status="DRAINING")], 1, (5, 1), id="a draining node"),
        pytest.param([node(slots=3, busy=1, stereotype={})], 1, (5, 0), id="another kind of node"),
        pytest.param([node() | {"stereotypes": "not JSON"}], 1, (5, 0), id="a malformed node"),
    ],
)
async def test_five_requests_need_so_many_new_nodes(grid, nodes, per_node, want):
    await grid.add(5)
    grid.nodes = nodes
    reading = await grid.read(nodeMaxSessions=per_node)
    assert (reading.waiting, reading.held, reading.count) == (*want, sum(want))


async def test_held_work_is_in_nodes_though_the_count_has_sessions(grid):
    await grid.add(5)
    grid.nodes = [node(slots=4, busy=4), node(slots=4, busy=4)]
    reading = await grid.read(nodeMaxSessions=4)
    assert (reading.count, reading.waiting, reading.held) == (10, 2, 2)
    assert reading.held_until_done


async def test_a_session_may_name_its_browser_differently(grid):
    grid.queue = [json.dumps(CHROME | {"browserName": name}) for name in EDGE.values()]
    grid.nodes = [node(busy=1, stereotype=CHROME | {"browserName": "msedge"})]
    reading = await grid.read(**EDGE)
    assert (reading.waiting, reading.held) == (1, 1)


async def test_a_graphql_error_is_not_an_empty_queue(grid):
    grid.next_replies = [{"errors": [{"message": "no queue"}], "data": None}]
    assert "not the JSON expected" in str(await grid.error())


async def test_a_token_goes_with_its_scheme(grid):
    grid.authorization = "OAuth2 the-token"
    assert await grid.count({"authType": "OAuth2", "accessToken": "the-token"}) == 0


async def test_an_untrusted_certificate_needs_unsafe_ssl(grid, authority):
    url = f"https://127.0.0.1:{await grid.listen(authority.server_context())}/graphql"
    assert "not trusted" in str(await grid.error(url=url))
    assert await grid.count(url=url, unsafeSsl=True) == 0
