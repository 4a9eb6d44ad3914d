"""The chart's rights for ScaledObjects and CloudEventSources are all needed, and are enough."""

import re
import secrets

import pytest

from tests.support import like_keda
from tests.support.applied import Applied
from tests.support.chart import render
from tests.support.cloud_events import Sink, event_source
from tests.support.manifests import scaled_job
from tests.support.operator_rights import operator_account
from tests.support.redis_queue import RedisQueue
from tests.support.waiting import eventually
from tests.support.workloads import NO_WINDOW, scalable_crd, scaled_object

FLEET = {"apiVersion": "ships.example.com/v1", "kind": "Fleet"}
TARGETS = {"otherTargets": [{"apiGroup": "ships.example.com", "resources": ["fleets"]}]}
CPU = {"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}}
QUICK = {"pollingInterval": 1, "cooldownPeriod": 0}
# No request has this verb. An admission plugin of some clusters asks for it of an HPA's creator.
ONLY_ASKED_ABOUT = {("scaledobjects/finalizers", "update")}


def granted(**values):
    """Pairs of resource and verb, in any of the operator's roles."""
    roles = (each for each in render(rbac={"viewer": False}, **values) if "rules" in each)
    rules = [rule for role in roles for rule in role["rules"]]
    return {
        (r, verb) for rule in rules for r in rule.get("resources", ()) for verb in rule["verbs"]
    }


@pytest.fixture
def home(control_plane):
    """The operator's namespace, apart from the one that it serves."""
    kube = control_plane.admin.create_namespace(f"home-{secrets.token_hex(4)}")
    yield kube
    kube.delete("Namespace", kube.namespace)


def scale_built_in_kinds(kube, deploy, queue, proxy):
    """Out, past a write that conflicts; and in, around a busy pod."""
    targets = [deploy(kind, kind.lower()) for kind in ("Deployment", "StatefulSet")]
    queue.push(3)
    for target in targets:
        proxy.refuse(409, method="PATCH", path=f"/{target.name}/scale", times=1)
        spec = QUICK | {"kind": target.manifest["kind"], "advanced": NO_WINDOW}
        kube.apply(scaled_object(queue.trigger(), name=target.name, **spec))
    busy = [target.wait_for(3)[0] for target in targets]
    for target, pod in zip(targets, busy, strict=True):
        target.mark_busy(pod)
    queue.client.delete(queue.name)
    assert [target.wait_for(1) for target in targets] == [[pod] for pod in busy]


def scale_and_restore_a_custom_kind(kube, queue):
    """Its template gives the queue's address."""
    trigger = queue.trigger()
    variable = {"name": "REDIS", "value": trigger["metadata"].pop("address")}
    trigger["metadata"]["addressFromEnv"] = "REDIS"
    template = {"spec": {"containers": [{"name": "worker", "env": [variable]}]}}
    spec = {"size": 1, "template": template}
    fleet = kube.create(FLEET | {"metadata": {"name": "work"}, "spec": spec})
    queue.push(4)
    restoring = {"restoreToOriginalReplicaCount": True}
    work = Applied(kube, scaled_object(trigger, scaleTargetRef=FLEET, advanced=restoring))
    eventually(lambda: kube.get(fleet)["spec"]["size"], 4)
    eventually(lambda: work.stored["metadata"].get("finalizers"), ["finalizer.jobtide.sh"])
    kube.delete(work.manifest)
    eventually(lambda: work.stored, None)
    assert kube.get(fleet)["spec"]["size"] == 1


def keep_an_hpa(kube, deploy, queue):
    """For a request that only a LimitRange gives."""
    limits = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "10m"}}]}
    kube.create(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "a"}, "spec": limits}
    )
    deploy(name="hot", replicas=1)
    work = Applied(kube, scaled_object(CPU, name="hot", minReplicaCount=1))
    eventually(work.hpa)
    work.edit(maxReplicaCount=7)
    eventually(lambda: work.hpa()["spec"]["maxReplicas"], 7)
    work.edit(triggers=[queue.trigger()])
    eventually(work.hpa, None)


def serve_event_sources(kube):
    with Sink() as sink:
        for cluster in (False, True):
            source = kube.apply(event_source(sink.url, name=kube.namespace, cluster=cluster))
            eventually(lambda s=source: kube.condition(s, "Active").get("status"), "True")
            like_keda.add_finalizer(kube, source)
            kube.delete(source)
            eventually(lambda s=source: kube.get(s), None)


@pytest.mark.parametrize("everywhere", [True, False], ids=["cluster-wide", "in named namespaces"])
def test_none_is_missing_and_none_is_unused(
    control_plane, kube, home, deploy, queue, redis_server, proxy, start_operator, everywhere
):
    control_plane.install_crds([scalable_crd("ships.example.com", "Fleet", "fleets")])
    watched = [] if everywhere else [kube.namespace]
    account = operator_account(
        control_plane, home.namespace, watchNamespaces=watched, scaledObjects=TARGETS
    )
    flags = ["--leader-elect"] + ["--groups=jobtide.sh"] * len(watched)
    operator = start_operator(
        *flags, kubeconfig=proxy.kubeconfig(account), namespace="".join(watched)
    )
    with RedisQueue(redis_server) as second:
        scale_built_in_kinds(kube, deploy, queue, proxy)
        scale_and_restore_a_custom_kind(kube, second)
        keep_an_hpa(kube, deploy, queue)
    serve_event_sources(kube)
    assert operator.stop() == 0

    asked = control_plane.audit.requests(account.user, namespace=("", kube.namespace))
    assert [request for request in asked if request.code == 403] == []
    used = {(re.sub(".*/scale$", "*/scale", each.resource), each.verb) for each in asked}
    whole = granted(watchNamespaces=watched, scaledObjects=TARGETS)
    added = whole - granted(watchNamespaces=watched, scaledObjects={"enabled": False})
    added |= {right for right in whole if "cloudeventsources" in right[0]}
    assert added - used == ONLY_ASKED_ABOUT


def test_without_them_scaled_jobs_still_run(control_plane, kube, home, queue, start_operator):
    account = operator_account(control_plane, home.namespace, scaledObjects={"enabled": False})
    queue.push()
    work = Applied(kube, scaled_job(queue.trigger()))
    operator = start_operator(kubeconfig=account)
    eventually(work.jobs)
    assert operator.stop() == 0
