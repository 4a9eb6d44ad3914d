"""A stand-in node that runs each pod's command as a process, and serves its log to kubectl."""

import contextlib
import functools
import http.server
import threading
from urllib.parse import urlsplit

from tests.support.kubelet import NODE, Kubelet
from tests.support.process import Server, free_port


@contextlib.contextmanager
def process_node(control_plane, namespaces, folder, *, path):
    """Programs are found on `path`. A pod with no `command` only seems to run."""
    port = free_port()
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    }
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}, "status": status}
    control_plane.admin.create(node)
    handler = functools.partial(_Logs, directory=folder)
    with contextlib.ExitStack() as stack:
        logs = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", port), handler))
        tls = control_plane.authority.server_context()
        logs.socket = tls.wrap_socket(logs.socket, server_side=True)
        threading.Thread(target=logs.serve_forever, daemon=True).start()
        stack.callback(logs.shutdown)
        worker = functools.partial(_run, folder, path)
        for namespace in namespaces:
            stack.enter_context(Kubelet(control_plane.admin.within(namespace), worker=worker))
        yield


class _Logs(http.server.SimpleHTTPRequestHandler):
    def translate_path(self, path):
        """From /containerLogs/NAMESPACE/POD/CONTAINER."""
        return super().translate_path(urlsplit(path).path.split("/")[3])


def _run(folder, path, pod):
    (container,) = pod.manifest["spec"]["containers"]
    if "command" not in container:
        return pod.ended.wait()
    env = {each["name"]: each["value"] for each in container.get("env", ()) if "value" in each}
    command = container["command"] + container.get("args", [])
    with Server(command, log=folder / pod.name, env=env | {"PATH": path}) as process:
        while process.running and pod.sleep(0.05):
            pass
        return process.process.poll()
