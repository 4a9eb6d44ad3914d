"""examples/busy-worker as real containers, scaled by the operator's pods and by the real HPA."""

import pytest

from jobtide.api.scaledobject.names import BUSY_LABEL
from tests.support.aggregation import API_SERVICE, read_value
from tests.support.applied import Applied
from tests.support.busy_worker import Tasks, install_policy
from tests.support.kube_client import tolerating
from tests.support.waiting import eventually
from tests.support.workloads import NO_WINDOW, Workload

pytestmark = pytest.mark.timeout(900)

BUSY = f"{BUSY_LABEL}=true"


@pytest.fixture
def tasks(redis_server):
    with Tasks(redis_server) as tasks:
        yield tasks


def apply_example(control_plane, kube, tasks, group):
    """With no grace, a task whose pod is removed is never done."""
    spec = {"maxReplicaCount": 4, "cooldownPeriod": 5, "pollingInterval": 5, "advanced": NO_WINDOW}
    example = tasks.example(group, **spec)
    pod = example["Deployment"]["spec"]["template"]["spec"]
    pod["terminationGracePeriodSeconds"] = 0
    pod["containers"][0] |= {"image": "localhost/busy-worker:e2e", "imagePullPolicy": "Never"}
    install_policy(control_plane)
    for kind in ("ServiceAccount", "Role", "RoleBinding"):
        kube.create(example[kind])
    target, work = Workload(kube, example["Deployment"]), Applied(kube, example["ScaledObject"])
    target.wait_for(0)
    return target, work


def scale_out_and_in(target, tasks):
    def busy_under_load():
        if len(tasks) < 8:
            tasks.add(4, seconds=2)
        return len(target.pods(BUSY))

    eventually(busy_under_load, 4, timeout=180)
    tasks.add(2, seconds=45)
    eventually(lambda: (len(tasks), tasks.held(), len(target.pods(BUSY))), (2, 2, 2))
    busy = sorted(target.pods(BUSY))
    assert target.wait_for(2) == busy
    eventually(lambda: len(tasks), 0, timeout=90)
    target.wait_for(0)

    tasks.add()
    eventually(lambda: len(tasks), 0)
    target.wait_for(0)
    (group,) = tasks.client.xinfo_groups(tasks.name)
    calls = tasks.client.info("commandstats")
    assert group["entries-read"] == calls["cmdstat_xack"]["calls"] == len(tasks.added)
    assert "cmdstat_xclaim" not in calls


def test_jobtide_scales_consumers_out_and_in_and_each_task_is_done_once(control_plane, kube, tasks):
    target, work = apply_example(control_plane, kube, tasks, "jobtide.sh")
    scale_out_and_in(target, tasks)
    assert kube.list("HorizontalPodAutoscaler") == []
    assert [event for event in work.events() if event["type"] == "Warning"] == []


def test_an_hpa_does_the_same_through_the_charts_api_service(control_plane, release, kube, tasks):
    def backlog():
        with tolerating(503):
            return read_value(kube, target.name, f"s0-redis-streams-{tasks.name}")
        return None

    admin = control_plane.admin
    release.upgrade(crds={"keda": True})
    eventually(
        lambda: admin.condition("APIService", "Available", name=API_SERVICE)["status"], "True"
    )
    target, work = apply_example(control_plane, kube, tasks, "keda.sh")
    scale_out_and_in(target, tasks)
    hpa = work.hpa() | {"kind": "HorizontalPodAutoscaler"}
    said = " ".join(event["message"] for event in kube.events(hpa))
    assert "New size: 4; reason: external metric" in said
    assert "New size: 2; reason: All metrics below target" in said

    # New pods bring new certificates.
    before = set(release.pods())
    release.upgrade(crds={"keda": True}, policy={"timeoutSeconds": 10})
    eventually(lambda: before & set(release.pods()), set())
    tasks.add(seconds=600)
    eventually(backlog, "1")

    release.uninstall()
    admin.create_namespace("afterwards")
    admin.delete("Namespace", "afterwards")
    eventually(lambda: admin.get("Namespace", "afterwards"), None)
