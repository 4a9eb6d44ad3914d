"""What a measure runs on: a control plane, a Redis and the operator, all new each time."""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from tests.support import aggregation
from tests.support.control_plane import CONTROLLERS, ControlPlane, Kubeconfig
from tests.support.manifests import scaled_job
from tests.support.operator import Operator
from tests.support.operator_rights import may
from tests.support.process import Server, free_port
from tests.support.servers import RedisServer
from tests.support.waiting import eventually

Manifest = dict[str, Any]
POLL_S = 5
"""The `pollingInterval` of a fleet."""
HPA_SYNC_S = 15
"""The default of Kubernetes."""

# An installed operator starts from bytecode, and compiling would count towards its memory.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass(frozen=True)
class Subject:
    """The operator that is measured, and how. By default, this checkout's."""

    command: list[str] | None = None
    adapter: list[str] | None = None
    """The command of its external metrics API, where that is a process of its own."""
    crds: list[Manifest] | None = None
    group: str = "jobtide.sh"
    polling_interval_s: int = 30
    fleet_size: int = 1000
    large_size: int = 10_000
    window_s: int = 30
    bare_pods: bool = False


class Stage:
    def __init__(
        self, subject: Subject, folder: Path, control_plane: ControlPlane, redis: RedisServer
    ) -> None:
        self.subject, self.folder = subject, folder
        self.control_plane, self.redis = control_plane, redis
        self.kube = control_plane.admin.create_namespace("work")
        self.account = self._account()
        self.operators: list[Operator] = []
        self.adapters: list[Server] = []

    def start_operator(self, *flags: str, kubeconfig: Kubeconfig | None = None) -> Operator:
        account = kubeconfig or self.account
        operator = Operator(self.folder, account, *flags, command=self.subject.command)
        self.operators.append(operator)
        return operator.start()

    def start_with_metrics_api(self) -> Operator:
        """Under keda.sh, it returns once the API server can reach the external metrics API."""
        if self.subject.group != "keda.sh":
            return self.start_operator()
        port, admin = free_port(), self.control_plane.admin.within("default")
        api_service = aggregation.register(admin, port)
        if self.subject.command:
            operator = self.start_operator()
            admin.patch(api_service, {"spec": {"insecureSkipTLSVerify": True}})
            self._start_adapter(port)
        else:
            operator = self.start_operator(f"--external-metrics-bind-address=127.0.0.1:{port}")
        aggregation.wait_available(admin)
        return operator

    def manifest(self, trigger: Manifest, **spec: Any) -> Manifest:
        defaults = {"group": self.subject.group, "pollingInterval": self.subject.polling_interval_s}
        return scaled_job(trigger, **defaults | spec)

    def apply(self, trigger: Manifest, **spec: Any) -> Manifest:
        """Returns once the ScaledJob is ready."""
        stored = self.kube.create(self.manifest(trigger, **spec))
        eventually(lambda: self.kube.condition(stored, "Ready").get("status"), "True")
        return stored

    def count(self, kind: str) -> int:
        """The server counts, since a whole list would disturb what is being measured."""
        page = self.kube.request("GET", self.collection(kind), limit=1)
        return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)

    def pages(self, kind: str) -> Iterator[list[Manifest]]:
        query: dict[str, object] = {"limit": 2000}
        while query.get("continue") != "":
            page = self.kube.request("GET", self.collection(kind), **query)
            yield page["items"]
            query["continue"] = page["metadata"].get("continue", "")

    def ready(self, kind: str, *others: str) -> int:
        """How many of the subject's kind have `Ready` and these other conditions true."""
        wanted = {(name, "True") for name in ("Ready", *others)}
        items = itertools.chain.from_iterable(self.pages(f"{kind}.{self.subject.group}"))
        stated = (item.get("status", {}).get("conditions", ()) for item in items)
        return sum(wanted <= {(c["type"], c["status"]) for c in each} for each in stated)

    def collection(self, kind: str, namespace: str = "work") -> str:
        return self.kube.within(namespace).path(kind, "-").removesuffix("/-")

    def _start_adapter(self, port: int) -> None:
        """With the flags that adapters built on custom-metrics-apiserver take."""
        command = [*self.subject.adapter, "--bind-address=127.0.0.1", f"--secure-port={port}"]
        for use in ("authentication", "authorization", "lister"):
            command.append(f"--{use}-kubeconfig={self.account}")
        env = {"KUBECONFIG": str(self.account), "WATCH_NAMESPACE": "", "POD_NAMESPACE": "default"}
        self.adapters.append(Server(command, log=self.folder / "adapter.log", env=env).start())

    def _account(self) -> Kubeconfig:
        """Any operator can work under it, and unlike the administrator it is not let off queues."""
        admin = self.control_plane.admin
        account = self.control_plane.service_account("default", "operator")
        rbac = "rbac.authorization.k8s.io"
        admin.create(
            {
                "apiVersion": f"{rbac}/v1",
                "kind": "ClusterRoleBinding",
                "metadata": {"name": "operator"},
                "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [{"apiGroup": rbac, "kind": "User", "name": account.user}],
            }
        )
        eventually(lambda: may(admin, account.user, "list", "pods"))
        return account


@contextlib.contextmanager
def staged(
    subject: Subject, *, audited: bool = False, controllers: Sequence[str] = CONTROLLERS
) -> Iterator[Stage]:
    """An audit log slows the API server, so only measures that count requests ask for one."""
    with (
        tempfile.TemporaryDirectory(prefix="jobtide-bench-") as folder,
        RedisServer(folder) as redis,
        ControlPlane(
            folder,
            crds=subject.crds,
            audited=audited,
            controllers=controllers,
            hpa_sync_s=HPA_SYNC_S,
        ) as control_plane,
    ):
        stage = Stage(subject, Path(folder), control_plane, redis)
        try:
            yield stage
        except Exception as error:
            for server in (*stage.operators, *stage.adapters):
                error.add_note(f"{server.log_file.name} ends:\n{server.log[-3000:]}")
            raise
        finally:
            for server in (*stage.operators, *stage.adapters):
                server.kill()


def processes_of(operator: Server) -> list[psutil.Process]:
    """With its children, since another operator's command may be a wrapper."""
    process = psutil.Process(operator.process.pid)
    return [process, *process.children(recursive=True)]


def memory_mib(operator: Server) -> float:
    return sum(process.memory_info().rss for process in processes_of(operator)) / 2**20


def cpu_s(operator: Server) -> float:
    times = [process.cpu_times() for process in processes_of(operator)]
    return sum(t.user + t.system + t.children_user + t.children_system for t in times)
