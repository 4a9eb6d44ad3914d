"""Canary rollouts under `jobtide run`, with real workers."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from jobtide.api.groups import RETRY_ANNOTATION
from tests.support.waiting import aconsistently, aeventually

# It takes a file, notes that under its version, and works for a moment.
TAKE = """for f in inbox/*; do mv "$f" taken 2>/dev/null && echo "$0" >> took && break; done
sleep 0.2"""
BAD = f"{TAKE}; exit 1"


def scaled_job(shop, version, script=TAKE, *, command=None, job=None, **changes):
    return shop.scaled_job(
        version,
        container={"command": command or ["sh", "-c", script]},
        job={"backoffLimit": 0} if job is None else job,
        **{"rollout": {"strategy": "canary"}, "maxReplicaCount": 4} | changes,
    )


def taken(shop):
    """By version, the files taken since the last call."""
    notes = shop.folder / "took"
    notes.touch()
    counts = Counter(notes.read_text().split())
    notes.unlink()
    return counts


def run_until_idle(shop, files, *manifests):
    if manifests:
        shop.save(*manifests)
    shop.add(files)
    command = [sys.executable, "-m", "jobtide", "run", "--until-idle", "--state-dir", shop.state]
    result = subprocess.run([*command, shop.file], capture_output=True, text=True)
    print(result.stderr)
    return result


async def idle(runner):
    """Its faults."""
    [faults] = await aeventually(
        lambda: (found := runner.faults_once_idle()) is not None and [found]
    )
    return faults


def canary(runner):
    return next((report.plan.canary for report in runner.reports()), None)


def record(shop):
    return json.loads(next(shop.state.glob("*/record.json")).read_text())


@pytest.fixture
async def proven(shop, running):
    """A runner that has since stopped saw v1 do a file."""
    shop.add(1)
    async with running(scaled_job(shop, "v1")) as runner:
        assert await idle(runner) == []
    assert taken(shop) == {"v1": 1}


def test_a_script_learns_of_a_failed_canary_at_every_run_until_it_is_fixed(shop):
    assert run_until_idle(shop, 1, scaled_job(shop, "v1")).returncode == 0
    assert taken(shop) == {"v1": 1}
    for files, want in [(40, {"v1": 37, "v2": 3}), (4, {"v1": 4})]:
        result = run_until_idle(shop, files, scaled_job(shop, "v2", BAD))
        assert (result.returncode, taken(shop)) == (1, want)
        last_line = result.stderr.splitlines()[-1]
        assert record(shop)["trial"]["revision"] in last_line
        assert "container worker ended with exit code 1" in last_line
    assert run_until_idle(shop, 40, scaled_job(shop, "v3")).returncode == 0
    done = taken(shop)
    assert (done.total(), done["v2"]) == (40, 0)
    assert done["v3"] >= 30
    assert "trial" not in record(shop)


@pytest.mark.parametrize(
    ("script", "changes", "cost"),
    [
        pytest.param(BAD, {}, 3, id="it takes a file and fails"),
        pytest.param(BAD, {"job": {"backoffLimit": 6}}, 3, id="its Job would retry"),
        pytest.param(BAD, {"failedJobsHistoryLimit": 0}, 3, id="no history is kept"),
        pytest.param(BAD, {"group": "keda.sh"}, 3, id="KEDA's strategy"),
        pytest.param("kill -KILL $$$$", {}, 0, id="it dies before it takes"),
    ],
)
async def test_a_bad_save_costs_at_most_three_files(shop, running, proven, script, changes, cost):
    async with running() as runner:
        await aeventually(runner.reports)
        shop.save(scaled_job(shop, "v2", script, **changes))
        await aeventually(lambda: canary(runner))
        shop.add(20)
        await aeventually(runner.in_use)
        faults = await idle(runner)
        assert (canary(runner).phase, canary(runner).failures) == ("Failed", 3)
        assert canary(runner).why in faults[-1]
    assert taken(shop) == Counter(v1=20 - cost, v2=cost)


@pytest.mark.parametrize(
    ("text", "words"),
    [(None, "is not found"), ("#!/no/such/shell\n", "a command that did not start")],
    ids=["no such program", "no such interpreter"],
)
async def test_a_command_that_cannot_start_costs_no_file(shop, running, proven, text, words):
    if text:
        (shop.folder / "v2").write_text(text)
        (shop.folder / "v2").chmod(0o700)
    shop.add(4)
    async with running(scaled_job(shop, "v2", command=["./v2"], maxReplicaCount=1)) as runner:
        assert words in (await idle(runner))[-1]
    assert taken(shop) == {"v1": 4}


async def test_failures_count_across_restarts_and_a_retry_gives_three_more(shop, running, proven):
    bad = scaled_job(shop, "v2", BAD, failedJobsHistoryLimit=0)
    for version in ("v2", "v2", "v2", "v1"):
        shop.add(1)
        async with running(bad) as runner:
            assert await idle(runner)
        assert taken(shop) == {version: 1}
    bad["metadata"]["annotations"] = {RETRY_ANNOTATION: "1"}
    shop.add(20)
    async with running(bad) as runner:
        await idle(runner)
    assert taken(shop) == {"v1": 17, "v2": 3}


async def test_a_long_worker_proves_its_template_while_it_runs(shop, running, proven):
    shop.add(1)
    rollout = {"strategy": "canary", "provenAfter": 1}
    async with running(shop.scaled_job("v2", rollout=rollout)) as runner:
        await aeventually(shop.versions, ["v2"])
        await aeventually(lambda: record(shop)["proven"]["generation"], 2)
        shop.add(2)
        await aeventually(shop.versions, ["v2"] * 3)
        assert canary(runner) is None


async def test_a_shutdown_fails_no_canary(shop, running, proven):
    shop.add(1)
    async with running(
        shop.scaled_job("v2", job={"backoffLimit": 0}, rollout={"strategy": "canary"})
    ):
        [worker] = await aeventually(shop.running)
    shop.supervisors()[0].terminate()
    shop.process(worker).kill()
    await aeventually(shop.supervisors, [])
    async with running() as runner:
        await idle(runner)
        assert (canary(runner).phase, canary(runner).failures) == ("Proving", 0)


async def test_with_nothing_proven_every_job_gets_the_new_template(shop, running):
    shop.add(3)
    async with running(shop.scaled_job(rollout={"strategy": "canary"})) as runner:
        await aeventually(shop.versions, ["v1"] * 3)
        assert canary(runner) is None


async def test_a_damaged_record_is_named_and_no_job_starts_until_it_is_gone(shop, running, proven):
    file = next(shop.state.glob("*/record.json"))
    file.write_bytes(b"")
    shop.add(1)
    async with running() as runner:
        [fault] = await idle(runner)
        assert f"{file} is damaged; remove it" in fault
        await aconsistently(lambda: taken(shop), {}, seconds=0.3)
        file.unlink()
        await aeventually(lambda: taken(shop), {"v1": 1})


async def test_the_proven_template_outlasts_edits_that_prove_nothing(shop, running, proven):
    for manifest in (scaled_job(shop, "v1", maxReplicaCount=3), scaled_job(shop, "v2", BAD)):
        async with running(manifest) as runner:
            assert await idle(runner) == []
    for version in ("v3", "v4"):
        shop.add(16)
        async with running(scaled_job(shop, version, BAD)) as runner:
            await idle(runner)
        assert taken(shop) == {"v1": 13, version: 3}
