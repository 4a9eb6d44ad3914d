"""A cluster whose `keda.sh` CRDs are not jobtide's."""

import pytest

from jobtide.api.crds import crds
from tests.support import like_keda
from tests.support.applied import Applied
from tests.support.control_plane import CONTROLLERS, WORKLOAD_CONTROLLERS, ControlPlane
from tests.support.manifests import scaled_job
from tests.support.waiting import eventually


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    definitions = crds(["jobtide.sh"]) + like_keda.pruning_crds()
    folder, controllers = tmp_path_factory.mktemp("kubernetes"), CONTROLLERS + WORKLOAD_CONTROLLERS
    with ControlPlane(folder, crds=definitions, controllers=controllers) as control_plane:
        yield control_plane


@pytest.fixture
def old(kube, kubelet, queue):
    """A `keda.sh` ScaledJob with three items, which stay queued, and KEDA's three running Jobs."""
    queue.push(3)
    work = Applied(kube, scaled_job(queue.trigger(), group="keda.sh", pollingInterval=1))
    for _ in range(3):
        like_keda.create_job(work)
    eventually(lambda: len(kubelet.running()), 3)
    return work
