"""`jobtide top` and `explain` through a port-forward."""

import contextlib
import gzip
import socket
import sys
import threading

import pytest

from jobtide.tools.explain.survey import open_survey
from tests.support.manifests import scaled_job
from tests.support.port_forward import forwarding_node
from tests.support.process import free_port
from tests.support.viewer import Viewer, operator_pod
from tests.support.waiting import aeventually, eventually

NAMED_HOST = """
import socket, sys
from jobtide.cli.app import main

name = sys.argv.pop(1)
socket.gethostname = lambda: name
main()
"""


@pytest.fixture
def node(control_plane):
    with forwarding_node(control_plane) as name:
        yield name


def test_with_no_operator_every_scaled_job_is_still_listed(control_plane, namespace, kube):
    for group in ("jobtide.sh", "keda.sh"):
        kube.apply(scaled_job(group=group, maxReplicaCount=7))
    result = Viewer(control_plane, namespace).run("top", search=True)
    assert [line.split()[:8] for line in result.stdout.splitlines()] == [
        ["NAME", "GROUP", "STATE", "BACKLOG", "STARTING", "RUNNING", "TERMINATING", "MAX"],
        ["work", "jobtide.sh", "Unknown", "?", "0", "0", "0", "7"],
        ["work", "keda.sh", "Unknown", "?", "0", "0", "0", "7"],
    ]
    assert "you may not list pods in namespace jobtide; see --operator-namespace" in result.stderr


def test_a_template_nested_thousands_deep_hides_no_row(control_plane, namespace, kube):
    deep = scaled_job(name="deep")
    for _ in range(2000):
        deep["spec"]["jobTargetRef"]["extra"] = [deep["spec"]["jobTargetRef"].get("extra")]
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(10_000)
    try:
        kube.create(deep)
    finally:
        sys.setrecursionlimit(usual)
    kube.apply(scaled_job())
    told = Viewer(control_plane, namespace).json("top")
    assert [item["name"] for item in told["items"]] == ["deep", "work"]
    assert f"no operator pod is running in namespace {namespace}" in told["notes"][0]


async def test_the_leader_is_found_and_followed_through_a_failover(
    control_plane, kube, queue, start_operator, node, monkeypatch
):
    replicas = {}
    for name in ("jobtide-b", "jobtide-a"):
        port, command = free_port(), [sys.executable, "-c", NAMED_HOST, name, "operator"]
        operator_pod(kube, name, node, port)
        flags = (
            "--leader-elect",
            "--groups=jobtide.sh",
            f"--metrics-secure-bind-address=127.0.0.1:{free_port()}",
        )
        address = f"--metrics-bind-address=127.0.0.1:{port}"
        replicas[name] = start_operator(*flags, address, command=command)
    viewer = Viewer(control_plane, kube.namespace)
    viewer.allow_live_readings()
    queue.push(3)
    work = kube.apply(scaled_job(queue.trigger()))
    kube.apply(scaled_job(name="unserved", group="keda.sh"))
    eventually(lambda: kube.condition(work, "Active").get("status"), "True")
    monkeypatch.setenv("KUBECONFIG", str(viewer.kubeconfig))

    async with open_survey(
        None, context=None, operator_namespace=kube.namespace, operator_url=""
    ) as survey:

        async def rows():
            return [(row.name, row.source, row.backlog) for row in (await survey.summaries()).items]

        assert await rows() == [("unserved", "status", None), ("work", "operator", 3)]
        explained = await survey.explain("work", ["jobtide.sh"])
        assert (explained.items[0].triggers[0].count, explained.notes) == (3, [])

        replicas["jobtide-b"].stop()
        queue.push(1)
        await aeventually(rows, [("unserved", "status", None), ("work", "operator", 4)])
        kube.delete(work)
        await aeventually(rows, [("unserved", "status", None)])


@contextlib.contextmanager
def impostor(reply):
    """Yields a port that sends `reply` once, and a list that gets the request."""

    def answer():
        with listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
            heard.append(connection.recv(65536))
            connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        heard = []
        threading.Thread(target=answer, daemon=True).start()
        yield listener.getsockname()[1], heard


def http(body, *headers, status=b"200 OK", length=None):
    length = b"Content-Length: %d" % (length or len(body))
    return b"\r\n".join([b"HTTP/1.0 " + status, length, *headers, b"", body])


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        pytest.param(http(b"<html>"), "is not jobtide's", id="another program"),
        pytest.param(http(b"{}", status=b"503 No"), "is not the leader", id="a standby"),
        pytest.param(http(b"{}", status=b"401 Who"), "answered HTTP 401", id="a plea for a token"),
        pytest.param(http(b"{", length=9), "it closed the connection", id="cut short"),
        pytest.param(http(b"{", length=2**40), "cannot be read", id="too long"),
        pytest.param(b"x" * 100_000, "cannot be read", id="not HTTP"),
        pytest.param(http(b"x" * 20, b"Content-Encoding: gzip"), "cannot be read", id="not gzip"),
        pytest.param(
            http(gzip.compress(b'{"items": []}', 0), b"content-encoding: gzip"),
            "no operator reports on",
            id="nothing to tell",
        ),
    ],
)
def test_a_pod_with_the_label_is_sent_no_credential_and_its_reply_is_checked(
    control_plane, kube, node, reply, told
):
    viewer = Viewer(control_plane, kube.namespace)
    viewer.allow_live_readings()
    kube.apply(scaled_job())
    with impostor(reply) as (port, heard):
        operator_pod(kube, "impostor", node, port)
        shown = viewer.json("top")
    assert [item["source"] for item in shown["items"]] == ["status"]
    assert told in shown["notes"][0]
    assert heard[0].decode().splitlines() == [
        f"GET /v1/scaledjobs?namespace={kube.namespace} HTTP/1.0",
        "Host: localhost",
        "Accept-Encoding: gzip",
        "",
    ]


def test_the_nodes_reason_for_a_failed_forward_is_told(control_plane, kube, node):
    viewer = Viewer(control_plane, kube.namespace)
    viewer.allow_live_readings()
    kube.apply(scaled_job())
    operator_pod(kube, "jobtide-0", node, free_port())
    assert "does not answer: error forwarding port" in viewer.json("top")["notes"][0]
