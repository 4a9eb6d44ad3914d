"""A cluster that also runs the Deployment, ReplicaSet, StatefulSet and HPA controllers."""

import pytest

from tests.support.workloads import Workload, workload


@pytest.fixture(scope="session")
def control_plane(workload_control_plane):
    return workload_control_plane


@pytest.fixture
def deploy(kube, kubelet):
    """Takes the arguments of `workload`, and returns the `Workload` once its pods are Ready."""

    def create(*arguments, **options):
        created = Workload(kube, workload(*arguments, **options))
        created.wait_for(created.manifest["spec"]["replicas"])
        return created

    return create
