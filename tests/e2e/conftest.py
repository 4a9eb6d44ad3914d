"""The chart, installed on a real node. Only `make e2e` runs these tests."""

import os
import secrets
import shutil

import pytest

from tests.e2e.cluster import NODE_ADDRESS, cluster
from tests.e2e.release import Release
from tests.support.servers import RedisServer
from tests.support.waiting import eventually

_IMAGES = os.environ.get("JOBTIDE_E2E_IMAGES")
# Anywhere else, they would change the machine's own network.
collect_ignore_glob = [] if _IMAGES else ["test_*.py"]


class NodeRedis(RedisServer):
    host = NODE_ADDRESS


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    if not _IMAGES:
        pytest.fail("these tests change the network, so run them with `make e2e`", pytrace=False)
    folder = tmp_path_factory.mktemp("cluster")
    with cluster(folder, _IMAGES) as plane:
        yield plane
    shutil.rmtree(folder / "containerd", ignore_errors=True)


@pytest.fixture(scope="session")
def session_release(control_plane):
    release = Release(control_plane)
    yield release
    release.uninstall()


@pytest.fixture
def release(session_release):
    """A failing test shows the operator's log."""
    session_release.install()
    yield session_release
    print(session_release.logs())


@pytest.fixture
def kube(control_plane, release):
    kube = control_plane.admin.create_namespace(f"test-{secrets.token_hex(4)}")
    yield kube
    kube.delete_all("ScaledJob")
    kube.delete_all("Job")
    kube.delete_all("Deployment")
    kube.delete_all("Pod", gracePeriodSeconds=1)
    eventually(lambda: kube.list("Pod"), [], timeout=120)


@pytest.fixture
def redis_server(control_plane, tmp_path):
    with NodeRedis(tmp_path, "--protected-mode", "no") as server:
        yield server


@pytest.fixture
def redis(redis_server):
    with redis_server.client() as client:
        yield client
