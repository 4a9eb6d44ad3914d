"""Manifests of ScaledObjects and of what they scale, and a workload on the API server."""

from jobtide.api.scaledobject.names import BUSY_LABEL, DRAINING_LABEL
from tests.support.manifests import IMAGE, merged
from tests.support.waiting import eventually

NO_WINDOW = {
    "horizontalPodAutoscalerConfig": {"behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}}}
}
"""As a ScaledObject's `advanced`, it lets the count fall at once and not after five minutes."""


def workload(kind="Deployment", name="work", *, replicas=0, container=None, **spec):
    """A Deployment or a StatefulSet. `container` and the other keywords are `merged` in."""
    labels = {"app": name}
    containers = [merged({"name": "worker", "image": IMAGE}, container or {})]
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
    defaults = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": merged(defaults, spec),
    }


def scalable_crd(group, kind, plural):
    """For a kind that takes any fields, and whose `/scale` sets `spec.size`."""
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": anything},
        "subresources": {"scale": scale},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        },
    }


def scaled_object(*triggers, name="work", group="jobtide.sh", kind=None, metadata=None, **spec):
    """For the workload of the same name, which is a Deployment unless `kind` says otherwise."""
    target = merged({"name": name}, {"kind": kind})
    return {
        "apiVersion": f"{group}/v1alpha1",
        "kind": "ScaledObject",
        "metadata": merged({"name": name}, metadata or {}),
        "spec": merged({"scaleTargetRef": target, "triggers": list(triggers)}, spec),
    }


class Workload:
    """Creates the manifest at once. Pods are given by name, and Terminating ones are left out."""

    def __init__(self, kube, manifest):
        self.kube, self.manifest = kube, manifest
        self.name = manifest["metadata"]["name"]
        kube.create(manifest)

    def __repr__(self):
        return f"<{self.manifest['kind']} {self.name}>"

    @property
    def stored(self):
        return self.kube.get(self.manifest)

    def replicas(self):
        """The count that it is asked to have."""
        return self.stored["spec"]["replicas"]

    def scale(self, replicas):
        """As `kubectl scale` does."""
        self.kube.patch(self.manifest, {"spec": {"replicas": replicas}}, subresource="scale")

    def pods(self, *selectors):
        """A set. Each selector, such as "a=b", narrows it."""
        found = self.kube.list("Pod", labelSelector=",".join((f"app={self.name}", *selectors)))
        return {p["metadata"]["name"] for p in found if "deletionTimestamp" not in p["metadata"]}

    def draining(self):
        return self.pods(DRAINING_LABEL)

    def mark_busy(self, *pods):
        self._label(pods, "true")

    def mark_idle(self, *pods):
        self._label(pods, None)

    def wait_for(self, replicas):
        """Until it is asked for that many pods, has no others, and all are Ready. Returns them."""
        __tracebackhide__ = True

        def counts():
            stored = self.stored
            ready = stored.get("status", {}).get("readyReplicas", 0)
            return {"asked": stored["spec"]["replicas"], "ready": ready, "pods": len(self.pods())}

        eventually(counts, dict.fromkeys(("asked", "ready", "pods"), replicas))
        return sorted(self.pods())

    def _label(self, pods, busy):
        for name in pods:
            self.kube.patch("Pod", {"metadata": {"labels": {BUSY_LABEL: busy}}}, name=name)
