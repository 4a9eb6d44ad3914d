"""The API server's answers to the requests that jobtide makes for a ScaledObject."""

from dataclasses import dataclass

from jobtide.kube.client import ApiError
from tests.fault_simulation.server import BaseServer, check_version
from tests.fault_simulation.store import is_deleting, name_of, uid_of
from tests.fault_simulation.virtual_time import elapsed, stamp
from tests.support.manifests import merged

HPAS = "horizontalpodautoscalers"
PERSON, HPA = "a person", "the HPA"


@dataclass(eq=False)
class Scaling:
    """One change of a workload's `spec.replicas`."""

    by: object
    """PERSON, HPA or an operator's link."""
    before: int
    count: int
    decided_at: float
    stored_at: float


class Server(BaseServer):
    def __init__(self, store):
        super().__init__(store)
        self.scalings = {}
        """By the workload's uid."""

    def scale(self, kind, workload, count, by, decided_at):
        if (before := workload["spec"]["replicas"]) != count:
            scaling = Scaling(by, before, count, decided_at, elapsed())
            self.scalings.setdefault(uid_of(workload), []).append(scaling)
            workload["spec"]["replicas"] = count
            self._store.save(kind, workload)

    def patch_metadata(self, kind, item, patch):
        """A merge patch, which is conditional if it has a `resourceVersion`."""
        check_version(item, patch)
        if (metadata := merged(item["metadata"], patch)) != item["metadata"]:
            item["metadata"] = metadata
            if kind != "pods" and is_deleting(item) and not metadata.get("finalizers"):
                self._store.remove(kind, item)
            else:
                self._store.save(kind, item)
        return item

    def delete(self, kind, item):
        if not item["metadata"].get("finalizers"):
            self._store.remove(kind, item)
        elif not is_deleting(item):
            item["metadata"]["deletionTimestamp"] = stamp()
            item["metadata"]["generation"] += 1
            self._store.save(kind, item)

    def _answer(self, request):
        kind, body = request.kind, request.body
        match request.method, kind, request.subresource:
            case "GET", _, "scale":
                return _scale_of(self._find(request))
            case "PATCH", _, "scale":
                check_version(workload := self._find(request), body.get("metadata", {}))
                count = body["spec"]["replicas"]
                self.scale(kind, workload, count, request.sender, request.sent_at)
                return _scale_of(workload)
            case "PATCH", _, "status":
                return self._write_status(request)
            case "PATCH", "horizontalpodautoscalers", _:
                return self._patch_hpa(self._find(request), body)
            case "PATCH", _, _:
                return self.patch_metadata(kind, self._find(request), body["metadata"])
            case "POST", "horizontalpodautoscalers", _:
                return self._add(kind, _admitted(body))
            case "DELETE", "horizontalpodautoscalers", _:
                if uid_of(hpa := self._find(request)) != body["preconditions"]["uid"]:
                    raise ApiError(409, "Precondition failed: uid")
                return self.delete(kind, hpa)
        return super()._answer(request)

    def _patch_hpa(self, hpa, operations):
        patched = merged(hpa, {})
        for operation in operations:
            *parents, key = operation["path"].strip("/").split("/")
            part = patched[parents[0]] if parents else patched
            if operation["op"] == "add":
                part[key] = operation["value"]
            elif part[key] != operation["value"]:
                raise ApiError(
                    422, "the server rejected our request due to an error in our request"
                )
        if _admitted(patched) != hpa:
            hpa.update(patched)
            self._store.save(HPAS, hpa)
        return hpa


def _admitted(hpa):
    if not 1 <= hpa["spec"]["minReplicas"] <= hpa["spec"]["maxReplicas"]:
        raise AssertionError(f"the API server would refuse this HPA: {hpa['spec']}")
    return hpa


def _scale_of(workload):
    metadata, count = workload["metadata"], workload["spec"]["replicas"]
    return {
        "metadata": {key: metadata[key] for key in ("name", "namespace", "uid", "resourceVersion")},
        "spec": {"replicas": count} if count else {},
        "status": {
            "replicas": workload["status"].get("replicas", 0),
            "selector": f"app={name_of(workload)}",
        },
    }
