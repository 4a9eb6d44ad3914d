"""The API server's answers to the requests that jobtide makes.

A template's image says what is wrong with it: `invalid` is refused as a Job, and `privileged`
only as a Pod.
"""

import msgspec

from jobtide.kube.client import ApiError, Cause
from tests.fault_simulation.store import image_of, is_finished, matches, name_of, uid_of
from tests.support.manifests import merged


class Request(msgspec.Struct, eq=False):
    sender: object
    method: str
    kind: str
    name: str
    subresource: str
    body: object
    query: dict
    sent_at: float

    @property
    def action(self):
        """Such as `POST jobs`, `TRY pods` for a dry run, or `ASK jobs` for the revision alone."""
        if self.query.get("limit") == "1":
            return f"ASK {self.kind}"
        return f"{'TRY' if 'dryRun' in self.query else self.method} {self.kind}"


class BaseServer:
    """What is the same for every kind: reads, events, the Lease and a custom resource's status."""

    def __init__(self, store):
        self._store = store
        self.status_fields = None
        """If set, all that the CRD keeps of a status."""
        self.events = []
        self.serving = None

    def answer(self, request):
        self.serving = request
        try:
            return msgspec.json.encode(self._answer(request))
        finally:
            self.serving = None

    def _answer(self, request):
        if request.action == "POST events":
            return self.events.append(request.body)
        if request.action == "POST leases":
            return self._add(request.kind, request.body)
        if request.action == "PUT leases":
            check_version(lease := self._find(request), request.body["metadata"])
            lease["spec"] = request.body["spec"]
            self._store.save(request.kind, lease)
            return lease
        assert request.method == "GET", request.action
        if request.action.startswith("ASK"):
            return {"metadata": {"resourceVersion": str(self._store.version)}}
        return self._find(request) if request.name else self._list(request)

    def _add(self, kind, item):
        if name_of(item) in self._store.objects[kind]:
            raise ApiError(409, f'{kind} "{name_of(item)}" already exists')
        return self._store.add(kind, msgspec.json.decode(msgspec.json.encode(item)))

    def _find(self, request):
        if request.name not in self._store.objects[request.kind]:
            raise ApiError(404, f'{request.kind} "{request.name}" not found')
        return self._store.objects[request.kind][request.name]

    def _list(self, request):
        selector = request.query.get("labelSelector", "")
        return {
            "metadata": {"resourceVersion": str(self._store.version)},
            "items": [i for i in self._store.all(request.kind) if matches(i["metadata"], selector)],
        }

    def _write_status(self, request):
        item, (test, add) = self._find(request), request.body
        if test["value"] != uid_of(item):
            raise ApiError(422, "the server rejected our request due to an error in our request")
        kept = self.status_fields or add["value"]
        status = {key: value for key, value in add["value"].items() if key in kept}
        if item["status"] != status:
            item["status"] = status
            self._store.save(request.kind, item)


class Server(BaseServer):
    def __init__(self, store, controllers):
        super().__init__(store)
        self._controllers = controllers
        self.quota = None
        """The most unfinished Jobs that admission allows."""
        self.suspends = False
        """New Jobs are stored suspended, as under Kueue."""

    def _answer(self, request):
        match request.action:
            case "TRY jobs":
                return self._admit(request.body)
            case "TRY pods":
                return self._try_pod(request.body)
            case "POST jobs":
                return self._create(request.body)
            case "GET events":
                return {"metadata": {}, "items": self._pod_refusals()}
            case "PATCH jobs":
                return self._annotate(self._find(request), request.body)
            case "PATCH scaledjobs":
                return self._write_status(request)
            case "PATCH jobpools":
                check_version(pool := self._find(request), request.body["metadata"])
                pool["status"] = merged(pool["status"], request.body["status"])
                return self._store.save(request.kind, pool)
            case "DELETE jobs":
                return self._delete(self._find(request), request.body)
            case "POST controllerrevisions":
                return self._add(request.kind, request.body)
            case "DELETE controllerrevisions":
                return self._store.remove(request.kind, self._find(request))
        return super()._answer(request)

    def _admit(self, job):
        if image_of(job["spec"]["template"]["spec"]) == "invalid":
            cause = Cause("spec.template.spec.containers[0].image", "Invalid value")
            raise ApiError(422, "the Job is invalid", (cause,))
        used = sum(not is_finished(other) for other in self._store.all("jobs"))
        if self.quota is not None and used >= self.quota:
            raise ApiError(403, f"exceeded quota: jobs, limited: count/jobs.batch={self.quota}")
        return job

    def _try_pod(self, pod):
        if image_of(pod["spec"]) == "privileged":
            raise ApiError(403, "violates PodSecurity")
        return pod

    def _pod_refusals(self):
        return [
            {
                "involvedObject": {"uid": uid_of(job)},
                "message": "Error creating: violates PodSecurity",
            }
            for job in self._store.all("jobs")
            if image_of(job["spec"]["template"]["spec"]) == "privileged"
        ]

    def _create(self, job):
        # Admission comes first, so a refusal does not say that the name is free.
        self._admit(job)
        return self._add("jobs", merged(job, {"spec": {"suspend": True}}) if self.suspends else job)

    def _annotate(self, job, body):
        patch = body["metadata"]
        if patch.get("uid", uid_of(job)) != uid_of(job):
            raise ApiError(422, "the Job is invalid", (Cause("metadata.uid", "is immutable"),))
        job["spec"] |= body.get("spec", {})
        metadata = job["metadata"]
        metadata["annotations"] = merged(metadata["annotations"], patch.get("annotations", {}))
        if "ownerReferences" in patch:
            owners = (*metadata.get("ownerReferences", ()), *patch["ownerReferences"])
            metadata["ownerReferences"] = list({owner["uid"]: owner for owner in owners}.values())
        self._store.save("jobs", job)

    def _delete(self, job, options):
        for key, value in options.get("preconditions", {}).items():
            if job["metadata"][key] != value:
                raise ApiError(409, f"Precondition failed: {key}")
        self._controllers.delete_job(job, options["propagationPolicy"])


def check_version(item, metadata):
    if metadata.get("resourceVersion") not in (None, item["metadata"]["resourceVersion"]):
        raise ApiError(409, "the object has been modified")
