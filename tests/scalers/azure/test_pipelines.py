import pytest
from aiohttp import web

from jobtide.api.scaledjob.model import Scaling
from jobtide.scaledjob.planner import keda
from jobtide.scaledjob.planner.jobs import Job, Pod
from tests.scalers.harnesses.azure_pipelines import Pipelines

UNFINISHED = {"fetchUnfinishedJobsOnly": True}


@pytest.fixture
async def pool(stand_in):
    return await stand_in(Pipelines)


@pytest.mark.parametrize(
    ("metadata", "want"),
    [
        pytest.param({"demands": ""}, 63, id="no demands take all"),
        pytest.param({}, 1 + 2 + 4, id="a subset"),
        pytest.param({"requireAllDemands": True}, 4, id="the same"),
        pytest.param({"requireAllDemandsAndIgnoreOthers": True}, 4 + 8, id="a superset"),
        pytest.param({"caseInsensitiveDemandsProcessing": True}, 7 + 16, id="in any case"),
        pytest.param({"parent": "template"}, 32, id="parent wins"),
    ],
)
async def test_requests_are_matched_by_demands_or_parent(pool, metadata, want):
    await pool.add(1)
    await pool.add(2, demands=["java", "Agent.Version -gtVersion 2.1"])
    await pool.add(4, demands=["os -equals linux", "java"], matchedAgents=[{"name": "other"}])
    await pool.add(8, demands=["java", "os -equals linux", "gpu"])
    await pool.add(16, demands=["Java"])
    await pool.add(32, demands=["go"], matchedAgents=[{"name": "template"}])
    assert await pool.count(**{"demands": "java, os -equals linux"} | metadata) == want


async def test_taken_requests_can_be_left_out(pool):
    await pool.add(5)
    await pool.take(2)
    reading = await pool.read(scaleOnInFlight=False)
    assert (reading.count, reading.waiting, reading.held, reading.includes_held) == (3, 3, 2, False)


@pytest.mark.parametrize(
    ("metadata", "want"),
    [({}, 300), ({"jobsToFetch": 10}, 10), ({"jobsToFetch": 10} | UNFINISHED, 300)],
)
async def test_how_many_requests_are_listed(pool, metadata, want):
    await pool.add(300)
    assert await pool.count(**metadata) == want


@pytest.mark.parametrize(
    "metadata",
    [{}, {"demands": "go"}, {"parent": "p"}, {"parent": "p", "jobsToFetch": 5}, UNFINISHED],
)
async def test_the_history_is_not_asked_for_and_hides_nothing(pool, metadata):
    await pool.add(2, matchedAgents=[{"name": "p"}])
    await pool.add(300, result="succeeded")
    assert await pool.count(**metadata) == 2
    assert pool.seen[-1].query == {"completedRequestCount": "0"}


async def test_takes_are_counted_though_the_counts_stand_still(pool):
    await pool.add(3)
    await pool.take(1)
    source = pool.source(jobsToFetch=100)
    before = await source.read()
    await pool.add(2)
    await pool.take(2)
    pool.requests[1]["result"] = pool.requests[2]["result"] = "succeeded"
    after = await source.read()
    assert [(r.waiting, r.held, r.taken) for r in (before, after)] == [(2, 1, 0), (2, 1, 2)]


async def test_the_name_wins_over_the_id_and_is_looked_up_once(pool):
    source = pool.source(poolID=99, organizationURL=f"http://127.0.0.1:{pool.port}/org/")
    for _ in range(2):
        await source.read()
    assert [seen.url.name for seen in pool.seen] == ["pools", "jobrequests", "jobrequests"]
    assert await pool.count(poolName="", poolID=7) == 0


@pytest.mark.parametrize("metadata", [{"poolName": "gone"}, {"poolName": "", "poolID": 99}])
async def test_a_missing_pool_is_an_error(pool, metadata):
    error = await pool.error(**metadata)
    assert "agent pool" in str(error)
    assert error.setup


async def test_pod_identity_serves_when_there_is_no_token(pool):
    no_token = {"personalAccessToken": ""}
    assert "personalAccessToken: is required" in str(await pool.error(no_token))
    assert await pool.count(no_token, {"identity": "azure"}) == 0
    scope = "499b84ac-1321-427f-aa17-267ca6975798/.default"
    assert set(pool.given.tokens_asked) == {("azure", scope, "127.0.0.1")}


async def test_retry_after_is_heeded_on_a_good_reply(pool):
    source = pool.source()
    await source.read()
    listed = {"value": [{"requestId": 1}]}
    pool.next_replies = [web.json_response(listed, headers={"Retry-After": "600"})]
    assert [(await source.read()).count for _ in range(3)] == [1, 1, 1]
    assert len(pool.seen) == 3


async def test_holders_are_the_agents_that_have_received_a_request(pool):
    await pool.add(3)
    await pool.take(2)
    pool.requests[1]["result"] = "failed"
    pool.requests[3]["reservedAgent"] = {"id": 2, "name": "not yet at work"}
    assert (await pool.read()).holders == {"agent-2"}
    pool.requests[2]["reservedAgent"] = None
    assert (await pool.read()).holders is None


@pytest.mark.parametrize(
    ("requests", "listed", "want"),
    [(3, 4, True), (3, 3, False), (300, 500, False), (300, "", True)],
)
async def test_the_count_is_all_the_work_unless_the_list_is_full(pool, requests, listed, want):
    await pool.add(requests)
    assert (await pool.read(jobsToFetch=listed)).held_until_done is want


@pytest.mark.parametrize(("unfinished_only", "hints"), [(False, 0), (True, 1)])
async def test_a_cancelled_request_is_no_take(pool, unfinished_only, hints):
    await pool.add(1)
    source = pool.source(jobsToFetch=100, fetchUnfinishedJobsOnly=unfinished_only)
    await source.read()
    pool.requests[1]["result"] = "canceled"
    reading = await source.read()
    assert (reading.waiting, reading.taken, reading.hints) == (0, 0, hints)


@pytest.mark.parametrize(
    ("scaling", "written", "count", "jobs", "warns"),
    [
        (Scaling(strategy="accurate"), "", 1, 1, False),
        (Scaling(strategy="eager"), "", 1, 1, False),
        (Scaling(strategy="custom"), "", 1, 1, False),
        (Scaling(strategy="custom", running_fraction=1), "", 2, 1, False),
        (Scaling(strategy="default"), "", 2, 1, False),
        (Scaling(strategy="accurate"), "true", 2, 2, True),
        (Scaling(strategy="default"), "false", 1, 0, True),
    ],
)
async def test_one_held_and_one_waiting_request_get_one_more_job_unless_told_otherwise(
    pool, scaling, written, count, jobs, warns
):
    await pool.add(2)
    await pool.take(1)
    metadata = pool.metadata(pool.port) | {"scaleOnInFlight": written}
    source = pool.triggers.open(pool.type, metadata, pool.parameters(pool.port), scaling=scaling)
    reading = await source.read()
    busy = Job(name="a", uid="a", created_at=0, pods=(Pod(uid="a", phase="Running"),))
    assert (reading.count, keda.demand(scaling, [reading], [busy]).jobs) == (count, jobs)
    assert bool(source.warnings) is warns
