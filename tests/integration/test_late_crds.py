"""A cluster that gets its CRDs after the operator has started."""

import subprocess
import sys

import pytest

from tests.support.applied import Applied
from tests.support.control_plane import ControlPlane
from tests.support.kubectl import kubectl
from tests.support.manifests import authentication, scaled_job, signed_in
from tests.support.waiting import eventually


@pytest.fixture
def control_plane(tmp_path):
    with ControlPlane(tmp_path, crds=[], controllers=()) as control_plane:
        yield control_plane


def test_kubectl_applies_the_crds_and_each_group_is_served_as_it_arrives(
    control_plane, kube, queue, operator
):
    def apply(*flags, group):
        command = [sys.executable, "-m", "jobtide", "crds", "--groups", group]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        told = kubectl(control_plane, "apply", "-f-", *flags, stdin=printed)
        kubectl(control_plane, "wait", "crd", "--all", "--for=condition=Established")
        return [line.split()[-1] for line in told.splitlines()]

    queue.push()
    login = authentication(group="keda.sh")
    trigger = signed_in(queue.trigger(), login)

    assert apply(group="jobtide.sh") == ["created"] * 7
    own = Applied(kube, scaled_job(trigger, name="own"))
    own.wait_for("Ready", "False", saying="TriggerAuthentication")
    assert "keda.sh/v1alpha1" not in operator.log

    assert apply(group="keda.sh") == ["created"] * 6
    kube.apply(login)
    kedas = Applied(kube, scaled_job(trigger, group="keda.sh"))
    eventually(lambda: (len(own.jobs()), len(kedas.jobs())), (1, 1))

    assert apply(group="jobtide.sh,keda.sh") == ["unchanged"] * 13
    assert apply("--server-side", group="jobtide.sh,keda.sh") == ["serverside-applied"] * 13
