"""`jobtide explain` and `top` on ScaledObjects: through the operator, and without one."""

import json

import pytest

from tests.support.applied import Applied
from tests.support.cli import jobtide
from tests.support.manifests import redis_trigger, scaled_job
from tests.support.operator_rights import may
from tests.support.port_forward import forwarding_node
from tests.support.viewer import Viewer, operator_pod
from tests.support.waiting import eventually
from tests.support.workloads import NO_WINDOW, scaled_object

RBAC = "rbac.authorization.k8s.io"


@pytest.fixture
def viewer(control_plane, namespace):
    return Viewer(control_plane, namespace)


@pytest.fixture
def live(control_plane, kube, viewer):
    """Gives the viewer a port-forward to that operator."""
    with forwarding_node(control_plane) as node:

        def reach(operator):
            operator_pod(kube, "jobtide-0", node, int(operator.metrics_url.rpartition(":")[2]))
            viewer.allow_live_readings()

        yield reach


def told(viewer, *keys, name="work"):
    [item] = viewer.json("explain", name)["items"]
    return tuple(item[key] for key in keys)


def test_busy_pods_that_hold_the_count_are_named(kube, deploy, queue, operator, viewer, live):
    target = deploy(replicas=3)
    busy = sorted(target.pods())[:2]
    target.mark_busy(*busy)
    kube.apply(scaled_job(queue.trigger(), name="batch"))
    work = Applied(
        kube,
        scaled_object(queue.trigger(), pollingInterval=1, cooldownPeriod=0, advanced=NO_WINDOW),
    )
    target.wait_for(2)
    work.wait_for("Limited")

    keys = ("source", "state", "replicas", "busyPods")
    assert told(viewer, *keys) == ("status", "Held", 2, busy)
    live(operator)
    assert told(viewer, *keys) == ("operator", "Held", 2, busy)
    shown = viewer.run("explain", "so/work").stdout
    assert "Wants 2 replicas" in shown
    assert "the cooldown is over; the pods that are left are busy" in shown
    assert "Scaled    0 out, 1 in" in shown
    assert [line.split()[:10] for line in viewer.run("top").stdout.splitlines()[1:]] == [
        ["sj/batch", "Idle", "0", "0", "0", "0", "-", "-", "-", "100"],
        ["so/work", "Held", "0", "-", "-", "-", "0", "2", "2", "100"],
    ]


def test_the_hpa_gives_its_own_account(kube, deploy, queue, start_metrics_operator, viewer, live):
    live(start_metrics_operator())
    target = deploy()
    queue.push(6)
    kube.apply(scaled_object(queue.trigger(), group="keda.sh", maxReplicaCount=2))
    target.wait_for(2)

    reading = f"may choose 1 to 2, and chose 2; s0-redis-{queue.name} is 3 a replica against 1"
    eventually(lambda: reading in viewer.run("explain", "work").stdout)
    assert told(viewer, "source", "state", "wanted") == ("operator", "AtMaximum", 6)


def test_beside_keda_the_target_its_pods_and_its_hpa_are_read(kube, deploy, viewer):
    target = deploy("StatefulSet", replicas=2)
    target.mark_busy("work-1")
    reference = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "work"}
    hpa = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    spec = {"scaleTargetRef": reference, "minReplicas": 2, "maxReplicas": 5}
    kube.create(hpa | {"metadata": {"name": "keda-hpa-work"}, "spec": spec})
    work = kube.apply(scaled_object(redis_trigger(), group="keda.sh", kind="StatefulSet"))
    conditions = [
        {"type": "Ready", "status": "True", "reason": "ScaledObjectReady"},
        {"type": "Active", "status": "True", "reason": "ScalerActive"},
    ]
    status = {"conditions": conditions, "hpaName": "keda-hpa-work"}
    kube.patch(work, {"status": status}, subresource="status")

    result = viewer.run("explain", "work")
    for part in (
        "Replicas  2, with 2 ready",
        "HPA       keda-hpa-work may choose 2 to 5",
        "Busy      work-1",
        "KEDA, not jobtide, last wrote",
        "KEDA may remove them all the same",
    ):
        assert part in result.stdout
    assert result.stderr.startswith("note: showing what status and targets tell")
    assert viewer.run("top").stdout.split()[-7:] == ["work", "Active", "?", "?", "2", "1", "100"]


@pytest.mark.parametrize(("version", "replicas"), [("v1", 3), ("../apps/v1", None)])
def test_any_other_kind_is_read_where_its_status_says(kube, deploy, viewer, version, replicas):
    deploy(replicas=3)
    [name] = [each["metadata"]["name"] for each in kube.list("ReplicaSet")]
    reference = {"kind": "ReplicaSet", "name": name}
    work = kube.apply(scaled_object(redis_trigger(), scaleTargetRef=reference))
    found = {"group": "apps", "version": version, "kind": "ReplicaSet", "resource": "replicasets"}
    kube.patch(work, {"status": {"scaleTargetGVKR": found}}, subresource="status")
    assert told(viewer, "state", "replicas", "busy") == ("Unknown", replicas, None)


def test_what_the_caller_may_not_read_is_unknown_and_said(control_plane, namespace, kube, deploy):
    deploy(replicas=1)
    kube.apply(scaled_object(redis_trigger()))
    kube.apply(scaled_job(name="batch"))
    account = control_plane.service_account(namespace, "tenant")
    rule = {"apiGroups": ["jobtide.sh"], "resources": ["scaledobjects"], "verbs": ["list"]}
    named = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "lister"}}
    kube.apply(named | {"kind": "Role", "rules": [rule]})
    role = {"apiGroup": RBAC, "kind": "Role", "name": "lister"}
    subjects = [{"kind": "User", "name": account.user}]
    kube.apply(named | {"kind": "RoleBinding", "roleRef": role, "subjects": subjects})
    eventually(
        lambda: may(
            kube, account.user, "list", "scaledobjects", group="jobtide.sh", namespace=namespace
        )
    )

    def run(*words):
        return jobtide(*words, env={"KUBECONFIG": str(account)})

    listing = json.loads(run("top", "-o", "json").stdout)
    assert [(i["name"], i["replicas"], i["busy"]) for i in listing["items"]] == [
        ("work", None, None)
    ]
    assert [note.partition(":")[0] for note in listing["notes"][1:]] == [
        "Deployments cannot be read",
        "pods cannot be read",
        "you may not list ScaledJobs",
    ]
    hidden = run("explain", "batch")
    assert hidden.exit_code == 1
    assert "you may not list ScaledJobs" in hidden.stderr
    assert run("explain", "sj/batch").exit_code == 2
