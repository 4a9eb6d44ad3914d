"""Faults that would disturb other tests, on a control plane of their own."""

import pytest

from jobtide.api.crds import crds
from tests.support.control_plane import ControlPlane
from tests.support.manifests import scaled_job
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


@pytest.fixture
def control_plane(tmp_path):
    with ControlPlane(tmp_path, crds=[]) as control_plane:
        yield control_plane


def test_the_api_server_is_killed_while_the_queue_fills(work, control_plane, start_operator):
    control_plane.install_crds(crds())
    operator = start_operator("--leader-elect")
    work.begin()

    control_plane.api_server.kill()
    work.push(20)
    eventually(lambda: "cannot reach the Lease" in operator.log)
    control_plane.api_server.start()

    work.fills_up()
    work.drain()
    assert operator.running


def test_crds_that_are_installed_later_are_served(work, kube, queue, control_plane, operator):
    control_plane.install_crds(crds(["jobtide.sh"]))
    work.begin()

    control_plane.install_crds(crds(["keda.sh"]))
    late = kube.apply(scaled_job(queue.trigger(listName="none"), name="late", group="keda.sh"))
    work.push(8)

    eventually(lambda: kube.condition(late, "Ready").get("status"), "True")
    work.fills_up()
    work.drain()
