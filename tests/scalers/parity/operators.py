"""Two operators on one control plane, each with a namespace and a proxy of its own."""

import asyncio
import base64
import contextlib
import shutil
import sys
import time
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from jobtide.api.quantities import parse_quantity, quantity
from tests.scalers.parity import clouds
from tests.support.certs import Authority
from tests.support.manifests import IMAGE, authentication, secret
from tests.support.operator import Operator
from tests.support.process import free_port, http_get

GROUP = "keda.sh"
JOBTIDE = [sys.executable, "-m", "jobtide", "operator", "--groups", GROUP]
POLICY = """
grants:
  - {namespaces: ["*"], identities: [aws, azure, gcp], roles: ["*"], hosts: ["*"]}
"""
PATIENCE_S = 60


@dataclass(frozen=True)
class Outcome:
    """What an operator shows of its read."""

    count: float | None = None
    active: bool | None = None
    target: str | None = None
    metric: str | None = None
    scaler: str | None = None
    error: str = ""


class Side:
    def __init__(self, name, control_plane, folder, command):
        self.name, self.proxy_port = name, free_port()
        self.kube = control_plane.admin.create_namespace(f"parity-{self.proxy_port}")
        folder = folder / name
        self.authority = Authority(folder, "parity-ca")
        own = self.authority.server()
        files = {
            "ca.crt": self.authority.ca_file,
            "tls.crt": own.cert_file,
            "tls.key": own.key_file,
        }
        for to, file in files.items():
            shutil.copy(file, folder / to)
        (folder / "policy.yaml").write_text(POLICY)
        command = command or [*JOBTIDE, "--policy", "{certs}/policy.yaml"]
        words = [word.replace("{certs}", str(folder)) for word in command]
        proxy = f"http://127.0.0.1:{self.proxy_port}"
        proxies = {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "ALL_PROXY": "", "NO_PROXY": ""}
        env = proxies | {name.lower(): value for name, value in proxies.items()}
        env |= clouds.environment(folder, self.proxy_port) | {
            "TMPDIR": str(folder),
            "SSL_CERT_FILE": str(self.authority.ca_file),
            "KEDA_CLUSTER_OBJECT_NAMESPACE": self.kube.namespace,
            "KEDA_HTTP_DEFAULT_TIMEOUT": "20000",
        }
        self.operator = Operator(
            folder,
            control_plane.admin_kubeconfig,
            namespace=self.kube.namespace,
            env=env,
            command=[word.replace("{port}", str(free_port())) for word in words],
        )

    @contextlib.asynccontextmanager
    async def holding(self, manifests):
        """The objects are in the namespace meanwhile. The client blocks, and stand-ins must not."""
        stored = [await asyncio.to_thread(self.kube.create, manifest) for manifest in manifests]
        try:
            yield
        finally:
            for manifest in reversed(stored):
                await asyncio.to_thread(self.kube.delete, manifest, gracePeriodSeconds=0)

    async def outcome(self, scaled_object):
        deadline = time.monotonic() + PATIENCE_S
        while not (found := await asyncio.to_thread(self._outcome, scaled_object)):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.name} shows no read:\n{self.operator.log[-3000:]}")
            await asyncio.sleep(0.1)
        return found

    async def gone(self, scaled_object):
        """An operator with a finalizer goes on reading until it has removed that."""
        async with asyncio.timeout(PATIENCE_S):
            while await asyncio.to_thread(self.kube.get, scaled_object):
                await asyncio.sleep(0.05)

    def _outcome(self, scaled_object):
        assert self.operator.running, f"{self.name} has exited:\n{self.operator.log[-3000:]}"
        name = scaled_object["metadata"]["name"]
        lines = http_get(f"{self.operator.metrics_url}/metrics").splitlines()
        own = "".join(f"{line}\n" for line in lines if f'scaledObject="{name}"' in line)
        samples = {s.name: s for f in text_string_to_metric_families(own) for s in f.samples}
        count, active = samples.get("keda_scaler_metrics_value"), samples.get("keda_scaler_active")
        if count and active:
            hpa = self.kube.get("HorizontalPodAutoscaler", f"keda-hpa-{name}")
            if not hpa:
                return None
            target = hpa["spec"]["metrics"][0]["external"]["target"]
            shown = quantity(parse_quantity(target.get("averageValue") or target["value"]))
            labels = count.labels
            return Outcome(
                count.value, bool(active.value), shown, labels["metric"], labels["scaler"]
            )
        ready = self.kube.condition(scaled_object, "Ready")
        errors = samples.get("keda_scaler_detail_errors_total")
        if ready.get("status") == "False" or (errors and errors.value):
            events = [each for each in self.kube.events(scaled_object) if each["type"] == "Warning"]
            messages = [ready.get("message", "") if ready.get("status") == "False" else ""]
            messages += [each.get("message", "") for each in events]
            if error := " | ".join(filter(None, dict.fromkeys(messages))):
                return Outcome(error=error)
        return None


def manifests(name, type, metadata, parameters, env, identity):
    """What the ScaledObject needs, and the ScaledObject."""
    variables = [{"name": key, "value": value} for key, value in env.items()]
    pod = {"containers": [{"name": "worker", "image": IMAGE, "env": variables}]}
    labels = {"parity": name}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    head = {"metadata": {"name": name}}
    needs = [{"apiVersion": "apps/v1", "kind": "Deployment", **head, "spec": spec}]
    trigger = {"type": type, "metadata": metadata}
    if parameters or identity:
        keys = [{"parameter": key, "name": name, "key": key} for key in parameters]
        login = {"secretTargetRef": keys} | ({"podIdentity": identity} if identity else {})
        # A value may be binary, as a keytab is.
        raw = {key: text.encode(errors="surrogateescape") for key, text in parameters.items()}
        data = {key: base64.b64encode(value).decode() for key, value in raw.items()}
        needs += [secret(name) | {"data": data}, authentication(name, group=GROUP, **login)]
        trigger["authenticationRef"] = {"name": name}
    # KEDA drops an object's series whenever it reconciles that, so one read would not be enough.
    spec = {"scaleTargetRef": {"name": name}, "pollingInterval": 1, "triggers": [trigger]}
    return needs, {"apiVersion": f"{GROUP}/v1alpha1", "kind": "ScaledObject", **head, "spec": spec}


@contextlib.contextmanager
def side_by_side(control_plane, folder, command):
    """With no command, the other operator is jobtide too."""
    sides = [
        Side("jobtide", control_plane, folder, None),
        Side("other", control_plane, folder, command),
    ]
    with contextlib.ExitStack() as stack:
        for side in sides:
            stack.callback(side.operator.kill)
            side.operator.start(wait=False)
        for side in sides:
            side.operator.wait_ready()
        yield sides
