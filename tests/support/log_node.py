"""A stand-in for a kubelet's `/containerLogs`, behind the real API server.

As on a real node, a request is served by the node's own status of the pod, which may be ahead of
the API server's, and only a container's latest run and the one before it can be asked for.
"""

import asyncio
import contextlib
import copy
import secrets
import time
from datetime import UTC, datetime

from aiohttp import web

from tests.support.pod_status import PodStatus
from tests.support.port_forward import serving_node

_TICK_S = 0.01


class Run:
    def __init__(self):
        self.id = f"containerd://{secrets.token_hex(32)}"
        self.entries = []
        """The time in nanoseconds, and the bytes."""
        self.is_running, self.is_collected = True, False


class LogPod:
    """With `tell=False`, a change is not yet sent to the API server."""

    def __init__(self, kube, manifest):
        self.manifest, self.name = manifest, manifest["metadata"]["name"]
        self.status, self.runs = PodStatus(manifest["spec"]), {}
        self.reads = 0
        """How many replies have been sent whole."""
        self._kube = kube

    def start(self, container="worker", *, tell=True):
        self.runs.setdefault(container, []).append(Run())
        self.status.running(only=container)
        return self.tell() if tell else self

    def write(self, *lines, container="worker", at=None, end=b"\n"):
        for line in lines:
            data = line.encode() if isinstance(line, str) else line
            stamp = time.time_ns() if at is None else int(at * 1e9)
            self.runs[container][-1].entries.append((stamp, data + end))
        return self

    def exit(self, code=0, reason="", container="worker", *, tell=True):
        self.status.exited(code, reason, only=container)
        self.runs[container][-1].is_running = False
        return self.tell() if tell else self

    def wait(self, reason, container="worker"):
        self.status.waiting(reason, only=container)
        return self.tell()

    def delete(self):
        self._kube.delete(self.manifest, gracePeriodSeconds=0)
        for runs in self.runs.values():
            runs[-1].is_running = False

    def tell(self):
        status = copy.deepcopy(self.status.value)
        for container in (*status["containerStatuses"], *status["initContainerStatuses"]):
            runs = list(self.runs.get(container["name"], ()))
            if runs:
                container["containerID"] = runs[-1].id
            for state in (container["state"], container["lastState"]):
                if runs and ("running" in state or "terminated" in state):
                    state.get("terminated", {})["containerID"] = runs.pop().id
        self._kube.patch(self.manifest, {"status": status}, subresource="status")
        return self

    def run_for(self, container, previous):
        """Raises LookupError with the kubelet's words."""
        runs, value = self.runs.get(container, []), self.status.value
        statuses = (*value.get("containerStatuses", ()), *value.get("initContainerStatuses", ()))
        state = next((each["state"] for each in statuses if each["name"] == container), {})
        where = f'container "{container}" in pod "{self.name}"'
        if previous:
            runs = runs if "waiting" in state else runs[:-1]
        if runs:
            return runs[-1]
        if previous:
            raise LookupError(f"previous terminated {where} not found")
        raise LookupError(f"{where} is waiting to start: ContainerCreating")


class LogNode:
    def __init__(self, kube):
        self.name, self.pods = "", {}
        self.streams = self.most_streams = 0
        self.is_down = False
        """Streams end, and new requests are refused."""
        self._kube = kube

    def add(self, name, labels, *, containers=("worker",), **spec):
        spec = {"restartPolicy": "OnFailure", "nodeName": self.name} | spec
        spec["containers"] = [{"name": each, "image": "worker"} for each in containers]
        metadata = {"name": name, "labels": labels}
        manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        self.pods[name] = LogPod(self._kube, self._kube.create(manifest))
        return self.pods[name]

    async def logs(self, request):
        query, name = request.query, request.match_info["pod"]
        if self.is_down:
            return web.Response(status=500, text="the node is down")
        if name not in self.pods:
            return web.Response(status=404, text=f'pod "{name}" does not exist')
        try:
            run = self.pods[name].run_for(request.match_info["container"], "previous" in query)
        except LookupError as error:
            return web.Response(status=400, text=error.args[0])
        response = web.StreamResponse()
        response.enable_chunked_encoding()
        await response.prepare(request)
        if run.is_collected:
            await response.write(b"unable to retrieve container logs for " + run.id.encode())
            return response
        follows = "follow" in query
        self.streams += follows
        self.most_streams = max(self.most_streams, self.streams)
        try:
            with contextlib.suppress(ConnectionError):
                await self._send(run, request, response)
        finally:
            self.streams -= follows
        self.pods[name].reads += 1
        return response

    async def _send(self, run, request, response):
        query = request.query
        sent = max(len(run.entries) - int(query["tailLines"]), 0) if "tailLines" in query else 0
        since = datetime.fromisoformat(query.get("sinceTime", "1970-01-01T00:00:00Z")).timestamp()
        while request.transport and not self.is_down:
            was_running, entries = run.is_running, run.entries[sent:]
            sent += len(entries)
            wanted = (entry for entry in entries if entry[0] >= since * 1e9)
            if data := b"".join(_stamp(at) * ("timestamps" in query) + text for at, text in wanted):
                await response.write(data)
            if not (was_running and "follow" in query):
                return
            await asyncio.sleep(_TICK_S)


@contextlib.contextmanager
def log_node(control_plane, kube):
    node = LogNode(kube)
    routes = [web.get("/containerLogs/{namespace}/{pod}/{container}", node.logs)]
    with serving_node(control_plane, routes) as node.name:
        yield node
        node.is_down = True


def _stamp(nanoseconds):
    second = datetime.fromtimestamp(nanoseconds // 10**9, UTC)
    return f"{second:%Y-%m-%dT%H:%M:%S}.{nanoseconds % 10**9:09}Z ".encode()
