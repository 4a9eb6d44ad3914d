"""Operators on the real control plane, and what they are tried with."""

import pytest

from tests.support import aggregation
from tests.support.control_plane import CONTROLLERS, WORKLOAD_CONTROLLERS, ControlPlane
from tests.support.operator import Operator
from tests.support.operator_rights import operator_account
from tests.support.process import free_port
from tests.support.proxy import FaultProxy
from tests.support.redis_queue import RedisQueue

_OPERATORS = pytest.StashKey[list]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for operator in item.stash.get(_OPERATORS, []):
            report.sections.append((f"End of {operator.log_file}", operator.log[-12000:]))
    return report


@pytest.fixture(scope="session")
def workload_control_plane(tmp_path_factory):
    """It also runs the Deployment, ReplicaSet, StatefulSet and HPA controllers.

    To use it in a module or a folder, define a fixture `control_plane` there that returns it.
    """
    controllers = (*CONTROLLERS, *WORKLOAD_CONTROLLERS)
    with ControlPlane(tmp_path_factory.mktemp("workloads"), controllers=controllers) as plane:
        yield plane


@pytest.fixture
def proxy(control_plane):
    with FaultProxy(control_plane) as proxy:
        yield proxy


@pytest.fixture
def queue(redis_server):
    with RedisQueue(redis_server) as queue:
        yield queue


@pytest.fixture
def other(control_plane, namespace):
    """A client in a second namespace, where no operator has been given rights."""
    yield control_plane.admin.create_namespace(f"{namespace}-other")
    control_plane.admin.delete("Namespace", f"{namespace}-other")


@pytest.fixture
def operator_kubeconfig(control_plane, namespace):
    return operator_account(control_plane, namespace)


@pytest.fixture
def start_operator(request, tmp_path, operator_kubeconfig, namespace):
    operators = request.node.stash[_OPERATORS] = []

    def start(*flags, kubeconfig=operator_kubeconfig, namespace=namespace, wait=True, **options):
        operator = Operator(tmp_path, kubeconfig, *flags, namespace=namespace, **options)
        operators.append(operator)
        return operator.start(wait=wait)

    yield start
    for operator in operators:
        operator.kill()


@pytest.fixture
def operator(start_operator):
    return start_operator()


@pytest.fixture
def metrics_api(kube):
    with aggregation.MetricsApi(kube) as api:
        yield api


@pytest.fixture
def start_metrics_operator(control_plane, namespace, metrics_api, start_operator):
    """As `start_operator`, and returns once it answers the external metrics API for the cluster."""
    kubeconfig = operator_account(control_plane, namespace, **aggregation.VALUES)

    def start(*flags, routed=True, **options):
        port = free_port()
        address = f"--external-metrics-bind-address=127.0.0.1:{port}"
        operator = start_operator(address, *flags, **{"kubeconfig": kubeconfig} | options)
        operator.external_metrics_port = port
        if routed:
            metrics_api.ports.append(port)
            aggregation.wait_available(control_plane.admin)
        return operator

    return start
