"""What a Job's processes are given, and how they are retried and ended."""

import base64

import psutil
import pytest

from tests.support.waiting import aconsistently, aeventually

CONTAINER = "spec.jobTargetRef.template.spec.containers[0]"


def script(text, **changes):
    """A container that takes the one file, then runs a script."""
    return {"command": ["sh", "-c", f"rm -f inbox/*; {text}", "sh"], "args": [], **changes}


def stored(kind, name="settings", **parts):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **parts}


async def ended(runner):
    def finished():
        jobs = [job for report in runner.reports() for job in report.jobs]
        return [job for job in jobs if not job.holds_slot]

    return (await aeventually(finished))[0]


async def test_a_worker_gets_its_environment_and_arguments(shop, running, output, monkeypatch):
    monkeypatch.setenv("INHERITED", "from the runner")
    secret = stored(
        "Secret",
        data={"A": base64.b64encode(b"swordfish").decode(), "B": "bG9zZXM="},
        stringData={"B": "wins"},
    )
    container = script(
        'printf "%s\\n" "$S_A" "$S_B" "$INHERITED" "$PWD" "$@"',
        args=["$(BOTH)", "$$(BOTH)", "$(UNKNOWN)", "; echo $HOME"],
        envFrom=[{"prefix": "S_", "secretRef": {"name": "settings"}}],
        env=[
            {"name": "C", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "c"}}},
            {"name": "BOTH", "value": "$(C) $(S_B)"},
        ],
    )
    shop.add(1)
    config = stored("ConfigMap", data={"c": "map"})
    async with running(shop.scaled_job(container=container), secret, config) as runner:
        assert (await ended(runner)).outcome == "succeeded"
    assert output[:4] == ["swordfish", "wins", "from the runner", str(shop.folder)]
    assert output[4:] == ["map wins", "$(BOTH)", "$(UNKNOWN)", "; echo $HOME"]
    kept = [path for path in shop.state.rglob("*.*") if path.name != "output.log"]
    assert kept
    assert not any(b"swordfish" in path.read_bytes() for path in kept)


async def test_the_named_container_runs_and_the_rest_is_named_as_ignored(shop, running, output):
    worker = script("echo main", name="main", image="main:1", workingDir=str(shop.folder))
    worker["env"] = [{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]
    pod = {"nodeSelector": {"gpu": "yes"}, "containers": [{"name": "proxy"}, worker]}
    job = {"ttlSecondsAfterFinished": 5}
    shop.add(1)
    async with running(shop.scaled_job(pod=pod, job=job, envSourceContainerName="main")) as runner:
        await ended(runner)
        [warning] = runner.reports()[0].warnings
    assert output == ["main"]
    assert warning.message == (
        "ignored on this machine: ttlSecondsAfterFinished, nodeSelector, containers[0],"
        " containers[1].image, containers[1].env[0].valueFrom"
    )


@pytest.mark.parametrize(
    ("container", "secret", "field", "words"),
    [
        ({"command": None}, {}, ".command", "is required"),
        ({"command": ["no-such-program"]}, {}, ".command", '"no-such-program" is not found'),
        ({"command": ["./worker.sh"]}, {}, ".command", "may not be run"),
        ({"workingDir": "/no/such/folder"}, {}, ".workingDir", "is no folder"),
        ({"args": ["a\0b"]}, {}, "", "NUL"),
        ({"env": [{"name": "A=B"}]}, {}, ".env", "holds ="),
        ({"envFrom": [{"secretRef": {"name": "gone"}}]}, {}, ".env", "default/gone does not exist"),
        ({}, {"data": {"A": "swordfish!"}}, ".env", "not base64"),
        ({}, {"stringData": {"A": 5}}, ".env", "put it in quotes"),
    ],
)
async def test_a_template_that_cannot_run_is_named(shop, running, container, secret, field, words):
    container = {"envFrom": [{"secretRef": {"name": "settings"}}]} | container
    shop.add(1)
    async with running(shop.scaled_job(container=container), stored("Secret", **secret)) as runner:
        [fault] = await aeventually(runner.faults_once_idle)
        assert runner.reports()[0].jobs == ()
    assert f"{CONTAINER}{field}: " in fault
    assert words in fault
    assert "swordfish" not in fault


@pytest.mark.parametrize(
    ("job", "text", "want"),
    [
        pytest.param({"backoffLimit": 0}, "exit 3", ("failed", 0, 1), id="no retry"),
        pytest.param({"backoffLimit": 1}, "exit 3", ("failed", 0, 2), id="one retry"),
        pytest.param({}, "! mkdir once", ("succeeded", 1, 1), id="a retry succeeds"),
        pytest.param({"parallelism": 3}, "true", ("succeeded", 3, 0), id="no completions"),
        pytest.param({"parallelism": 2, "completions": 5}, "true", ("succeeded", 5, 0), id="five"),
        pytest.param({"activeDeadlineSeconds": 1}, "sleep 99", ("failed", 0, 1), id="deadline"),
    ],
)
async def test_a_job_ends_as_it_would_on_kubernetes(shop, running, job, text, want):
    shop.add(1)
    async with running(shop.scaled_job(container=script(text), job=job)) as runner:
        done = await ended(runner)
    assert (done.outcome, done.succeeded, done.failed) == want


async def test_parallelism_limits_the_workers_of_a_job(shop, running):
    shop.add(1)
    async with running(shop.scaled_job(job={"parallelism": 2, "completions": 3})):
        await aeventually(lambda: len(shop.running()), 2)
        await aconsistently(lambda: len(shop.started()), 2, seconds=0.4)
        shop.release(shop.running()[0])
        await aeventually(lambda: (len(shop.started()), len(shop.running())), (3, 2))


async def test_an_indexed_job_retries_the_index_that_failed(shop, running, output):
    text = "echo $1; [ $JOB_COMPLETION_INDEX != 1 ] || ! mkdir once 2>/dev/null"
    container = script(text, args=["$(JOB_COMPLETION_INDEX)"])
    job = {"completionMode": "Indexed", "completions": 3}
    shop.add(1)
    async with running(shop.scaled_job(container=container, job=job)) as runner:
        await ended(runner)
    assert output == ["0", "1", "1", "2"]


async def test_a_worker_that_outstays_its_grace_period_is_killed(shop, running):
    shop.add(1)
    async with running(shop.scaled_job(pod={"terminationGracePeriodSeconds": 5})) as runner:
        workers = await aeventually(shop.running)
        await runner.terminate()
        await aeventually(runner.in_use, [])
    await aeventually(shop.running, [])
    assert shop.signalled() == workers


async def test_a_program_under_a_shell_gets_its_grace_period(shop, running):
    container = {"command": ["sh", "-c", "sh worker.sh v1; true"]}
    shop.add(1)
    async with running(shop.scaled_job(container=container)) as runner:
        workers = await aeventually(shop.running)
        await runner.terminate()
        await aeventually(shop.signalled, workers)
        await aconsistently(lambda: (shop.running(), len(runner.in_use())), (workers, 1), seconds=1)


async def test_what_a_worker_leaves_running_is_ended_with_it(shop, running, output):
    def is_left():
        return any(
            process.pid == int(output[0]) and process.info["status"] != psutil.STATUS_ZOMBIE
            for process in psutil.process_iter(["status"])
        )

    shop.add(1)
    async with running(shop.scaled_job(container=script("sleep 99 & echo $!"))) as runner:
        await ended(runner)
    await aeventually(is_left, False)


async def test_output_arrives_whole_even_when_no_history_is_kept(shop, running, output):
    text = "seq 30000; printf 'bad \\377 and unfinished'"
    shop.add(1)
    manifest = shop.scaled_job(container=script(text), successfulJobsHistoryLimit=0)
    async with running(manifest) as runner:
        await aeventually(runner.faults_once_idle, [])
        await aeventually(lambda: list(shop.state.glob("*/*/")), [])
    assert output == [*map(str, range(1, 30001)), "bad \ufffd and unfinished"]


async def test_a_trigger_authenticates_with_objects_from_the_files(shop, running, redis_server):
    address = f"127.0.0.1:{redis_server.port}"
    trigger = {
        "type": "redis",
        "metadata": {"listName": "nothing-is-here"},
        "authenticationRef": {"name": "settings"},
    }
    ref = {"parameter": "address", "name": "settings", "key": "address"}
    authentication = stored("TriggerAuthentication", spec={"secretTargetRef": [ref]})
    objects = (
        shop.scaled_job(triggers=[trigger]),
        authentication | {"apiVersion": "keda.sh/v1alpha1"},
    )
    async with running(*objects) as runner:
        [fault] = await aeventually(runner.faults_once_idle)
        assert "Secret default/settings does not exist" in fault
        shop.save(*objects, stored("Secret", stringData={"address": address}))
        await aeventually(runner.faults_once_idle, [])
        assert runner.reports()[0].triggers[0].endpoint == address
