"""`jobtide run` as its own process."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.examples import ROOT
from tests.support.process import Server
from tests.support.waiting import consistently, eventually


def command(shop, *arguments):
    return [sys.executable, "-m", "jobtide", "run", "--state-dir", shop.state, *arguments]


def run(shop, *arguments, stdin=""):
    words = command(shop, *arguments)
    return subprocess.run(words, input=stdin, cwd=shop.folder, capture_output=True, text=True)


@pytest.fixture
def runner(shop):
    """Not started yet."""
    server = Server(command(shop, shop.file), log=shop.folder / "runner.log", cwd=shop.folder)
    yield server
    server.kill()
    print(server.log)


def press_ctrl_c(runner, then_says):
    os.killpg(runner.process.pid, signal.SIGINT)
    eventually(lambda: then_says in runner.log)


def test_the_example_counts_each_file_and_exits_when_idle(shop):
    for count in range(1, 7):
        (shop.folder / "inbox" / f"{count}.txt").write_text("word " * count)
    result = run(shop, ROOT / "examples/local/word-count.yaml", "--until-idle")
    assert result.returncode == 0, result.stderr
    counts = sorted((shop.folder / "counted").glob("*.words"))
    assert [int(file.read_text()) for file in counts] == [1, 2, 3, 4, 5, 6]
    lines = sorted(line.partition(" | ")[2] for line in result.stdout.splitlines())
    assert lines == [f"counted {count}.txt" for count in range(1, 7)]


def test_jobs_that_keep_failing_end_a_script_with_an_error(shop):
    container = {"image": "worker:1", "command": ["sh", "-c", "printf '\\033[2Jno'; exit 3"]}
    shop.save(shop.scaled_job(container=container, job={"backoffLimit": 0}))
    shop.add(3)
    result = run(shop, "-", "--until-idle", stdin=shop.file.read_text())
    assert result.returncode == 1
    assert "exit code 3" in result.stderr
    assert "of its Jobs failed" in result.stderr
    assert "ignored on this machine: containers[0].image" in result.stderr
    assert "| \\x1b[2Jno\n" in result.stdout


def test_a_file_with_nothing_to_run_is_refused_with_its_line(shop):
    misspelt = {"apiVersion": "v1", "kind": "secret", "metadata": {"name": "token"}}
    shop.save(shop.scaled_job(maxReplicaCount="many"), misspelt)
    result = run(shop, shop.file)
    assert result.returncode == 2
    assert f"{shop.file}:" in result.stderr
    assert "spec.maxReplicaCount" in result.stderr
    assert 'kind: "secret" is ignored on this machine; did you mean' in result.stderr


def test_a_scaled_object_is_said_to_need_a_cluster(shop):
    result = run(shop, ROOT / "examples" / "deployment-redis.yaml")
    assert result.returncode == 2
    (said,) = (line for line in result.stderr.splitlines() if "ScaledObject" in line)
    assert "ScaledObject mailer: kind: `jobtide run` runs only ScaledJobs" in said


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_control_characters_in_names_do_not_reach_the_terminal(shop, log_format):
    odd = "a\x1b[2J\x9b\x7f\u202e"
    trigger = {"type": "directory", "name": odd, "metadata": {"path": f"/no/{odd}", odd: "1"}}
    shop.save(shop.scaled_job(triggers=[trigger]), shop.scaled_job(name=odd))
    result = run(shop, shop.file, "--until-idle", "--log-format", log_format)
    assert result.returncode == 1
    assert "[2J" in result.stderr
    assert (result.stdout + result.stderr).replace("\n", "").isprintable()


def test_the_first_ctrl_c_drains_and_the_second_terminates(shop, runner):
    shop.save(shop.scaled_job(maxReplicaCount=2))
    shop.add(5)
    runner.start()
    eventually(shop.versions, ["v1", "v1"])
    first, second = shop.running()
    press_ctrl_c(runner, "draining: waiting for 2 Jobs")
    shop.release(first)
    eventually(lambda: "Job succeeded" in runner.log)
    consistently(lambda: (shop.running(), shop.signalled()), ([second], []), seconds=1)
    press_ctrl_c(runner, "terminating 1 Job")
    eventually(shop.signalled, [second])
    assert runner.running
    shop.release(second)
    assert runner.process.wait(60) == 130


def test_a_new_runner_takes_up_the_workers_of_a_killed_one(shop, runner):
    shop.save(shop.scaled_job(group="keda.sh", maxReplicaCount=2))
    shop.add(3)
    runner.start()
    eventually(shop.versions, ["v1", "v1"])
    workers = shop.running()
    rival = run(shop, shop.file)
    assert rival.returncode == 2
    assert f"being run by process {runner.process.pid}" in rival.stderr

    runner.kill()
    runner.start()
    eventually(lambda: "found Jobs still running" in runner.log)
    consistently(lambda: (shop.running(), shop.signalled()), (workers, []), seconds=1.5)

    runner.signal(signal.SIGTERM)
    eventually(lambda: "draining" in runner.log)
    shop.release(*workers)
    assert runner.process.wait(60) == 0
    assert (runner.log.count("| leaving"), runner.log.count("Job succeeded")) == (2, 2)


def test_a_drain_outlasts_the_program_that_read_the_output(shop):
    shop.save(shop.scaled_job())
    shop.add(1)
    words = command(shop, shop.file, "--log-format", "json")
    runner = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    try:
        assert json.loads(runner.stdout.readline())["level"] == "info"
        workers = eventually(shop.running)
        runner.stdout.close()
        runner.send_signal(signal.SIGINT)
        consistently(lambda: runner.poll() is None, seconds=1)
        shop.release(*workers)
        assert runner.wait(60) == 0
    finally:
        runner.kill()
