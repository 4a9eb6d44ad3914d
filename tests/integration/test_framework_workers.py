"""The Celery, RQ and BullMQ workers in examples/, as processes under the real operator."""

import functools

import pytest
import yaml

from tests.scalers.redis import servers
from tests.scalers.redis.frameworks.libraries import BullMq, Celery, Rq, events_in
from tests.support.applied import Applied
from tests.support.kubelet import Kubelet
from tests.support.process import Server
from tests.support.waiting import aconsistently, aeventually

pytestmark = pytest.mark.slow


@pytest.fixture(params=[Celery, Rq, BullMq])
async def tasks(request, tmp_path):
    with servers.Guarded(tmp_path) as server:
        library = request.param(server, None, tmp_path)
        library.name = "tasks"
        async with library.stack:
            await library.start()
            yield library


def example(tasks):
    manifest = yaml.safe_load((tasks.example / f"{tasks.type}-worker.yaml").read_text())
    (trigger,) = manifest["spec"]["triggers"]
    trigger["metadata"] |= {"address": tasks.data.address, "password": servers.PASSWORD}
    # Only a wake-up or a timer can start a Job in time.
    manifest["spec"]["pollingInterval"] = 600
    return manifest


def run_pod(tasks, pod):
    (container,) = pod.manifest["spec"]["containers"]
    env = tasks.env | {each["name"]: each["value"] for each in container["env"]}
    log = tasks.folder / f"{pod.name}.log"
    with Server(tasks.example_worker(), log=log, env=env | {"REDIS_URL": tasks.url}) as process:
        while process.running and pod.sleep(0.05):
            pass
        return process.process.poll()


def events_of(tasks, pod):
    log = tasks.folder / f"{pod.name}.log"
    return events_in(log.read_text()) if log.exists() else []


async def test_each_task_runs_once_through_a_deploy_and_no_job_is_idle(kube, operator, tasks):
    await tasks.add(2, name="distant", delay_s=3600)
    with Kubelet(kube, worker=functools.partial(run_pod, tasks)) as node:

        def count(word):
            return sum(e.startswith(word) for pod in node.pods() for e in events_of(tasks, pod))

        work = Applied(kube, example(tasks))
        work.wait_for("Ready")
        await tasks.add(3, name="old", seconds=4)
        await aeventually(lambda: count("started"), 3)
        old = node.pods()
        work.edit_container(image="worker:2")
        work.wait_until_observed()
        await tasks.add(3, name="new", seconds=0.2)
        await aeventually(lambda: count("finished"), 6)
        await aeventually(node.live, [])
        await tasks.add(1, name="delayed", seconds=0, delay_s=1)
        await aeventually(lambda: count("finished"), 7)
        await aeventually(lambda: [j["status"].get("succeeded") for j in work.jobs()], [1] * 7)
        await aconsistently(lambda: len(work.jobs()), 7, seconds=1)

        names = ["delayed0", "new0", "new1", "new2", "old0", "old1", "old2"]
        done = sorted(events_of(tasks, pod) for pod in node.pods())
        assert done == [[f"started {name}", f"finished {name}"] for name in names]
        assert {pod.image for pod in node.pods() if pod not in old} == {"worker:2"}
        assert node.signalled == []


@pytest.mark.parametrize("tasks", [Celery], indirect=True)
@pytest.mark.parametrize("strategy", ["exact", "default"])
async def test_a_killed_workers_task_gets_one_job_once_it_is_free(kube, operator, tasks, strategy):
    manifest = example(tasks)
    spec = manifest["spec"]
    spec |= {"pollingInterval": 1, "scalingStrategy": {"strategy": strategy}}
    spec["triggers"][0]["metadata"]["visibilityTimeout"] = 5
    spec["jobTargetRef"]["template"]["spec"]["containers"][0]["env"][-1]["value"] = "5"
    await tasks.add(1, seconds=1.5)
    with Kubelet(kube, worker=functools.partial(run_pod, tasks)) as node:

        def events():
            return [events_of(tasks, pod) for pod in node.pods()]

        work = Applied(kube, manifest)
        await aeventually(events, [["started task0"]])
        node.fail(node.pods()[0], 137)
        await aeventually(events, [["started task0"], ["started task0", "finished task0"]])
        await aeventually(node.live, [])
        assert len(work.jobs()) == 2
