"""A whole one-node cluster, for the inside of the namespaces that `run` makes."""

import contextlib
import json
import subprocess
from pathlib import Path

from tests.support.control_plane import CONTROLLERS, WORKLOAD_CONTROLLERS, ControlPlane
from tests.support.process import Server
from tests.support.programs import program

NODE_ADDRESS = "10.88.0.1"
_SOCKET = "/run/containerd/containerd.sock"
_CONTROLLERS = (
    *CONTROLLERS,
    *WORKLOAD_CONTROLLERS,
    *("disruption", "nodelifecycle", "endpoint", "endpointslice"),
    *("serviceaccount", "serviceaccount-token", "root-ca-cert-publisher"),
)
_CONTAINERD = """\
version = 2
root = "{folder}/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni" }}
"""
_CNI = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "bridge",
    "bridge": "pods",
    "isDefaultGateway": True,
    "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "gateway": NODE_ADDRESS},
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{_SOCKET}",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "makeIPTablesUtilChains": False,
    "failSwapOn": False,
    "evictionHard": {"memory.available": "0%", "nodefs.available": "0%", "imagefs.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
}


class _ControlPlane(ControlPlane):
    """It listens at the address of the Service `kubernetes`, so pods need no kube-proxy."""

    host, port = "10.96.0.1", 443

    def _server(self, name, flags, ready, args=()):
        if name == "kube-apiserver":
            del flags["disable-admission-plugins"]
            flags["kubelet-preferred-address-types"] = "InternalIP"
            # The aggregator then calls a Service's pods, and not its cluster IP.
            flags["enable-aggregator-routing"] = "true"
        if name == "kube-controller-manager":
            flags["root-ca-file"] = self.authority.ca_file
            flags["service-account-private-key-file"] = self.signing_key_file
        return super()._server(name, flags, ready, args)


@contextlib.contextmanager
def cluster(folder, images):
    """Yields the control plane, once its node is ready and has the image archives in `images`."""
    _make_network()
    with (
        _ControlPlane(folder, crds=[], controllers=_CONTROLLERS, hpa_sync_s=15) as plane,
        _scheduler(folder, plane),
        _containerd(folder),
    ):
        for archive in Path(images).glob("*.tar"):
            _ctr("images", "import", archive)
        with _kubelet(folder, plane):
            yield plane


def _make_network():
    commands = f"""
        link set lo up
        address add {_ControlPlane.host}/32 dev lo
        link add pods type bridge
        link set pods address 02:00:00:00:00:01 up
        address add {NODE_ADDRESS}/24 dev pods
        route add default dev pods
    """
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)


def _scheduler(folder, plane):
    flags = [f"--kubeconfig={plane.admin_kubeconfig}", "--leader-elect=false", "--secure-port=0"]
    return Server([program("kube-scheduler"), *flags], log=folder / "scheduler.log")


def _containerd(folder):
    (folder / "cni").mkdir()
    (folder / "cni" / "pods.conf").write_text(json.dumps(_CNI))
    (folder / "containerd.toml").write_text(_CONTAINERD.format(folder=folder))
    command = ["containerd", "--config", folder / "containerd.toml"]
    return Server(command, log=folder / "containerd.log", ready=lambda: _ctr("version"))


def _ctr(*arguments):
    command = ["ctr", f"--address={_SOCKET}", "--namespace=k8s.io", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _kubelet(folder, plane):
    (folder / "kubelet.json").write_text(json.dumps(_KUBELET))
    command = [
        Path(program("kube-apiserver")).with_name("kubelet"),
        f"--config={folder / 'kubelet.json'}",
        f"--kubeconfig={plane.admin_kubeconfig}",
        f"--node-ip={NODE_ADDRESS}",
        "--hostname-override=node",
    ]

    def schedulable():
        assert plane.admin.condition("Node", "Ready", name="node")["status"] == "True"
        assert not plane.admin.get("Node", "node")["spec"].get("taints")

    return Server(command, log=folder / "kubelet.log", ready=schedulable, timeout=180)
