import asyncio
import contextlib

import pytest

from tests.scalers.harnesses.brokers import Temporal
from tests.support.process import free_port
from tests.support.waiting import aeventually
from tests.triggers.kit import count, failure

pytestmark = pytest.mark.slow


@pytest.fixture
def kind():
    return Temporal


@pytest.mark.parametrize("versioning", [{}, {"selectUnversioned": "true"}])
async def test_only_the_chosen_kinds_of_task_count(queue, versioning):
    await queue.add(3)
    await aeventually(lambda: count(queue.open(versioning | {"queueTypes": "workflow"})), 3)
    assert await count(queue.open(versioning | {"queueTypes": "activity,nexus"})) == 0


async def test_a_build_counts_none_of_the_unversioned_tasks(queue):
    await queue.add(1)
    await aeventually(lambda: count(queue.open()), 1)
    assert await count(queue.open({"buildId": "other"})) == 0


async def test_a_deployments_version_counts_the_tasks_pinned_to_it(queue):
    from temporalio.common import PinnedVersioningOverride, WorkerDeploymentVersion

    version = {"workerDeploymentName": queue.name, "workerDeploymentBuildId": "v1"}
    source = queue.open(version)
    assert "no such" in str(await failure(source))
    worker = {"deployment_name": queue.name, "build_id": "v1", "worker_versioning_mode": 2}
    polling = asyncio.create_task(queue.poll(deployment_options=worker))
    await aeventually(lambda: count(source), 0)
    pinned = PinnedVersioningOverride(WorkerDeploymentVersion(queue.name, "v1"))

    async def starts():
        with contextlib.suppress(Exception):
            await queue.add(1, versioning_override=pinned)
            return True

    await aeventually(starts)
    await polling
    await queue.add(2, versioning_override=pinned)
    await aeventually(lambda: count(source), 2)
    assert await count(queue.open(version | {"taskQueue": "another"})) == 0


async def test_a_missing_namespace_is_an_error_and_not_zero(queue):
    assert "no such namespace" in str(await failure(queue.open({"namespace": "missing"})))


async def test_an_api_key_goes_over_tls_to_the_named_server(triggers, authority):
    """The development server has neither TLS nor keys, so Temporal's own stubs stand in."""
    import grpc
    from temporalio.api.workflowservice import v1

    class Frontend(v1.WorkflowServiceServicer):
        async def DescribeTaskQueue(self, request, context):
            sent = dict(context.invocation_metadata())
            if (sent["authorization"], sent["temporal-namespace"]) != ("Bearer right", "mine"):
                await context.abort(grpc.StatusCode.UNAUTHENTICATED, "planted")
            return v1.DescribeTaskQueueResponse(stats={"approximate_backlog_count": 2})

    certificate, address = authority.server("frontend.test"), f"127.0.0.1:{free_port()}"
    server = grpc.aio.server()
    v1.add_WorkflowServiceServicer_to_server(Frontend(), server)
    pair = (certificate.key.encode(), certificate.cert.encode())
    server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
    await server.start()
    try:
        metadata = {"endpoint": address, "taskQueue": "q", "namespace": "mine"}
        key = {"apiKey": "right", "ca": authority.ca}
        assert "not trusted" in str(await triggers.error("temporal", metadata, key))
        metadata["tlsServerName"] = "frontend.test"
        assert (await triggers.read("temporal", metadata, key)).count == 6
        error = await triggers.error("temporal", metadata, key | {"apiKey": "wrong"})
        assert (str(error), error.setup) == (f"{address}: gRPC status UNAUTHENTICATED", True)
    finally:
        await server.stop(None)
