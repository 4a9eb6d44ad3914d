"""A request that the API server keeps refusing is reported once, and tried less and less often."""

import pytest

from tests.support.applied import Applied
from tests.support.waiting import eventually
from tests.support.workloads import NO_WINDOW, scaled_object

AT_ONCE = {"cooldownPeriod": 0, "advanced": NO_WINDOW}


@pytest.fixture
def operator(start_operator, proxy, operator_kubeconfig):
    return start_operator(kubeconfig=proxy.kubeconfig(operator_kubeconfig))


@pytest.mark.parametrize(
    ("group", "path", "busy", "what"),
    [
        ("jobtide.sh", "/work/scale", 0, "cannot scale the target"),
        ("keda.sh", "/work/scale", 0, "cannot scale the target"),
        ("jobtide.sh", "/pods/", 0, "cannot mark the target's pods"),
        ("keda.sh", "/pods/", 3, "cannot mark the target's pods"),
    ],
)
def test_a_refused_write_is_told_once_and_made_when_it_is_allowed(
    kube, deploy, queue, proxy, operator, group, path, busy, what
):
    target = deploy(replicas=3)
    pods = sorted(target.pods())
    target.mark_busy(*pods[:busy])
    with proxy.refuse(403, method="PATCH", path=path):
        work = Applied(kube, scaled_object(queue.trigger(), group=group, **AT_ONCE))
        assert work.wait_for("Ready", "False", saying=what)["reason"] == "UpdateFailed"
        eventually(lambda: len(proxy.requests(method="PATCH", path=path)) >= 4)
        assert target.replicas() == 3

    work.wait_for("Ready")
    target.mark_idle(*pods[:busy])
    target.wait_for(0)
    assert operator.log.count(f"WARNING {what}") == 1
    reasons = [event["reason"] for event in work.events()]
    assert reasons.count("ScaledObjectUpdateFailed") == 1
    assert reasons.count("KEDAScaleTargetDeactivationFailed") == (path == "/work/scale")


def test_a_namespace_that_cannot_be_read_holds_up_no_other(
    kube, other, deploy, queue, proxy, start_operator, operator_kubeconfig
):
    """As when it has been deleted, and the operator's Role with it."""
    kinds = "deployments|horizontalpodautoscalers|pods.*template-hash"
    proxy.refuse(403, path=f"/{other.namespace}/({kinds})")
    start_operator(
        kubeconfig=proxy.kubeconfig(operator_kubeconfig),
        namespace=f"{kube.namespace},{other.namespace}",
    )
    target, held = deploy(), Applied(other, scaled_object(queue.trigger()))
    Applied(kube, scaled_object(queue.trigger()))
    held.wait_for("Ready", "False", saying="cannot read Deployment work")

    queue.push(2)

    target.wait_for(2)
