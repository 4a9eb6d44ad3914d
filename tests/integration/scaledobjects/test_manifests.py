"""What the operator makes of manifests: faulty ones, the example, and one that was migrated."""

import pytest

from jobtide.api.groups import GROUPS
from jobtide.manifests.files import SourceFile
from tests.support.applied import Applied
from tests.support.cli import jobtide
from tests.support.examples import ROOT
from tests.support.kube_client import tolerating
from tests.support.kubectl import kubectl
from tests.support.scaled_objects import CPU, REFUSED, changed, limit_range
from tests.support.waiting import eventually
from tests.support.workloads import scaled_object


@pytest.mark.parametrize("group", GROUPS)
def test_a_fault_that_the_server_admits_is_named_in_ready(kube, operator, group):
    admitted = {}
    for index, (changes, field) in enumerate(REFUSED.values()):
        with tolerating(422):
            admitted[Applied(kube, changed(group, **{"name": f"n{index}"} | changes))] = field
    assert len(admitted) > len(REFUSED) / 2
    for work, field in admitted.items():
        work.wait_for("Ready", "False", saying=f"{field}: ")
    assert kube.list("HorizontalPodAutoscaler") == []


def test_cpu_needs_a_request_or_a_limit_range(kube, deploy, operator):
    deploy(replicas=1)
    work = Applied(kube, scaled_object(CPU, minReplicaCount=1))
    work.wait_for("Ready", "False", saying="has no cpu request")
    kube.create(limit_range(cpu="100m"))
    work.edit(maxReplicaCount=5)
    work.wait_for("Ready")


def test_a_kind_in_lower_case_is_scaled_and_has_the_same_rivals(kube, deploy, queue, operator):
    target = deploy()
    Applied(kube, scaled_object(queue.trigger(), kind="deployment", minReplicaCount=2))
    target.wait_for(2)
    second = scaled_object(queue.trigger(), name="younger", scaleTargetRef={"name": "work"})
    Applied(kube, second).wait_for("Ready", "False", saying="work already scales Deployment work")


def test_the_example_has_a_replica_for_each_ten_items(kube, queue, operator):
    text = (ROOT / "examples" / "deployment-redis.yaml").read_text()
    scaler, deployment = (each.manifest for each in SourceFile("", text.encode()).documents)
    place = queue.trigger()["metadata"]
    scaler["spec"]["triggers"][0]["metadata"] |= {k: place[k] for k in ("address", "listName")}
    queue.push(25)
    kube.create(scaler)
    kube.create(deployment)
    eventually(lambda: kube.get(deployment)["spec"]["replicas"], 3)


def test_the_guides_hand_over_keeps_the_pods(control_plane, kube, deploy, queue, operator):
    def run(*arguments, stdin=""):
        return kubectl(control_plane, "-n", kube.namespace, *arguments, stdin=stdin)

    target = deploy(replicas=3)
    pods = target.pods()
    queue.push(3)
    old = Applied(kube, scaled_object(queue.trigger(), group="keda.sh"))
    eventually(old.hpa)

    saved = run("get", "scaledobjects.keda.sh/work", "-o", "yaml")
    run("apply", "-f", "-", stdin=jobtide("migrate", "-", stdin=saved).stdout)
    run("annotate", "scaledobjects.keda.sh/work", "autoscaling.keda.sh/paused=true")
    run("wait", "scaledobjects.jobtide.sh/work", "--for", "condition=Ready")
    run("delete", "scaledobjects.keda.sh/work")

    assert (target.pods(), kube.list("HorizontalPodAutoscaler")) == (pods, [])
    queue.push(2)
    assert set(target.wait_for(5)) > pods
