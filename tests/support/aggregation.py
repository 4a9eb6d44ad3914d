"""Put operators on loopback behind the API server's aggregator, as the chart's Service does."""

import contextlib
import random
import socket
import socketserver
import threading
from urllib.parse import quote

from tests.support.chart import render
from tests.support.kube_client import tolerating
from tests.support.process import free_port
from tests.support.waiting import eventually

API = "/apis/external.metrics.k8s.io/v1beta1"
API_SERVICE = "v1beta1.external.metrics.k8s.io"
SERVICE = "jobtide-external-metrics"
VALUES = {"externalMetrics": {"enabled": True}}


def register(kube, port):
    """Store the chart's APIService for the client's namespace, leading to a port on loopback."""
    chart = render(namespace=kube.namespace, crds={"jobtide": False}, **VALUES)
    manifest = next(each for each in chart if each["kind"] == "APIService")
    manifest["spec"]["service"]["port"] = port
    kube.apply(manifest)
    route_to_loopback(kube, port)
    return manifest


def route_to_loopback(kube, port):
    """Endpoints may not be on loopback, but the aggregator also follows an ExternalName."""
    kube.delete("Service", SERVICE)
    spec = {"type": "ExternalName", "externalName": "127.0.0.1"}
    kube.create(
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": SERVICE}, "spec": spec}
    )
    kube.patch("APIService", {"spec": {"service": {"port": port}}}, name=API_SERVICE)


def nudge(kube):
    """The aggregator seldom probes the API, but does at any change of its APIService."""
    change = {"metadata": {"annotations": {"nudge": str(random.random())}}}
    kube.patch("APIService", change, name=API_SERVICE)


def wait_available(kube):
    def served():
        with tolerating(404, 503):
            return kube.request("GET", API)
        nudge(kube)
        return None

    eventually(served)


def read_value(kube, scaled_object, metric):
    """The quantity as text, through the API server. Raises ApiError."""
    path = f"{API}/namespaces/{kube.namespace}/{quote(metric)}"
    selector = f"scaledobject.keda.sh/name={scaled_object}"
    (item,) = kube.request("GET", path, labelSelector=selector)["items"]
    return item["value"]


class MetricsApi:
    """A context manager that registers the API for the client's namespace. A cluster has only one.

    It stands in for kube-proxy: each connection goes to any of `ports` that accepts it.
    """

    def __init__(self, kube):
        self.ports = []
        self._kube = kube

    def __enter__(self):
        self._balancer = _Balancer(self.ports)
        threading.Thread(target=self._balancer.serve_forever, args=(0.05,), daemon=True).start()
        self.manifest = register(self._kube, self._balancer.server_address[1])
        return self

    def __exit__(self, *_):
        self._kube.delete("APIService", API_SERVICE)
        self._balancer.shutdown()
        self._balancer.server_close()

    def value(self, scaled_object, metric):
        return read_value(self._kube, scaled_object, metric)

    def drop_connections(self):
        """So that the next request takes a handshake."""
        for client in list(self._balancer.clients):
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)


class _Balancer(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 128

    def __init__(self, ports):
        super().__init__(("127.0.0.1", free_port()), None)
        self._ports, self.clients = ports, []

    def finish_request(self, client, _):
        self.clients.append(client)
        for port in random.sample(self._ports, len(self._ports)):
            with (
                contextlib.suppress(OSError),
                socket.create_connection(("127.0.0.1", port)) as server,
            ):
                threading.Thread(target=_relay, args=(client, server), daemon=True).start()
                _relay(server, client)
                return


def _relay(source, sink):
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
