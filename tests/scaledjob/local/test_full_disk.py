"""A state folder on a filesystem with no room left."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from jobtide.scaledjob.local.supervisor import OUTPUT, PIPE, Relay
from tests.support.manifests import IMMEDIATE
from tests.support.process import Server
from tests.support.waiting import aconsistently, aeventually, eventually

# Fails at the first write that is refused.
NOISY = {"command": ["sh", "-c", "(. ./worker.sh) && seq 100000", "sh"]}


@pytest.fixture
def runner(shop):
    """Not started yet. Its state folder is a small tmpfs, in namespaces of its own."""
    shop.state.mkdir()
    script = 'mount -t tmpfs -o size=256k,mode=700 tmpfs "$0" && exec "$@"'
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, shop.state]
    try:
        subprocess.run([*mounted, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs user namespaces, to mount a tmpfs")
    command = [*mounted, sys.executable, "-m", "jobtide", "run", "--state-dir", shop.state]
    server = Server([*command, shop.file], log=shop.folder / "runner.log")
    yield server
    server.kill()
    print(server.log)


def fill(shop, runner):
    filler = Path(f"/proc/{runner.process.pid}/root{shop.state}/filler")
    with pytest.raises(OSError, match="No space left"):
        filler.write_bytes(bytes(2**20))
    return filler


def test_jobs_end_as_they_did_and_waiting_work_is_done_once_there_is_room(shop, runner):
    shop.save(shop.scaled_job(container=NOISY, job={"backoffLimit": 0}, maxReplicaCount=2))
    shop.add(3)
    runner.start()
    eventually(lambda: runner.log.count("| working as v1"), 2)
    filler = fill(shop, runner)
    good, bad = shop.running()
    shop.release(good)
    shop.release(bad, code=3)
    eventually(lambda: runner.log.count("some output could not be stored"), 1)
    eventually(lambda: "Job failed" in runner.log and "No space left on device" in runner.log)
    assert (runner.log.count("Job succeeded"), runner.log.count("exit code 3,")) == (1, 1)
    assert (shop.started(), len(list((shop.folder / "inbox").iterdir()))) == ([good, bad], 1)

    filler.unlink()
    shop.release(*eventually(shop.running))
    eventually(lambda: runner.log.count("Job succeeded"), 2)
    assert runner.stop() == 0
    assert (len(shop.started()), runner.log.count("Job failed")) == (3, 1)


def test_a_save_is_rolled_out_and_the_old_job_makes_room_for_the_new(shop, runner):
    shop.save(shop.scaled_job(rollout=IMMEDIATE, maxReplicaCount=1))
    shop.add(2)
    runner.start()
    workers = eventually(shop.running)
    fill(shop, runner)
    shop.save(shop.scaled_job("v2", rollout=IMMEDIATE, maxReplicaCount=1))
    eventually(shop.signalled, workers)
    shop.release(*workers)
    eventually(shop.versions, ["v2"])
    assert "cannot update Jobs" not in runner.log


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs prlimit")
async def test_an_outcome_that_cannot_be_saved_waits_until_it_can(shop, running, output):
    """A filesystem that copies on write refuses even a write in place, as this limit does."""
    shop.add(1)
    async with running(shop.scaled_job(container=NOISY)) as runner:
        workers = await aeventually(shop.running)
        await aeventually(lambda: output)
        [supervisor] = shop.supervisors()
        limits = supervisor.rlimit(resource.RLIMIT_FSIZE)
        supervisor.rlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        shop.release(*workers)
        await aeventually(shop.running, [])
        await aconsistently(lambda: len(runner.in_use()), 1, seconds=0.5)
        supervisor.rlimit(resource.RLIMIT_FSIZE, limits)
        await aeventually(runner.faults_once_idle, [])
        [job] = runner.reports()[0].jobs
    assert (job.outcome, job.failed) == ("succeeded", 0)
    assert output == ["working as v1"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_the_log_says_how_much_is_missing_once_it_can_be_written(tmp_path):
    os.mkfifo(tmp_path / PIPE)
    relay, log = Relay(tmp_path), tmp_path / OUTPUT
    log.symlink_to("/dev/full")
    for text in ("lost\n", "kept\n", "too\n"):
        (tmp_path / PIPE).write_text(text)
        relay.copy()
        if log.is_symlink():
            log.unlink()
    assert log.read_text() == "\n[jobtide: 5 bytes of output could not be stored]\nkept\ntoo\n"


def test_a_canary_that_fails_on_a_full_disk_is_recorded_and_not_retried(shop, runner):
    canary = {"rollout": {"strategy": "canary"}, "maxReplicaCount": 1}
    shop.save(shop.scaled_job(**canary))
    shop.add(1)
    runner.start()
    shop.release(*eventually(shop.running))
    eventually(lambda: "Job succeeded" in runner.log)
    shop.save(shop.scaled_job("v2", **canary))
    eventually(lambda: "generation=2" in runner.log)
    shop.add(1)
    workers = eventually(shop.running)
    state = fill(shop, runner).parent
    shop.release(*workers, code=3)
    eventually(lambda: "exit code 3" in next(state.glob("*/record.json")).read_text())
    eventually(lambda: "it was deleted" in runner.log)
    assert (len(shop.started()), "cannot keep the record" in runner.log) == (2, False)
