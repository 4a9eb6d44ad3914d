"""Canaries, pools and waits in `jobtide explain` and `top`, with the operator and without it."""

import json
import shlex

import pytest

from tests.support.applied import Applied
from tests.support.caller import Caller
from tests.support.canary import CANARY, Workers, proven
from tests.support.cli import jobtide
from tests.support.manifests import IMAGE, scaled_job
from tests.support.pools import job_pool
from tests.support.viewer import Viewer
from tests.support.waiting import consistently, eventually


@pytest.fixture
def run(control_plane, namespace):
    def as_admin(*words):
        result = jobtide(*words, env={"KUBECONFIG": str(control_plane.admin_kubeconfig)})
        assert result.exit_code == 0, result.stderr
        return result.stdout

    return as_admin


@pytest.fixture
def told(run, operator, namespace):
    """What `pick` takes from the operator's explanation, and from the stored one."""

    def both(pick):
        words = ("explain", "work", "-n", namespace, "-o", "json")
        sources = (("--operator-url", operator.metrics_url), ("--operator-namespace", namespace))
        items = [json.loads(run(*words, *source))["items"][0] for source in sources]
        assert [item["source"] for item in items] == ["operator", "status"]
        return [pick(item) for item in items]

    return both


def state(item):
    return item["state"]


def test_a_failed_canary_is_explained_and_the_advice_works(kube, kubelet, queue, told, run):
    workers = Workers(kubelet, queue)
    work = proven(kube, workers, rollout=CANARY)
    workers.deploy(work, "broken")
    assert work.wait_for("Canary")["reason"] == "CanaryWaiting"
    queue.push(16)

    def story(item):
        roles = [each["role"] for each in item["revisions"]]
        return item["state"], roles, [each["exitCode"] for each in item["failures"]]

    eventually(lambda: told(story), [("CanaryFailed", ["canary", "proven"], [1, 1, 1])] * 2)
    eventually(workers.counts, {"broken": 3, IMAGE: 13})
    eventually(lambda: "ScaledJobCanaryFailed" in work.reasons())

    advice, _ = told(lambda item: item["findings"][0]["advice"])
    run(*shlex.split(advice.rpartition(": jobtide ")[2]))
    eventually(lambda: told(state), ["Canary"] * 2)


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
def test_jobs_with_no_node_wait_for_capacity_and_cause_no_writes(kube, kubelet, queue, told, group):
    kubelet.manual = True
    queue.push(2)
    settings = {"pollingInterval": 1, "maxReplicaCount": 2}
    work = Applied(kube, scaled_job(queue.trigger(), group=group, **settings))
    eventually(lambda: len(kubelet.pending()), 2)
    for pod in kubelet.pending():
        kubelet.unschedulable(pod)

    waiting = work.wait_for("WaitingForCapacity", saying="and 1 more wait for a node")
    assert (waiting["reason"], work.conditions()["Stuck"][0]) == ("Node", "False")
    assert told(state) == ["WaitingForCapacity"] * 2
    version = work.stored["metadata"]["resourceVersion"]
    consistently(lambda: work.stored["metadata"]["resourceVersion"], version, seconds=2.5)

    for pod in kubelet.pending():
        kubelet.start(pod)
    eventually(lambda: "WaitingForCapacity" not in work.conditions())


def test_a_members_share_comes_from_the_operator_or_from_the_pool(
    control_plane, namespace, kube, kubelet, queue, told, request
):
    queue.push(5)
    work = Applied(kube, scaled_job(queue.trigger(), pool={"name": namespace, "weight": 3}))
    work.wait_for("Limited", saying=f"there is no JobPool {namespace}")
    eventually(lambda: told(state), ["NoPool"] * 2)

    pool = control_plane.admin.create(job_pool(2, [namespace], name=namespace))
    request.addfinalizer(lambda: control_plane.admin.delete(pool))
    want = {"name": namespace, "weight": 3, "share": 2, "used": 2, "maxJobs": 2}
    eventually(
        lambda: told(lambda item: (state(item), item["pool"])), [("WaitingForCapacity", want)] * 2
    )

    tenant = Viewer(control_plane, namespace).run("top")
    assert f"{namespace}    2/?" in tenant.stdout
    assert f"the shares of JobPool {namespace} are unknown: you may not get it" in tenant.stderr

    caller = Caller(control_plane, namespace)
    for resource in ("scaledjobs.jobtide.sh", "jobs.batch", "pods"):
        caller.allow("list", resource)
    caller.allow("get", "jobpools.jobtide.sh", name=namespace, everywhere=True)
    assert f"{namespace}    2/2" in caller.run("top", "sj").stdout
