"""A pod whose deletion is never confirmed. The operator is in this process, with shorter waits."""

import asyncio
import contextlib

import pytest

from jobtide.api.policy import Policy
from jobtide.kube.connect import connect
from jobtide.operator.process import Operator, Options
from tests.support.applied import Applied
from tests.support.manifests import scaled_job
from tests.support.waiting import aeventually


@pytest.fixture
async def operator(operator_kubeconfig, namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(operator_kubeconfig))
    monkeypatch.setattr("jobtide.scaledjob.kube.pods._OVERDUE_S", 1)
    monkeypatch.setattr("jobtide.scaledjob.kube.pods._DEAD_NODE_S", 10)
    groups = ("jobtide.sh", "keda.sh")
    options = Options(policy=Policy().trusting(), namespaces=(namespace,), groups=groups)
    async with connect() as api:
        task = asyncio.create_task(Operator(api, options).run())
        yield
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
async def test_a_job_on_a_dead_node_is_named_and_then_deleted(
    kube, kubelet, queue, operator, group
):
    def stuck():
        return kube.condition(work.manifest, "Stuck").get("message")

    kubelet.ignore_sigterm = True
    queue.push()
    settings = {"maxReplicaCount": 1, "pollingInterval": 1}
    work = Applied(kube, scaled_job(queue.trigger(), group=group, **settings))
    await aeventually(work.slots, (0, 1, 0))
    [pod] = kubelet.running()
    queue.pop()

    kube.delete("Pod", pod.name, gracePeriodSeconds=1)

    cause = f"NodeLost: node stand-in has not confirmed the end of pod {pod.name}"
    await aeventually(stuck, f"Job {pod.job}: {cause}")
    await aeventually(work.job_names, set())
    await aeventually(lambda: "LostJobsDeleted" in work.reasons())
    queue.push()
    await aeventually(work.slots, (0, 1, 0))
    assert (stuck(), len(work.jobs())) == ("", 1)
    assert kube.get(pod.manifest)["status"]["phase"] == "Running"
