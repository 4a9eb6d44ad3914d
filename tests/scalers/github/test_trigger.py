import asyncio
import sys
import time
import types

import pytest
from aiohttp import web

from jobtide.api.policy import Policy
from jobtide.scalers.github import client as github_api
from jobtide.scalers.github import jobs as github_jobs
from jobtide.scalers.github.trigger import GithubRunner
from tests.scalers.harnesses.github import Github, GithubApp, Run
from tests.triggers.kit import failure

QUEUED = {"status": "queued", "labels": []}


def history(days_old=0):
    """More finished runs than are asked for as the newest."""
    return [Run(status="completed", days_old=days_old)] * 31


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


@pytest.mark.parametrize("status", ["requested", "pending", "waiting", "queued", "in_progress"])
@pytest.mark.parametrize(
    ("before", "after"),
    [([], []), (history(), []), ([], history())],
    ids=["the only run", "the newest run", "an old run"],
)
async def test_a_queued_job_counts_whatever_its_run_waits_for(github, status, before, after):
    run = Run([QUEUED, QUEUED | {"status": "waiting"}], status=status, days_old=len(after))
    github.repos["api"] = [*before, run, *after]
    reading = await github.read()
    assert (reading.count, reading.held_until_done, reading.blind_spot) == (1, True, "")


@pytest.mark.parametrize(
    ("runs", "requests"),
    [([], 1), (history(71), 1), (history(60), 6)],
    ids=["no runs", "71 days old", "60 days old"],
)
async def test_a_repository_is_searched_only_if_older_runs_could_be_live(github, runs, requests):
    github.repos["api"] = runs
    assert (await github.count(repos="api"), len(github.seen)) == (0, requests)


async def test_quiet_repositories_take_turns_and_a_busy_one_is_always_searched(github, monkeypatch):
    monkeypatch.setattr(github_jobs, "_MOST_QUIET_SEARCHES", 1)
    github.repos = {"a": history(), "b": [[QUEUED], *history()], "c": history()}
    github.repos["d"] = [[QUEUED], *history(), [QUEUED]]
    source = github.source()
    readings = [await source.read() for _ in range(4)]
    assert [reading.count for reading in readings] == [2, 3, 3, 3]
    assert not readings[0].held_until_done
    assert "of 2 quiet repositories" in readings[0].blind_spot


@pytest.mark.parametrize("kind", [Github, GithubApp])
@pytest.mark.parametrize(
    ("scope", "owner"), [("org", "acme"), ("ent", "acme"), ("repo", "someone"), ("repo", "acme")]
)
async def test_private_repositories_are_read(stand_in, kind, scope, owner):
    github = await stand_in(kind)
    github.owner, github.private = owner.title(), {"web"}
    await github.add(1, "api")
    await github.add(2, "web")
    assert await github.count(runnerScope=scope, owner=owner) == 3
    assert not any("theirs" in request.path for request in github.seen)


async def test_an_installations_token_may_be_given_as_a_personal_one(github):
    github.tokens, github.private = {"ghs_made_elsewhere"}, {"api"}
    await github.add(1)
    token = {"personalAccessToken": "ghs_made_elsewhere"}
    assert await github.count(token, runnerScope="repo") == 1


@pytest.mark.parametrize("fault", ["slow", "502"])
@pytest.mark.parametrize("at", [1, 6], ids=["the token", "a page"])
async def test_one_bad_reply_of_ten_is_asked_for_again(app, fault, at):
    app.triggers.policy, answer = Policy(timeout_s=2), app.answer

    async def faulty(request):
        if len(app.seen) != at:
            return await answer(request)
        if fault == "slow":
            await asyncio.Event().wait()
        return web.Response(status=502)

    app.answer = faulty
    app.repos.clear()
    for name in "abcd":
        await app.add(1, name)
    assert await app.count() == 4
    assert app.seen[at].url == app.seen[at - 1].url


async def test_a_page_that_keeps_failing_fails_the_read(github):
    github.next_replies = [web.Response(status=502) for _ in range(3)]
    assert ("HTTP 502" in str(await github.error()), len(github.seen)) == (True, 3)


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_1800_repositories_are_read_within_the_limits(app, pass_time, monkeypatch):
    """Also when a new token voids every ETag within the same hour's quota."""
    sent_at, answer = [], app.answer

    async def sleep(seconds):
        pass_time(seconds)

    async def timed(request):
        sent_at.append(github_api.monotonic())
        return await answer(request)

    monkeypatch.setattr(github_api, "asyncio", types.SimpleNamespace(sleep=sleep))
    app.answer, app.repos = timed, {f"r{n}": history() for n in range(1800)}
    await app.add(2, "r999")
    source = app.source()
    assert (await source.read()).count == 2
    assert sent_at[-1] - sent_at[0] < GithubRunner.deadline_s
    cold = app.charged
    assert (await source.read()).count == 2
    assert app.charged - cold < 10
    pass_time(50 * 60)
    assert (await source.read()).count == 2
    assert app.limit - app.charged > 800
    assert all(later - at >= 60 for at, later in zip(sent_at, sent_at[900:], strict=False))


def test_the_pages_kept_are_bounded_and_the_least_recently_used_go():
    pages, large = github_api.Pages(), ["x" * 6 * 2**20]
    for url in "abac":
        pages.keep(url, f"tag-{url}", large)
    assert [pages.get(url)[0] for url in "abc"] == ["tag-a", "", "tag-c"]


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
    github.repos["api"] += history()
    listed, none = {"workflow_runs": [{"id": 0}]}, {"workflow_runs": []}
    github.next_replies = [{"workflow_runs": [{"id": 9}] * 30}, none, none, none, listed]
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
