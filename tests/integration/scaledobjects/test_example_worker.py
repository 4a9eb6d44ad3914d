"""examples/busy-worker: each pod is a real process, with a token that is bound to that pod."""

import functools
import signal
import sys

import pytest

from jobtide.api.scaledobject.names import BUSY_LABEL, COST_ANNOTATION, DRAINING_LABEL
from tests.support.busy_worker import FOLDER, NAME, Tasks, install_policy, logged
from tests.support.kube_client import ApiError
from tests.support.kubelet import Kubelet
from tests.support.operator_rights import may
from tests.support.process import Server
from tests.support.waiting import consistently, eventually
from tests.support.workloads import NO_WINDOW, Workload

BUSY = f"{BUSY_LABEL}=true"


class Example:
    """Applied, all but its ScaledObject."""

    def __init__(self, control_plane, kube, tasks, folder):
        self.control_plane, self.kube, self._folder = control_plane, kube, folder
        self.user = f"system:serviceaccount:{kube.namespace}:{NAME}"
        self.processes = {}
        self._manifests = tasks.example()
        for kind in ("ServiceAccount", "Role", "RoleBinding"):
            kube.create(self._manifests[kind])
        eventually(lambda: may(kube, self.user, "patch", "pods", namespace=kube.namespace))

    def deploy(self, replicas):
        deployment = self._manifests["Deployment"]
        deployment["spec"]["replicas"] = replicas
        return Workload(self.kube, deployment)

    def kubeconfig(self, pod):
        request = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod}}}
        reply = self.kube.request("POST", self.kube.path("ServiceAccount", NAME, "token"), request)
        token = reply["status"]["token"]
        return self.control_plane.kubeconfig(self.user, token, self.kube.namespace)

    def process(self, pod, **env):
        """Not started yet."""
        account = self._folder / f"{pod}-account"
        (container,) = self._manifests["Deployment"]["spec"]["template"]["spec"]["containers"]
        env = {each["name"]: each.get("value", pod) for each in container["env"]} | env
        env |= self.control_plane.mount_service_account(self.kubeconfig(pod), account)
        env |= {"ACCOUNT_DIR": str(account), "no_proxy": "*"}
        command = [sys.executable, FOLDER / "worker.py"]
        self.processes[pod] = Server(command, log=self._folder / f"{pod}.log", env=env)
        return self.processes[pod]

    def run_with_no_grace(self, pod):
        """A pod that is deleted is killed at once, so only the labels can save its task."""
        with self.process(pod.name) as process:
            while process.running and pod.sleep(0.05):
                pass
            return process.process.poll()

    def logged(self, word):
        return logged(word, *(process.log for process in list(self.processes.values())))

    def requests(self, **filters):
        return self.control_plane.audit.requests(self.user, **filters)


@pytest.fixture
def tasks(redis_server):
    with Tasks(redis_server) as tasks:
        yield tasks


@pytest.fixture
def example(control_plane, kube, tasks, tmp_path):
    install_policy(control_plane)
    example = Example(control_plane, kube, tasks, tmp_path)
    yield example
    for pod, process in example.processes.items():
        process.kill()
        print(f"{pod}:\n{process.log}")


@pytest.fixture
def target(example, kubelet):
    """Its one pod has no process until the test starts one."""
    return example.deploy(1)


@pytest.fixture
def pod(target):
    return target.wait_for(1)[0]


def label(kube, pod, key, value):
    kube.patch("Pod", {"metadata": {"labels": {key: value}}}, name=pod)


@pytest.mark.parametrize(
    "counted",
    [
        pytest.param({}, id="as it is"),
        pytest.param({"consumerGroup": "workers", "lagCount": "1"}, id="held tasks not counted"),
    ],
)
def test_it_scales_out_and_in_under_load_and_each_task_is_done_once(
    kube, example, tasks, operator, counted
):
    scaled_object = tasks.example(maxReplicaCount=4, cooldownPeriod=0, advanced=NO_WINDOW)
    scaled_object = scaled_object["ScaledObject"]
    scaled_object["spec"]["triggers"][0]["metadata"] |= counted
    with Kubelet(kube, worker=example.run_with_no_grace) as kubelet:
        target = example.deploy(0)
        kube.create(scaled_object)
        # The long ones end one by one, so a scale-in that ignored the label would cut one short.
        tasks.add(5, seconds=0.3)
        for seconds in (3, 6, 9):
            tasks.add(seconds=seconds)
        eventually(target.replicas, 4)
        eventually(lambda: target.replicas() <= 2)
        # These come while pods are being drained and removed.
        for _ in range(8):
            tasks.add(2, seconds=0.3)
            eventually(lambda: len(tasks) <= 2)
        eventually(lambda: len(tasks), 0)
        target.wait_for(0)
        assert len(kubelet.signalled) == len(kubelet.pods()) >= 4
    assert example.logged("started") == example.logged("finished") == sorted(tasks.added)


def test_it_is_busy_only_with_a_task_and_asks_nothing_while_it_waits(example, tasks, target, pod):
    process = example.process(pod).start()
    eventually(lambda: len(example.requests()), 1)
    consistently(lambda: (len(example.requests()), target.pods(BUSY)), (1, set()), seconds=2.5)

    tasks.add(seconds=2)
    eventually(tasks.held, 1, interval=0.01)
    assert target.pods(BUSY) == {pod}
    eventually(lambda: (len(tasks), target.pods(BUSY)), (0, set()))
    eventually(lambda: [r.verb for r in example.requests()], ["patch", "get", "patch", "patch"])
    assert process.stop() == 0


def test_it_takes_nothing_while_its_pod_is_draining(kube, example, tasks, target, pod):
    label(kube, pod, DRAINING_LABEL, "true")
    tasks.add()
    example.process(pod).start()
    eventually(lambda: len(example.requests(verb="get")) >= 2)
    assert (example.logged("started"), target.pods(BUSY)) == ([], set())
    label(kube, pod, DRAINING_LABEL, None)
    eventually(lambda: example.logged("finished"), tasks.added)


def test_it_gives_way_to_a_drain_that_comes_between_its_read_and_its_patch(
    kube, example, tasks, target, pod
):
    script = f"""
import sys, worker
ask = worker.own_pod
def slowly(method, body=None):
    found = ask(method, body)
    print("read", flush=True)
    while "{DRAINING_LABEL}" not in ask("GET")["labels"]:
        worker.time.sleep(0.1)
    return found
worker.own_pod = slowly
print(worker.mark_busy())
"""
    process = example.process(pod, PYTHONPATH=str(FOLDER), PYTHONDONTWRITEBYTECODE="1")
    process.command[1:] = ["-c", script]
    process.start()
    eventually(lambda: process.log, "read\n")
    label(kube, pod, DRAINING_LABEL, "true")
    eventually(lambda: process.log, "read\nFalse\n")
    assert target.pods(BUSY) == set()


def test_after_a_crash_it_clears_the_label_and_the_task_is_retried(example, tasks, target, pod):
    tasks.add(seconds=1)
    process = example.process(pod).start()
    eventually(lambda: example.logged("started"), tasks.added, interval=0.01)
    process.kill()
    assert target.pods(BUSY) == {pod}

    process.start()
    eventually(lambda: target.pods(BUSY), set())
    assert (process.stop(), len(tasks)) == (0, 1)
    example.process(pod, RETRY_AFTER_SECONDS="1").start()
    eventually(lambda: len(tasks), 0)
    assert example.logged("finished") == tasks.added


def test_on_sigterm_it_finishes_its_task_and_takes_no_other(example, tasks, pod):
    first, _ = tasks.add(2, seconds=2)
    process = example.process(pod).start()
    eventually(tasks.held, 1, interval=0.01)
    process.signal(signal.SIGTERM)
    assert process.process.wait(60) == 0
    assert (example.logged("finished"), len(tasks), tasks.held()) == ([first], 1, 0)


def test_the_policy_lets_a_pod_change_its_own_busy_label_and_nothing_else(
    control_plane, kube, example, target
):
    target.scale(2)
    own, other = target.wait_for(2)
    label(kube, own, DRAINING_LABEL, "true")
    worker = control_plane.client(example.kubeconfig(own)).within(kube.namespace)
    unbound = control_plane.client(control_plane.service_account(kube.namespace, NAME))

    def refusal(client, name, patch):
        try:
            client.patch("Pod", patch, name=name)
        except ApiError as error:
            return error.status, str(error).partition("a worker may change only ")[2][:11]
        return None

    busy = {"metadata": {"labels": {BUSY_LABEL: "true"}}}
    eventually(functools.partial(refusal, worker, other, busy), (403, "its own pod"))
    assert refusal(unbound.within(kube.namespace), own, busy) == (403, "its own pod")
    assert refusal(worker, own, busy) is None
    for metadata in (
        {"labels": {DRAINING_LABEL: None}},
        {"labels": {"app": "other"}},
        {"labels": {"new": "label"}},
        {"annotations": {COST_ANNOTATION: "1"}},
        {"finalizers": ["example.com/stay"]},
        {"ownerReferences": None},
    ):
        assert refusal(worker, own, {"metadata": metadata}) == (403, "the label j"), metadata
    assert refusal(worker, own, {"spec": {"activeDeadlineSeconds": 9}}) == (403, "the label j")
