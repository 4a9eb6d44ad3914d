"""What a Job's folder tells of its last failure."""

import json

import pytest

from jobtide.scaledjob.local.job_folder import JobFolder
from tests.support.waiting import aeventually

FROM_LOG = {"terminationMessagePolicy": "FallbackToLogsOnError"}


@pytest.fixture
def failed(shop, running):
    """Runs one Job until it has failed, and gives its folder."""

    async def run(script, job=None, **container):
        container = {"command": ["sh", "-c", f"rm -f inbox/*; {script}"]} | container
        shop.add(1)
        manifest = shop.scaled_job(container=container, job={"backoffLimit": 0} | (job or {}))
        async with running(manifest) as runner:
            await aeventually(runner.faults_once_idle)
        return JobFolder(max(shop.state.glob("*/*/status.json")).parent, passive=True)

    return run


@pytest.mark.parametrize(
    ("script", "container", "want"),
    [
        ("echo no; exit 3", {}, (3, "Error", "")),
        ("echo no; exit 3", FROM_LOG, (3, "Error", "no\n")),
        ("printf '\\377' >&2; kill -KILL $$$$", FROM_LOG, (137, "SIGKILL", "\ufffd")),
        ("yes | head -n 500; exit 1", FROM_LOG, (1, "Error", "y\n" * 80)),
        ("printf %9000s; exit 1", FROM_LOG, (1, "Error", " " * 2048)),
    ],
    ids=["no message", "from the log", "a signal", "many lines", "a long line"],
)
async def test_it_has_the_exit_code_and_the_message(failed, script, container, want):
    folder = await failed(script, **container)
    run = folder.job.failed_run
    assert (run.exit_code, run.reason, folder.termination_message()) == want


async def test_the_message_is_of_the_last_run_alone(failed):
    script = "[ -e again ] && echo second || echo first; touch again; exit 1"
    folder = await failed(script, {"backoffLimit": 1}, **FROM_LOG)
    assert folder.termination_message() == "second\n"
    assert folder.job.failed_run.pod == f"{folder.job.name}-2"


async def test_the_worker_that_failed_is_named_and_not_those_ended_for_it(failed):
    job = {"parallelism": 2, "completions": 2, "completionMode": "Indexed"}
    folder = await failed("[ $JOB_COMPLETION_INDEX = 0 ] && exit 3; sleep 60", job)
    assert (folder.job.failed, folder.job.failed_run.exit_code) == (2, 3)


async def test_a_deadline_is_no_crash(failed):
    job = (await failed("sleep 60", {"activeDeadlineSeconds": 1})).job
    assert (job.failure_reason, job.failed_run, job.pods) == ("DeadlineExceeded", None, ())


@pytest.mark.parametrize(
    ("how", "want"),
    [
        ("exit code 3", (3, "Error")),
        ("signal 9", (137, "SIGKILL")),
        ("the command did not start: Exec format error", (None, "StartError")),
    ],
)
def test_a_status_that_has_only_a_reason_tells_as_much(tmp_path, how, want):
    reason = f"{how}, and backoffLimit 0 allows no more retries"
    ending = {"outcome": "failed", "reason": reason, "finished_at": 1798524464.9}
    counts = {"succeeded": 0, "failed": 1, "over": True, "workers": []}
    (tmp_path / "status.json").write_text(json.dumps(ending | counts))
    folder = JobFolder(tmp_path)
    run = folder.job.failed_run
    assert (run.exit_code, run.reason, run.at) == (*want, 1798524464.9)
    assert folder.job.failure_reason == "BackoffLimitExceeded"
    assert folder.termination_message() == ("" if run.exit_code else reason)
