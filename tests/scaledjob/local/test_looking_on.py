"""`top`, `explain` and `logs` for `jobtide run`, with a runner and without one."""

import json
import signal
import stat
import sys

import pytest

from tests.support.cli import jobtide
from tests.support.manifests import secret
from tests.support.process import Server
from tests.support.waiting import consistently, eventually

NO_RUNNER = "no runner is going"


@pytest.fixture
def start(shop):
    """Start a command on the shop's state folder, which is too deep for a socket's path."""
    shop.state = shop.folder / ("deep" * 30) / "state"
    servers = []

    def start(*words):
        command = [sys.executable, "-m", "jobtide", *words, "--state-dir", shop.state]
        servers.append(Server(command, log=shop.folder / f"{len(servers)}.log").start())
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
        print(server.log)


@pytest.fixture
def look(shop):
    return lambda *words: jobtide(*words, "--state-dir", shop.state)


def explained(look, name="work"):
    result = look("explain", name, "-o", "json")
    return json.loads(result.stdout)["items"][0] if result.exit_code == 0 else {}


def job_of(worker):
    return worker.rpartition("-")[0]


def test_a_runner_answers_and_its_folder_still_tells_once_it_is_killed(shop, start, look):
    token = secret("token", value="hunter2-in-a-secret")
    container = {
        "envFrom": [{"secretRef": {"name": "token"}}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    work = shop.scaled_job(maxReplicaCount=2, job={"backoffLimit": 0}, container=container)
    shop.save(work, token)
    shop.add(2)
    runner = start("run", shop.file)
    eventually(lambda: len(shop.started()), 2)
    failing, lasting = shop.started()
    shop.release(failing, code=3)

    [failure] = eventually(lambda: explained(look).get("failures"))
    assert (failure["job"], failure["exitCode"]) == (job_of(failing), 3)
    assert failure["message"].endswith("leaving\n")
    live = explained(look)
    assert (live["source"], live["maxReplicaCount"], live["backlog"]) == ("runner", 2, 0)
    assert look("top").stdout.splitlines()[1].split()[0] == "work"
    [socket] = shop.state.glob("*/runner.sock")
    assert stat.S_IMODE(socket.stat().st_mode) == 0o600
    files = [path for path in shop.state.rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter2" in path.read_bytes()]
    assert NO_RUNNER not in look("logs", "work").stderr

    runner.freeze()
    assert "the runner does not answer" in explained(look)["why"]
    runner.kill()
    stored = explained(look)
    assert (stored["state"], stored["backlog"], stored["slots"]["running"]) == ("NoRunner", None, 1)
    assert [(each["job"], each["exitCode"]) for each in stored["failures"]] == [
        (job_of(failing), 3)
    ]
    assert NO_RUNNER in look("top").stdout
    result = look("logs", "work", "--tail", 1)
    assert NO_RUNNER in result.stderr
    assert result.stdout == f"{job_of(failing)} | leaving\n{job_of(lasting)} | working as v1\n"
    result = look("logs", "sj/work", "--failed")
    assert result.stdout == f"{job_of(failing)} | working as v1\n{job_of(failing)} | leaving\n"
    assert "has failed: exit code 3" in result.stderr

    start("run", shop.file)
    eventually(lambda: explained(look)["source"], "runner")


def test_advice_is_about_the_file_and_not_about_a_cluster(shop, start, look):
    shop.save(shop.scaled_job(metadata={"annotations": {"autoscaling.keda.sh/paused": "true"}}))
    runner = start("run", shop.file)
    eventually(lambda: explained(look).get("state"), "Paused")
    assert "take the annotation autoscaling.keda.sh/paused out" in look("explain", "work").stdout
    assert runner.stop() == 0
    assert not list(shop.state.glob("*/runner.sock"))
    assert f"Its file was {shop.file}" in look("explain", "work").stdout


def test_following_keeps_up_with_jobs_that_leave_no_history(shop, start):
    shop.save(shop.scaled_job(successfulJobsHistoryLimit=0, maxReplicaCount=2))
    runner = start("run", shop.file)
    eventually(lambda: list(shop.state.glob("*/runner.sock")))
    follower = start("logs", "work", "-f")
    eventually(lambda: follower.log, "note: work has no Jobs; waiting\n")
    shop.add(4)
    eventually(lambda: shop.release(*shop.started()) or follower.log.count("leaving"), 4)
    runner.stop()
    eventually(lambda: NO_RUNNER in follower.log)
    follower.signal(signal.SIGINT)
    assert follower.process.wait(30) == 130
    jobs = map(job_of, shop.started())
    want = [f"{job} | {line}" for job in jobs for line in ("leaving", "working as v1")]
    assert sorted(follower.log.splitlines()[1:-1]) == want


def test_looking_ends_no_worker_whose_supervisor_was_killed(shop, start, look):
    shop.save(shop.scaled_job())
    shop.add(1)
    runner = start("run", shop.file)
    eventually(lambda: explained(look).get("slots", {}).get("running"), 1)
    [worker] = eventually(shop.started)
    runner.kill()
    shop.supervisors()[0].kill()
    next(shop.state.glob(f"*/{job_of(worker)}")).joinpath("stop").touch()
    consistently(lambda: explained(look) and shop.signalled(), [], seconds=0.5)
    assert shop.running() == [worker]


def unlabelled(shop, digest):
    """A folder with no `about.json`, and a status that tells of a crash only in words."""
    job = shop.state / f"my-work-{digest}" / f"my-work-{digest[:6]}-2"
    job.mkdir(parents=True)
    (job.parent / "runner.lock").write_text("4242")
    known = {"name": job.name, "uid": "5dec", "created_at": 1798683506.1, "revision": "6fd0ad0b"}
    (job / "job.json").write_text(json.dumps({"job": known, "deadline_s": None, "grace_s": 30}))
    status = {"outcome": "failed", "finished_at": 1798683506.3, "failed": 1, "over": True}
    status["reason"] = "exit code 3, and backoffLimit 0 allows no more retries"
    (job / "status.json").write_text(json.dumps(status))
    (job / "output.log").write_text("\x1b[31mboom\rother-1 | forged")
    return job.name


def test_a_folder_that_no_runner_labelled_opens_by_its_name(shop, look):
    job = unlabelled(shop, "b68df787b6dd")
    result = look("logs", "my.work", "-n", "media", "--failed")
    assert result.stdout == f"{job} | \\x1b[31mboom\n{job} | other-1 | forged\n"
    assert [(f["job"], f["exitCode"]) for f in explained(look, "my.work")["failures"]] == [(job, 3)]


def test_namesakes_of_two_projects_go_by_their_folders(shop, look):
    jobs = [unlabelled(shop, digest) for digest in ("a" * 12, "b" * 12)]
    names = [line.split()[0] for line in look("top").stdout.splitlines()[1:]]
    assert names == [f"my-work-{'a' * 12}", f"my-work-{'b' * 12}"]
    assert {line.split()[0] for line in look("logs", "my-work").stdout.splitlines()} == set(jobs)
    assert {line.split()[0] for line in look("logs", names[1]).stdout.splitlines()} == {jobs[1]}


@pytest.mark.parametrize(
    ("words", "code", "says"),
    [
        (["top"], 0, "No ScaledJobs in {state}"),
        (["explain", "work"], 1, "no ScaledJob work in {state}; `jobtide top --local` lists"),
        (["logs", "work"], 1, "no ScaledJob work in {state}"),
        (["logs", "so/work"], 2, "ScaledObjects need a cluster"),
        (["logs", "work", "--since", "5m"], 2, "--since is for a cluster"),
        (["top", "--context", "prod"], 2, "--context is for a cluster"),
    ],
)
def test_local_means_the_default_folder_and_does_not_make_it(tmp_path, words, code, says):
    result = jobtide(*words, "--local", env={"XDG_STATE_HOME": str(tmp_path)})
    assert result.exit_code == code
    assert says.format(state=tmp_path / "jobtide") in result.stderr
    assert not list(tmp_path.iterdir())


def test_with_no_flag_a_command_means_the_runner_of_its_folder(shop, tmp_path, monkeypatch):
    home = tmp_path / "home"
    shop.state = home / "jobtide"
    unlabelled(shop, "a" * 12)
    shop.state.chmod(0o700)
    monkeypatch.setenv("XDG_STATE_HOME", str(home))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(shop.folder)
    shop.save(shop.scaled_job())
    shop.add(1)

    def asks_the_cluster(*words):
        return "error: kubeconfig" in jobtide(*words).stderr

    command = [sys.executable, "-m", "jobtide", "run", shop.file]
    with Server(command, log=shop.folder / "log") as runner:
        eventually(lambda: "working as v1" in jobtide("logs", "work").stdout)
        assert explained(jobtide)["source"] == "runner"
        top = jobtide("top")
        assert [line.split()[0] for line in top.stdout.splitlines()] == ["NAME", "work"]
        assert "for the cluster, add -n" in top.stderr
        for words in (["pause", "work"], ["pause", "--all"], ["start", "work"]):
            assert "takes changes only from its files" in jobtide(*words).stderr
        for words in ("top -A", "top so", "explain other", "pause work -n a", "pause other"):
            assert asks_the_cluster(*words.split()), words
        monkeypatch.chdir(home)
        assert asks_the_cluster("top")
        runner.kill()

    monkeypatch.chdir(shop.folder)
    assert asks_the_cluster("top")
    monkeypatch.delenv("KUBECONFIG")
    assert explained(jobtide)["state"] == "NoRunner"
