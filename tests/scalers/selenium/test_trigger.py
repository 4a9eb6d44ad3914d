import json

import pytest

from tests.scaledjob.planner import kit
from tests.scalers.harnesses.selenium import CHROME, STRATEGIES, Selenium, new_jobs, node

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
        pytest.param([node(slots=9)], 1, (0, 1), id="room for all"),
        pytest.param([node(slots=9), node(slots=9, busy=1)], 1, (0, 1), id="a node stays idle"),
        pytest.param([node(slots=2)], 2, (2, 1), id="a node that has just joined"),
        pytest.param([node(slots=1, most=4)], 1, (4, 1), id="room in slots for other browsers"),
        pytest.param([node(slots=4, most=1)], 1, (4, 1), id="more slots than may be used"),
        pytest.param([node(slots=3, status="DOWN")], 1, (5, 0), id="a node that is not up"),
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


async def test_the_count_is_in_nodes_and_activation_in_sessions(grid):
    await grid.add(5)
    grid.nodes = [node(slots=4, busy=4), node(slots=4, busy=4)]
    reading = await grid.read(nodeMaxSessions=4)
    assert (reading.count, reading.waiting, reading.held) == (4, 2, 2)
    assert reading.held_until_done
    readings = [await grid.read(nodeMaxSessions=4, activationThreshold=n) for n in (9, 10)]
    assert [each.active for each in readings] == [True, False]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("queued", "nodes", "pending", "want"),
    [
        pytest.param(4, [], 0, 2, id="four requests"),
        pytest.param(4, [], 2, 0, id="both Jobs are starting"),
        pytest.param(4, [node(slots=2)], 1, 0, id="one has joined"),
        pytest.param(2, [node(slots=2, starting=2)], 1, 0, id="its browsers are starting"),
        pytest.param(2, [node(slots=2, busy=2)], 1, 0, id="it is full"),
        pytest.param(0, [node(slots=2, busy=2)] * 2, 0, 0, id="both are full"),
        pytest.param(1, [node(slots=2, busy=2)] * 2, 0, 1, id="a fifth request"),
        pytest.param(1, [node(slots=2, busy=2), node(slots=2, busy=1)], 0, 0, id="a free slot"),
        pytest.param(4, [node(slots=2)], 0, 1, id="a spare node takes two"),
    ],
)
async def test_a_job_serves_two_requests(grid, strategy, queued, nodes, pending, want):
    await grid.add(queued)
    grid.nodes = nodes
    metadata = grid.metadata(grid.port) | {"nodeMaxSessions": 2}
    jobs = kit.running(len(nodes), age=1) + kit.pending(pending, age=1)
    assert await new_jobs(grid.triggers, strategy, metadata, jobs, grid.parameters(0)) == want


async def test_eager_gets_no_busy_nodes_unless_they_are_asked_for(grid):
    metadata, login = grid.metadata(grid.port) | {"nodeMaxSessions": 2}, grid.parameters(0)
    await grid.add(4)
    assert await new_jobs(grid.triggers, "eager", metadata, [], login) == 2
    grid.queue, grid.nodes = [], [node(slots=2, busy=2)] * 2
    assert await new_jobs(grid.triggers, "eager", metadata, kit.running(2), login) == 0
    metadata["includeOngoingSessions"] = True
    assert await new_jobs(grid.triggers, "eager", metadata, kit.running(2), login) == 2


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
