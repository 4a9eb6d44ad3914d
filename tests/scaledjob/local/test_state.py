"""What outlasts a runner, and what happens when a supervisor does not."""

import fcntl
import json
import subprocess

import pytest

from jobtide.api.groups import SPARED_ANNOTATION
from jobtide.manifests.files import read_sources
from jobtide.scaledjob.local.job_folder import JobFolder
from jobtide.scaledjob.local.state import RunLock, StateError, private_folder
from tests.support.manifests import IMMEDIATE
from tests.support.waiting import aconsistently, aeventually


async def test_a_deadline_holds_and_the_outcome_is_kept_with_no_runner(shop, running):
    job, pod = {"activeDeadlineSeconds": 2}, {"terminationGracePeriodSeconds": 0}
    shop.add(1)
    async with running(shop.scaled_job(job=job, pod=pod)) as runner:
        await aeventually(runner.in_use)
    await aeventually(shop.supervisors, [])
    await aeventually(shop.running, [])
    async with running() as runner:
        [report] = await aeventually(runner.reports)
    assert [job.outcome for job in report.jobs] == ["failed"]


async def test_a_template_edited_between_two_runners_is_rolled_out(shop, running):
    shop.add(1)
    async with running(shop.scaled_job(group="keda.sh", rollout=IMMEDIATE)):
        workers = await aeventually(shop.running)
    async with running(shop.scaled_job("v2", group="keda.sh", rollout=IMMEDIATE)):
        await aeventually(shop.signalled, workers)


@pytest.mark.parametrize("record", ["generation.json", "job.json"])
async def test_a_damaged_record_neither_ends_a_worker_nor_frees_its_slot(shop, running, record):
    shop.add(2)
    async with running(shop.scaled_job(group="keda.sh", rollout=IMMEDIATE, maxReplicaCount=1)):
        workers = await aeventually(shop.running)
    next(shop.state.rglob(record)).write_text("{")
    async with running() as runner:
        await aeventually(runner.reports)
        await aconsistently(lambda: (shop.started(), shop.signalled()), (workers, []), seconds=0.5)


async def test_a_worker_outlives_its_supervisor_is_counted_and_can_be_ended(shop, running):
    shop.add(2)
    async with running(shop.scaled_job(maxReplicaCount=1)) as runner:
        workers = await aeventually(shop.running)
        await aeventually(lambda: runner.in_use()[0].pods)
        [supervisor] = shop.supervisors()
        supervisor.terminate()
        await aconsistently(lambda: (shop.running(), shop.signalled()), (workers, []), seconds=0.4)
        supervisor.kill()
        await aconsistently(shop.started, workers, seconds=0.6)
        await runner.terminate()
        await aeventually(shop.signalled, workers)
        assert len(runner.in_use()) == 1
        shop.release(*workers)
        await aeventually(runner.in_use, [])


async def test_a_process_that_has_a_dead_workers_pid_is_not_counted_or_signalled(shop, running):
    shop.add(1)
    async with running(shop.scaled_job()) as runner:
        [worker] = await aeventually(shop.running)
        await aeventually(lambda: runner.in_use()[0].pods)
    shop.supervisors()[0].kill()
    shop.process(worker).kill()
    await aeventually(lambda: shop.supervisors() + shop.running(), [])
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        file = next(shop.state.rglob("status.json"))
        status = json.loads(file.read_text())
        status["workers"][0]["pid"] = stranger.pid
        file.write_text(json.dumps(status))
        file.with_name("stop").touch()
        async with running() as runner:
            await aeventually(runner.in_use, [])
    assert stranger.returncode == 0


def test_records_without_the_later_fields_open_whole(tmp_path):
    (tmp_path / "job.json").write_text("""{"job": {
        "name": "work-1", "uid": "e5ff", "created_at": 1798524438.3, "revision": "b82a",
        "generation": 4, "spared_by": "c0de/5", "trigger": "s0-directory", "outcome": null,
        "finished_at": null, "disrupted": false, "deleted": false, "lingering": false,
        "suspended": false, "resumed_at": 0, "parallelism": 1, "completions": null, "succeeded": 0,
        "failed": 0, "pods": [], "stuck": null, "inherited": false
    }, "deadline_s": null, "grace_s": 30}""")
    (tmp_path / "status.json").write_text("""{
        "outcome": "succeeded", "finished_at": 1798524464.9, "succeeded": 1, "failed": 2,
        "over": true, "workers": []
    }""")
    job = JobFolder(tmp_path).job
    assert (job.uid, job.revision, job.generation, job.spared_by) == ("e5ff", "b82a", 4, "c0de/5")
    assert (job.outcome, job.failed, job.silent, job.stuck) == ("succeeded", 2, False, None)


def test_a_running_jobs_folder_with_no_pipe_opens_and_takes_annotations(tmp_path):
    (tmp_path / "job.json").write_text(
        '{"job": {"name": "work-1", "uid": "e5ff", "created_at": 1798524438.3, "revision": "b82a",'
        ' "generation": 4}, "deadline_s": null, "grace_s": 30}'
    )
    (tmp_path / "status.json").write_text(
        '{"succeeded": 0, "failed": 0, "over": false, "workers": [{"number": 1, "pid": 4194305,'
        ' "started_at": 1798524438.4, "terminating": false}]}'
    )
    with (tmp_path / "lock").open("wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        JobFolder(tmp_path).annotate({SPARED_ANNOTATION: "c0de/5"})
        folder = JobFolder(tmp_path)
    job = folder.job
    assert (job.revision, job.spared_by, job.outcome, len(job.pods)) == ("b82a", "c0de/5", None, 1)
    folder.refresh()
    assert folder.over


async def test_a_worker_can_write_with_no_supervisor_and_no_runner(shop, running, output):
    shop.add(1)
    container = {"command": ["sh", "-c", "(. ./worker.sh); seq 30000", "sh"]}
    async with running(shop.scaled_job(container=container)) as runner:
        workers = await aeventually(shop.running)
        await aeventually(lambda: runner.in_use()[0].pods and output)
    shop.supervisors()[0].kill()
    await aeventually(shop.supervisors, [])
    shop.release(*workers)
    await aconsistently(shop.running, workers, seconds=0.5)
    async with running() as runner:
        await aeventually(runner.is_done)
    log = next(shop.state.rglob("output.log")).read_text()
    assert log.splitlines() == ["working as v1", "leaving", *map(str, range(1, 30001))]


def test_the_state_folder_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    folder = private_folder(None)
    assert (folder, folder.stat().st_mode & 0o777) == (tmp_path / "jobtide", 0o700)
    folder.chmod(0o777)
    with pytest.raises(StateError, match="others can write"):
        private_folder(None)


def test_namesakes_in_two_folders_share_nothing(shop):
    shop.save(shop.scaled_job())
    copy = shop.folder / "taken" / "work.yaml"
    copy.write_text(shop.file.read_text())
    root = private_folder(shop.state)
    locks = [RunLock(root, source.documents[0]) for source in read_sources([shop.file, copy])]
    for lock in locks:
        lock.release()
    assert locks[0].uid != locks[1].uid
