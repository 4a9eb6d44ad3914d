"""The last failures in `jobtide explain`, with the real Job controller."""

import json
import urllib.request

import pytest

from tests.support.cli import jobtide
from tests.support.manifests import scaled_job
from tests.support.operator_rights import may
from tests.support.port_forward import forwarding_node
from tests.support.viewer import Viewer, operator_pod
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io"
SECRET = "cannot log in with hunter2\n\x1b[2Jgiving up"


@pytest.fixture
def viewer(control_plane, namespace):
    return Viewer(control_plane, namespace)


@pytest.fixture
def go_live(control_plane, kube, kubelet, viewer, operator):
    with forwarding_node(control_plane) as node:

        def reach():
            kubelet.manual = True
            operator_pod(kube, "jobtide-0", node, int(operator.metrics_url.rpartition(":")[2]))
            viewer.allow_live_readings()

        yield reach


@pytest.fixture
def one_job(kube, kubelet, queue, operator):
    """Applies a ScaledJob, and returns the pod of its only Job once that has taken its work."""

    def start(policy, job, **spec):
        queue.push()
        template = {"template": {"spec": {"restartPolicy": policy}}}
        kube.apply(scaled_job(queue.trigger(), jobTargetRef=template | job, **spec))
        eventually(kubelet.running)
        queue.pop()
        return kubelet.pods()[0]

    return start


def failures(viewer, *keys):
    [item] = viewer.json("explain", "work")["items"]
    return [tuple(failure[key] for key in keys) for failure in item["failures"]]


def test_a_termination_message_reaches_only_those_who_may_list_the_pod(
    control_plane, namespace, kube, kubelet, operator, viewer, go_live, one_job
):
    pod = one_job("Never", {"backoffLimit": 0})
    ended = {"exitCode": 137, "reason": "OOMKilled", "message": SECRET}
    [worker] = pod.status.value["containerStatuses"]
    status = {"phase": "Failed", "containerStatuses": [worker | {"state": {"terminated": ended}}]}
    kube.patch(pod.manifest, {"status": status}, subresource="status")

    keys = ("job", "exitCode", "reason", "jobReason", "message", "podGone")
    want = [(pod.job, 137, "OOMKilled", "BackoffLimitExceeded", SECRET, False)]
    eventually(lambda: failures(viewer, *keys), want)
    go_live()
    eventually(lambda: failures(viewer, *keys), want)
    shown = viewer.run("explain", "work")
    assert "  | cannot log in with hunter2\n  | \\x1b[2Jgiving up" in shown.stdout
    assert shown.stderr == ""

    with urllib.request.urlopen(f"{operator.metrics_url}/v1/scaledjobs/work") as reply:
        served = reply.read().decode()
    assert "OOMKilled" in served
    stored = json.dumps([kube.list("ScaledJob"), kube.list("Event")])
    assert "hunter2" not in served + stored + operator.log + str(operator.metrics())

    account = control_plane.service_account(namespace, "tenant")
    rule = {"apiGroups": ["*"], "resources": ["scaledjobs", "jobs"], "verbs": ["list"]}
    named = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "lister"}}
    kube.apply(named | {"kind": "Role", "rules": [rule]})
    role = {"apiGroup": RBAC, "kind": "Role", "name": "lister"}
    subjects = [{"kind": "User", "name": account.user}]
    kube.apply(named | {"kind": "RoleBinding", "roleRef": role, "subjects": subjects})
    eventually(lambda: may(kube, account.user, "list", "jobs", group="batch", namespace=namespace))
    blind = jobtide("explain", "sj/work", env={"KUBECONFIG": str(account)})
    assert [pod.job, "?", "?", "BackoffLimitExceeded"] in [
        line.split()[:4] for line in blind.stdout.splitlines()
    ]
    assert "termination messages cannot be read from the pods" in blind.stderr


def test_under_on_failure_the_operator_remembers_what_went_with_the_pod(
    kube, kubelet, viewer, go_live, one_job
):
    pod = one_job("OnFailure", {"backoffLimit": 1})
    kubelet.crash(pod, 3)
    kubelet.start(pod)
    keys = ("job", "exitCode", "jobReason", "podGone")
    eventually(lambda: failures(viewer, *keys), [(pod.job, None, "BackoffLimitExceeded", True)])
    go_live()
    assert failures(viewer, *keys) == [(pod.job, 3, "BackoffLimitExceeded", True)]
    assert "Its pod is gone" in viewer.run("explain", "work").stdout


def test_with_no_history_a_job_past_its_deadline_is_still_listed(kube, viewer, go_live, one_job):
    pod = one_job("Never", {"activeDeadlineSeconds": 2}, failedJobsHistoryLimit=0)
    eventually(lambda: kube.list("Job"), [])
    assert failures(viewer, "job") == []
    go_live()
    assert failures(viewer, "job", "jobReason") == [(pod.job, "DeadlineExceeded")]


def test_a_drain_is_named_as_the_cause(kube, kubelet, viewer, go_live, one_job):
    pod = one_job("Never", {"backoffLimit": 0})
    go_live()
    kubelet.evict(pod)
    want = [(pod.job, 143, "EvictionByEvictionAPI", True)]
    eventually(lambda: failures(viewer, "job", "exitCode", "reason", "podGone"), want)
