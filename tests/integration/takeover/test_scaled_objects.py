"""ScaledObjects pass from KEDA to jobtide and back, and no count changes on the way."""

import itertools
import json
import time

import pytest

from jobtide.api.groups import KEDA_FINALIZER
from tests.support import like_keda
from tests.support.applied import Applied
from tests.support.audit import WRITES
from tests.support.manifests import merged, redis_trigger
from tests.support.operator_rights import operator_account
from tests.support.process import free_port
from tests.support.waiting import consistently, eventually
from tests.support.workloads import NO_WINDOW, Workload, scaled_object, workload

pytestmark = pytest.mark.usefixtures("kubelet")
RESTORING = NO_WINDOW | {"restoreToOriginalReplicaCount": True}


class OnKeda:
    """A Deployment of three pods, with a `keda.sh` ScaledObject and an HPA as KEDA leaves them."""

    def __init__(self, kube, name, triggers, metrics, *, state=None, **spec):
        self.target = Workload(kube, workload(name=name, replicas=3))
        self.target.wait_for(3)
        self._since = self.target.stored["metadata"]["resourceVersion"]
        spec = {"pollingInterval": 1, "advanced": NO_WINDOW} | spec
        self.work = Applied(kube, scaled_object(*triggers, name=name, group="keda.sh", **spec))
        self.hpa = like_keda.scale(self.work, metrics, **state or {})

    def counts(self):
        """Each count that the Deployment has had, however briefly."""
        kube, target = self.target.kube, self.target
        mark = {"metadata": {"labels": {"seen": target.stored["metadata"]["resourceVersion"]}}}
        last = kube.patch(target.manifest, mark)["metadata"]["resourceVersion"]
        counts, only = [3], f"metadata.name={target.name}"
        with kube.watch("Deployment", resourceVersion=self._since, fieldSelector=only) as watch:
            for _, found in watch:
                counts.append(found["spec"]["replicas"])
                if found["metadata"]["resourceVersion"] == last:
                    break
        return [count for count, _ in itertools.groupby(counts)]

    def twin(self):
        return Applied(self.work.kube, self.work.manifest | {"apiVersion": "jobtide.sh/v1alpha1"})


@pytest.fixture
def busy(kube, queue):
    queue.push(3)
    metrics = {f"s0-redis-{queue.name}": "1"}
    return OnKeda(kube, "busy", [queue.trigger()], metrics, metadata={"labels": {"team": "a"}})


@pytest.fixture
def cooling(kube, redis_server):
    """Its queue has only just emptied."""
    trigger, metrics = redis_trigger(redis_server.address, "Empty.Q"), {"s0-redis-Empty-Q": "1"}
    return OnKeda(kube, "cooling", [trigger], metrics, state={"active": False}, advanced={})


@pytest.fixture
def failing(kube):
    trigger, metrics = redis_trigger(f"127.0.0.1:{free_port()}"), {"s0-redis-work": "1"}
    fallback, state = {"failureThreshold": 50, "replicas": 3}, {"falling_back": True}
    return OnKeda(kube, "failing", [trigger], metrics, state=state, fallback=fallback)


@pytest.fixture
def combined(kube, queue, busy):
    triggers = [queue.trigger() | {"name": name} for name in "ab"]
    advanced = RESTORING | {"scalingModifiers": {"formula": "a + b", "target": "2"}}
    metrics = {f"s{index}-redis-{queue.name}": "1" for index in range(2)}
    return OnKeda(kube, "combined", triggers, metrics, advanced=advanced)


def states(stored):
    return {each["type"]: each["status"] for each in stored.get("status", {}).get("conditions", ())}


def test_in_place_kedas_hpas_go_on_and_are_left_fit_for_going_back(
    control_plane, queue, busy, cooling, failing, combined, start_metrics_operator
):
    def writes_in_a_second():
        since = control_plane.audit.mark()
        time.sleep(1)
        return control_plane.audit.count(operator.user, since=since, verb=WRITES)

    everyone = (busy, cooling, failing, combined)
    before = [each.work.stored for each in everyone]

    operator = start_metrics_operator("--groups", "keda.sh")

    for each in everyone:
        each.work.wait_for("Limited", "False")
        eventually(lambda each=each: states(each.work.hpa()).get("ScalingActive"), "True")
        each.work.wait_for("HPAActive")
    eventually(writes_in_a_second, 0)
    for each, old in zip(everyone, before, strict=True):
        new, hpa = each.work.stored, each.work.hpa()
        assert each.counts() == [3]
        for made in (hpa, each.hpa):
            del made["metadata"]["labels"]["app.kubernetes.io/version"]
        for key in ("uid", "labels", "ownerReferences"):
            assert hpa["metadata"][key] == each.hpa["metadata"][key]
        assert (hpa["spec"], new["spec"]) == (each.hpa["spec"], old["spec"])
        assert new["metadata"]["labels"] == old["metadata"]["labels"]
        for key in old["status"].keys() - {"conditions", "health", "triggersActivity"}:
            assert new["status"][key] == old["status"][key]
        assert states(old).items() <= states(new).items()
    assert "trigger s0-redis" in failing.work.wait_for("Ready")["message"]
    assert "finalizers" not in busy.work.stored["metadata"]
    assert combined.work.stored["metadata"]["finalizers"] == [KEDA_FINALIZER]

    queue.push(2)
    busy.target.wait_for(5)
    combined.work.kube.delete(combined.work.manifest)
    combined.target.wait_for(0)


@pytest.mark.parametrize("read_only", [True, False], ids=["read-only rights", "full rights"])
def test_a_dry_run_writes_nothing_and_logs_what_it_would_do(
    control_plane, other, busy, cooling, start_operator, read_only
):
    def would():
        entries = map(json.loads, operator.log.splitlines())
        return [each for each in entries if each["event"].startswith("would")]

    before = busy.work.stored
    account = operator_account(control_plane, other.namespace, dryRun=read_only)
    flags = ("--dry-run", "--leader-elect", "--log-format", "json")
    operator = start_operator(*flags, kubeconfig=account)
    eventually(lambda: operator.metric("keda_scaler_metrics_value", scaledObject="busy"), 3)
    assert would() == []

    cooling.work.edit(cooldownPeriod=0)
    (entry,) = eventually(would)

    assert (entry["event"], entry["replicas"], entry["to"]) == ("would scale", 3, 0)
    assert operator.stop() == 0
    assert control_plane.audit.requests(operator.user, verb=WRITES, dry_run=False) == []
    assert (busy.counts(), cooling.counts(), busy.work.stored) == ([3], [3], before)


def test_side_by_side_a_twin_takes_over_once_keda_lets_go(kube, queue, busy, cooling, operator):
    for old in (busy, cooling):
        new, before = old.twin(), old.work.status
        assert new.wait_for("Ready", "False")["reason"] == "WaitingForNamesake"

        old.work.pause()
        waiting = new.wait_for("Ready", "False", saying=f"the HPA keda-hpa-{old.work.name}")
        assert waiting["reason"] == "WaitingForNamesake"
        assert old.work.stored["metadata"]["finalizers"] == [KEDA_FINALIZER]
        kube.delete(old.hpa)
        new.wait_for("Ready")

        assert old.work.status == before
        assert [event for event in new.events() if event["type"] == "Warning"] == []
        kube.patch(old.work.manifest, {"metadata": {"finalizers": None}})
        kube.delete(old.work.manifest)
    consistently(lambda: (busy.counts(), cooling.counts()), ([3], [3]), interval=1)

    queue.push(2)
    busy.target.wait_for(5)


def test_a_twin_gives_the_target_back_when_kedas_object_resumes(kube, queue, operator):
    queue.push(3)
    metrics = {f"s0-redis-{queue.name}": "1"}
    old = OnKeda(kube, "work", [queue.trigger()], metrics)
    requests = {"name": "worker", "image": "worker:1", "resources": {"requests": {"cpu": "1"}}}
    kube.patch(old.target.manifest, {"spec": {"template": {"spec": {"containers": [requests]}}}})
    cpu = {"type": "cpu", "metricType": "Utilization", "metadata": {"value": "50"}}
    changes = {"apiVersion": "jobtide.sh/v1alpha1", "spec": {"triggers": [queue.trigger(), cpu]}}
    new = Applied(kube, merged(old.work.manifest, changes))
    old.work.pause()
    kube.delete(old.hpa)
    assert eventually(new.hpa)["spec"]["minReplicas"] == 3

    old.work.pause("false")

    eventually(lambda: new.hpa() is None)
    hpa = like_keda.scale(old.work, metrics)
    queue.push(2)
    assert new.wait_for("Ready", "False")["reason"] == "WaitingForNamesake"
    consistently(old.counts, [3], interval=1)
    kube.delete(new.manifest)
    assert old.work.hpa()["metadata"]["uid"] == hpa["metadata"]["uid"]
