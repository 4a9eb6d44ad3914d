"""What `explain` and `top` have in common, against the operator's real routes."""

import json

import pytest

from tests.support.manifests import redis_trigger, scaled_job
from tests.tools.explain.reports import listed, report

COMMANDS = pytest.mark.parametrize("command", [("explain", "work"), ("top",)], ids=lambda c: c[0])
FORMATS = pytest.mark.parametrize("output", ["text", "json"])


@COMMANDS
@FORMATS
async def test_users_text_cannot_drive_the_terminal(serve, command, output):
    hostile = "[red]:smile:\x1b]0;title\x07\u202e\n{name}"
    manifest = scaled_job(redis_trigger() | {"name": hostile})
    operator = await serve(report(hostile, manifest=manifest))
    shown = (await operator.run(*command, "-o", output)).stdout
    assert "[red]:smile:" in shown
    assert shown.replace("\n", "").isprintable()
    assert "\n{name}" not in shown


@COMMANDS
async def test_nothing_of_the_template_or_the_metadata_is_served(serve, command):
    manifest = scaled_job(
        redis_trigger(password="hunter2"),
        container={"env": [{"name": "TOKEN", "value": "hunter2"}]},
        metadata={"annotations": {"note": "hunter2"}},
    )
    operator = await serve(report(listed(1), manifest=manifest))
    shown = (await operator.run(*command, "-o", "json")).stdout
    assert json.loads(shown)["items"][0]["backlog"] == 1
    assert "hunter2" not in shown


@COMMANDS
@pytest.mark.parametrize(
    ("flags", "want"), [((), ["default"]), (("-n", "b"), ["b"]), (("-A",), ["b", "default"])]
)
async def test_namespaces_are_chosen_as_with_kubectl(serve, command, flags, want):
    operator = await serve(report(), report(manifest=scaled_job(metadata={"namespace": "b"})))
    result = await operator.run(*command, *flags, "-o", "json")
    assert [item["namespace"] for item in json.loads(result.stdout)["items"]] == want


@COMMANDS
async def test_a_dry_run_says_that_it_is_one(serve, command):
    operator = await serve(report(listed(1)), dry_run=True)
    assert "runs with --dry-run" in (await operator.run(*command)).stderr


@COMMANDS
async def test_a_standby_is_not_mistaken_for_an_empty_cluster(serve, command):
    operator = await serve()
    operator.leading = False
    result = await operator.run(*command)
    assert result.exit_code == 2
    assert "the pod that holds the Lease" in result.stderr


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (("explain", "other"), 1, "no ScaledJob or ScaledObject other in namespace default"),
        (("explain", "media/work"), 2, "give the namespace with -n"),
        (("explain", ".."), 2, "not a Kubernetes name"),
        (("explain", "work?namespace="), 2, "not a Kubernetes name"),
        (("top", "-n", "a/b"), 2, "--namespace: 'a/b' is not a Kubernetes name"),
        (("top", "-n", "empty"), 0, "No ScaledJobs or ScaledObjects in namespace empty."),
        (("top", "--interval", "nan"), 2, "--interval: use 0.2 to 3600 seconds"),
        (("top", "--operator-url", "http://"), 2, "--operator-url is not a URL"),
        (("top", "--operator-url", "localhost:port"), 2, "--operator-url is not a URL"),
    ],
)
async def test_bad_input_is_named(serve, words, code, message):
    result = await (await serve(report())).run(*words)
    assert (result.exit_code, result.stdout) == (code, "")
    assert message in result.stderr


async def test_an_operator_that_is_down_is_named_without_its_password(serve):
    operator = await serve()
    await operator.server.close()
    result = await operator.run(
        "top", "--operator-url", operator.url.replace("//", "//me:hunter2@")
    )
    assert result.exit_code == 2
    assert f"the operator at {operator.url} does not answer" in result.stderr
    assert "hunter2" not in result.stderr
