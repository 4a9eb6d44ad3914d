"""A real etcd, kube-apiserver and kube-controller-manager on loopback, with no node."""

import contextlib
import json
import os
import secrets
import tempfile
from dataclasses import dataclass
from pathlib import Path

from jobtide.api.crds import crds as jobtide_crds
from tests.support import audit
from tests.support.certs import Authority
from tests.support.kube_client import KubeClient, tolerating
from tests.support.process import Server, free_port, http_get
from tests.support.programs import program
from tests.support.waiting import eventually

CONTROLLERS = ("job", "garbagecollector", "ttl-after-finished", "resourcequota", "namespace")
WORKLOAD_CONTROLLERS = ("deployment", "replicaset", "statefulset", "horizontalpodautoscaling")
FRONT_PROXY = "front-proxy-client"
"""The name in the certificate with which the aggregator calls a registered API."""
# On a disk, etcd's fsyncs would set the pace of every test.
_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


@dataclass(frozen=True)
class Kubeconfig:
    """A kubeconfig file, usable as a path, and who it speaks as."""

    file: Path
    user: str
    token: str
    namespace: str

    def __fspath__(self):
        return str(self.file)

    __str__ = __fspath__


class ControlPlane:
    """A context manager. `crds` is a list of manifests; by default, jobtide's own.

    `api_server.kill()` and `api_server.start()` make an outage that loses no data.
    The HPA controller, if it is among `controllers`, looks at each HPA every `hpa_sync_s`.
    """

    host, port = "127.0.0.1", None

    def __init__(self, folder, *, crds=None, audited=True, controllers=CONTROLLERS, hpa_sync_s=1):
        self.port = self.port or free_port()
        self.url = f"https://{self.host}:{self.port}"
        self.folder = Path(folder) / f"control-plane-{self.port}"
        self.authority = Authority(self.folder / "certs")
        self.front_proxy_authority = Authority(self.folder / "certs", "front-proxy-ca")
        self.audit = audit.AuditLog(self.folder / "audit.log") if audited else None
        self.admin_kubeconfig = self.kubeconfig("admin", secrets.token_hex())
        self.admin = self.client(self.admin_kubeconfig)
        self._manager_kubeconfig = self.kubeconfig(audit.CONTROLLER_MANAGER, secrets.token_hex())
        self._crds = jobtide_crds() if crds is None else crds
        self._controllers, self._hpa_sync_s = controllers, hpa_sync_s

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            data = stack.enter_context(tempfile.TemporaryDirectory(prefix="etcd-", dir=_MEMORY))
            etcd_url = f"http://127.0.0.1:{free_port()}"
            stack.enter_context(self._etcd(etcd_url, data))
            self.api_server = stack.enter_context(self._api_server(etcd_url))
            # First, because the garbage collector looks for new kinds only every 30 s.
            self.install_crds(self._crds)
            if self._controllers:
                self.controller_manager = stack.enter_context(self._controller_manager())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def install_crds(self, crds):
        """Returns once their objects can be listed."""

        def served():
            with tolerating(404, 429):
                for crd in crds:
                    self.admin.list(f"{crd['spec']['names']['kind']}.{crd['spec']['group']}")
                return True
            return False

        for crd in crds:
            self.admin.apply(crd)
        eventually(served)

    def client(self, kubeconfig):
        return KubeClient(self.url, self.authority.ca_file, kubeconfig.token)

    def kubeconfig(self, user, token, namespace="default", *, url=None):
        file = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        cluster = {"server": url or self.url, "certificate-authority": str(self.authority.ca_file)}
        context = {"cluster": "test", "user": user, "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
        }
        file.touch(mode=0o600)
        file.write_text(json.dumps(config))
        return Kubeconfig(file, user, token, namespace)

    def service_account(self, namespace, name):
        """A kubeconfig with a new token. A missing account is created, with no rights."""
        kube = self.admin.within(namespace)
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}
        with tolerating(409):
            kube.create(account)
        request = {"spec": {"expirationSeconds": 24 * 3600}}
        reply = kube.request("POST", kube.path(account, subresource="token"), request)
        user = f"system:serviceaccount:{namespace}:{name}"
        return self.kubeconfig(user, reply["status"]["token"], namespace)

    def mount_service_account(self, kubeconfig, folder):
        """Fill `folder` as the kubelet does for a pod, and return the pod's environment.

        Calling it again rotates the token.
        """
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        files = {
            "token": kubeconfig.token,
            "ca.crt": self.authority.ca,
            "namespace": kubeconfig.namespace,
        }
        for name, text in files.items():
            (folder / ".next").write_text(text)
            (folder / ".next").replace(folder / name)
        return {"KUBERNETES_SERVICE_HOST": self.host, "KUBERNETES_SERVICE_PORT": str(self.port)}

    def _server(self, name, flags, ready, args=()):
        command = [program(name), *(f"--{flag}={value}" for flag, value in flags.items()), *args]
        return Server(command, log=self.folder / f"{name}.log", ready=ready, timeout=150)

    def _etcd(self, url, data):
        peer_url = f"http://127.0.0.1:{free_port()}"
        flags = {
            "data-dir": data,
            "listen-client-urls": url,
            "advertise-client-urls": url,
            "listen-peer-urls": peer_url,
            "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}",
        }
        return self._server("etcd", flags, lambda: http_get(f"{url}/health"))

    def _api_server(self, etcd_url):
        serving = self.authority.server("localhost", self.host)
        signing = self.authority.client("service-accounts")
        front_proxy = self.front_proxy_authority.client(FRONT_PROXY)
        self.signing_key_file = signing.key_file
        (self.folder / "tokens.csv").write_text(
            "".join(
                f"{config.token},{config.user},{config.user},system:masters\n"
                for config in (self.admin_kubeconfig, self._manager_kubeconfig)
            )
        )
        flags = {
            "etcd-servers": etcd_url,
            "bind-address": self.host,
            "advertise-address": self.host,
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.96.0.0/16",
            "cert-dir": self.folder / "certs",
            "tls-cert-file": serving.cert_file,
            "tls-private-key-file": serving.key_file,
            "client-ca-file": self.authority.ca_file,
            "token-auth-file": self.folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": self.url,
            "service-account-key-file": signing.cert_file,
            "service-account-signing-key-file": signing.key_file,
            "disable-admission-plugins": "ServiceAccount",
            "proxy-client-cert-file": front_proxy.cert_file,
            "proxy-client-key-file": front_proxy.key_file,
            "requestheader-client-ca-file": self.front_proxy_authority.ca_file,
            "requestheader-allowed-names": FRONT_PROXY,
            "requestheader-username-headers": "X-Remote-User",
            "requestheader-group-headers": "X-Remote-Group",
            "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        }
        if self.audit:
            (self.folder / "audit-policy.json").write_text(json.dumps(audit.POLICY))
            flags |= {
                "audit-policy-file": self.folder / "audit-policy.json",
                "audit-log-path": self.audit.file,
                "audit-log-maxsize": 100_000,  # In MB. AuditLog does not follow a rotation.
            }
        return self._server(
            "kube-apiserver",
            flags,
            lambda: self.admin.request("GET", "/readyz"),
        )

    def _controller_manager(self):
        flags = {
            "kubeconfig": self._manager_kubeconfig,
            "leader-elect": "false",
            "secure-port": 0,
            "controllers": ",".join(self._controllers),
            "kube-api-qps": 1000,
            "kube-api-burst": 2000,
            "horizontal-pod-autoscaler-sync-period": f"{self._hpa_sync_s}s",
        }
        if "garbagecollector" not in self._controllers:
            return self._server("kube-controller-manager", flags, None)
        # With no port to ask, the sign of life is that an object whose owner is gone disappears.
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"}
        metadata = {"name": "garbage", "namespace": "kube-system", "ownerReferences": [owner]}
        garbage = self.admin.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})

        def collected():
            assert self.admin.get(garbage) is None

        return self._server("kube-controller-manager", flags, collected)
