import sys
import time

import pytest
from aiohttp import web

from tests.triggers.harnesses.github import Github, GithubApp
from tests.triggers.kit import failure


@pytest.fixture
async def github(stand_in):
    return await stand_in(Github)


@pytest.fixture
async def app(stand_in):
    return await stand_in(GithubApp)


@pytest.mark.parametrize(
    ("metadata", "want"),
    [
        pytest.param({}, 1 + 2, id="the default labels"),
        pytest.param({"labels": "gpu, big"}, 1 + 2 + 4 + 8, id="more labels in any case"),
        pytest.param({"labels": "gpu", "noDefaultLabels": True}, 1 + 8, id="no defaults"),
        pytest.param({"matchUnlabeledJobsWithUnlabeledRunners": True}, 3, id="both unlabelled"),
        pytest.param(
            {"matchUnlabeledJobsWithUnlabeledRunners": True, "labels": "x"}, 2, id="one labelled"
        ),
    ],
)
async def test_a_job_counts_if_the_runner_has_all_its_labels(github, metadata, want):
    kinds = [[], ["self-hosted", "Linux"], ["self-hosted", "GPU"], ["gpu"], ["ubuntu-latest"]]
    for power, labels in enumerate(kinds):
        await github.add(2**power, labels=labels)
    assert await github.count(**metadata) == want


async def test_finished_and_gated_jobs_of_a_live_run_do_not_count(github):
    statuses = ("queued", "in_progress", "completed", "waiting")
    github.repos["api"] = [[{"status": status, "labels": []} for status in statuses]]
    assert await github.count() == 2


async def test_it_is_active_from_the_target_upwards(github):
    await github.add(2)
    readings = [await github.read(targetWorkflowQueueLength=n) for n in (2, 3)]
    assert [reading.active for reading in readings] == [True, False]


async def test_every_page_is_read_and_no_link_is_followed(github):
    github.headers = {"Link": '<http://127.0.0.1:1/elsewhere>; rel="next"'}
    github.repos |= {f"idle-{n}": [] for n in range(100)}
    await github.add(200, "last")
    for _ in range(101):
        await github.add(1)
    assert await github.count() == 301


async def test_a_list_with_no_end_is_refused(github):
    github.next_replies = [[{"name": "api"}] * 100] * 101
    assert "10000 entries or more" in str(await github.error())


async def test_a_run_that_starts_during_a_read_counts_once(github):
    await github.add(2)
    await github.take(1)
    github.next_replies = [{"workflow_runs": [{"id": 0, "status": "queued"}]}]
    assert await github.count(repos="api") == 2


@pytest.mark.parametrize(
    ("metadata", "want"),
    [
        pytest.param({}, 3, id="all but the archived"),
        pytest.param({"runnerScope": "ent"}, 3, id="an enterprise's organization"),
        pytest.param({"runnerScope": "repo", "owner": "someone"}, 3, id="a user's"),
        pytest.param({"repos": "web,web,gone"}, 2, id="those named that exist"),
    ],
)
async def test_which_repositories_are_read(github, metadata, want):
    for n, repo in ((1, "api"), (2, "web"), (4, "old")):
        await github.add(n, repo)
    assert await github.count(**metadata) == want


@pytest.mark.parametrize("metadata", [{"repos": "gone,api?x"}, {"owner": "nobody"}])
async def test_finding_nothing_is_not_an_empty_queue(github, metadata):
    assert "found; check owner" in str(await github.error(**metadata))


async def test_the_old_spelling_of_the_url_is_honoured(github):
    url = github.metadata(github.port)["githubApiURL"]
    assert (
        await github.count(None, {"hosts": ["127.0.0.1"]}, githubApiURL="", githubAPIURL=url) == 0
    )


async def test_what_has_not_changed_costs_no_quota(github):
    await github.add(2)
    await github.add(1, labels=["other"])
    source = github.source()
    await source.read()
    charged = github.charged
    assert ((await source.read()).count, github.charged) == (2, charged)
    await github.add(1)
    assert ((await source.read()).count, github.charged) == (3, charged + 2)


async def test_runners_with_different_labels_share_one_read(github):
    github.share_reads_for(1000)
    await github.add(2, labels=["gpu"])
    assert await github.count(labels="arm") == 0
    github.seen.clear()
    assert (await github.count(labels="gpu"), github.seen) == (2, [])


@pytest.mark.parametrize(
    ("status", "headers", "text", "wait_s"),
    [
        pytest.param(200, "used up", '[{"name": "api"}]', 900, id="the last request allowed"),
        pytest.param(403, "used up", "API rate limit exceeded", 900, id="primary"),
        pytest.param(403, {"Retry-After": "300"}, "a secondary rate limit", 300, id="secondary"),
        pytest.param(403, {}, "a secondary rate limit", 60, id="secondary with no time"),
    ],
)
async def test_a_limit_stops_all_of_a_tokens_requests(
    github, pass_time, status, headers, text, wait_s
):
    if headers == "used up":
        headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 900)}
    github.next_replies = [web.Response(status=status, headers=headers, text=text)]
    source = github.source()
    assert "rate limit" in str(await failure(source))
    pass_time(wait_s / 2)
    assert "rate limit" in str(await github.error(repos="web"))
    assert len(github.seen) == 1
    pass_time(wait_s / 2)
    assert (await source.read()).count == 0


async def test_a_missing_right_is_not_taken_for_a_limit(github):
    github.next_replies = [web.Response(status=403, text="Resource not accessible")]
    assert (await github.error()).setup
    assert await github.count() == 0


async def test_an_apps_token_is_shared_renewed_and_revoked(app, pass_time):
    source = app.source()
    await source.read()
    await app.read(repos="web")
    [first] = app.tokens
    app.tokens.clear()
    pass_time(55 * 60)
    await source.read()
    assert len(app.tokens - {first}) == 1
    await app.triggers.aclose()
    assert not app.tokens


async def test_an_apps_token_that_is_refused_is_replaced(app):
    source = app.source()
    await source.read()
    app.tokens.clear()
    assert "401" in str(await failure(source))
    assert (await source.read()).count == 0


async def test_a_key_that_is_not_one_is_named(app, authority):
    for key in ("not a key", authority.client().key, authority.ca):
        assert "appKey is not an RSA private key" in str(await app.error({"appKey": key}))


async def test_only_an_app_needs_the_extra(app, monkeypatch):
    monkeypatch.setitem(sys.modules, "jwt", None)
    assert "pip install 'jobtide[github]'" in str(await app.error())
    app.tokens.add("the-token")
    token = {"appKey": "", "personalAccessToken": "the-token"}
    assert await app.count(token, applicationID="", installationID="") == 0


async def test_holders_are_the_runners_of_jobs_in_progress(github):
    await github.add(4)
    assert (await github.read()).holders == frozenset()
    await github.take(4)
    jobs = github.repos["api"][0]
    jobs[0]["status"], jobs[1]["labels"] = "completed", ["ubuntu-latest"]
    reading = await github.read()
    assert (reading.holders, reading.held_until_done) == ({"runner-2", "runner-3"}, True)
    jobs[2]["runner_name"], jobs[3]["runner_name"] = None, ""
    assert (await github.read()).holders is None
