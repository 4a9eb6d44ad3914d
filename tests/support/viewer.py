"""Someone who runs `explain` and `top`, and the pod through which they find the operator."""

import json

from tests.support.chart import render
from tests.support.cli import jobtide
from tests.support.operator_rights import may
from tests.support.waiting import eventually

_RBAC = "rbac.authorization.k8s.io"


class Viewer:
    """A user with the chart's viewer role in one namespace, which is also the operator's."""

    def __init__(self, control_plane, namespace):
        self._kube = control_plane.admin.within(namespace)
        self._chart = render(namespace=namespace, watchNamespaces=[namespace])
        self.kubeconfig = control_plane.service_account(namespace, "viewer")
        self._bind("viewer", "list", "pods")

    def allow_live_readings(self):
        self._bind("live-viewer", "get", "pods/portforward")

    def allow_logs(self):
        self._bind("log-viewer", "get", "pods/log")

    def run(self, *words, search=False):
        """With `search`, it is not told where the operator is."""
        home = None if search else self._kube.namespace
        env = {"KUBECONFIG": str(self.kubeconfig), "JOBTIDE_OPERATOR_NAMESPACE": home}
        return jobtide(*words, env=env)

    def json(self, *words):
        result = self.run(*words, "-o", "json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    def _bind(self, suffix, verb, resource):
        home, user = self._kube.namespace, self.kubeconfig.user
        name = f"jobtide-{home}-{suffix}"
        self._kube.apply(next(m for m in self._chart if m["metadata"]["name"] == name))
        binding = {
            "apiVersion": f"{_RBAC}/v1",
            "kind": "RoleBinding",
            "metadata": {"name": name},
            "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": name},
            "subjects": [{"kind": "User", "name": user}],
        }
        self._kube.apply(binding)
        eventually(lambda: may(self._kube, user, verb, resource, namespace=home))


def operator_pod(kube, name, node=None, port=8080):
    """A running pod with the operator's label and port."""
    ports = [{"name": "metrics", "containerPort": port}]
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app.kubernetes.io/name": "jobtide"}},
        "spec": {"containers": [{"name": "operator", "image": "jobtide", "ports": ports}]},
    }
    pod["spec"]["nodeName"] = node
    return kube.patch(kube.create(pod), {"status": {"phase": "Running"}}, subresource="status")
