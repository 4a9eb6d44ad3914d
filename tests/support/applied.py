"""A ScaledJob or a ScaledObject on the API server, as its owner edits it and reads it."""

from jobtide.api.groups import GROUPS, PAUSED_ANNOTATION
from tests.support.manifests import merged
from tests.support.waiting import eventually


class Applied:
    """Applies the manifest at once. `manifest` is always what was last applied."""

    def __init__(self, kube, manifest):
        self.kube, self.manifest = kube, manifest
        self.name = manifest["metadata"]["name"]
        self.label = GROUPS[manifest["apiVersion"].partition("/")[0]].name_label
        self.uid = kube.apply(manifest)["metadata"]["uid"]

    def __repr__(self):
        return f"<{self.manifest['apiVersion']} {self.name}>"

    @property
    def stored(self):
        return self.kube.get(self.manifest)

    @property
    def status(self):
        return self.stored.get("status", {})

    def edit(self, *, metadata=None, **spec):
        """The changes are `merged` in."""
        self.manifest = merged(self.manifest, {"metadata": metadata or {}, "spec": spec})
        self.kube.apply(self.manifest)

    def edit_pod(self, **pod_spec):
        self.edit(jobTargetRef={"template": {"spec": pod_spec}})

    def edit_container(self, **changes):
        (container,) = self.manifest["spec"]["jobTargetRef"]["template"]["spec"]["containers"]
        self.edit_pod(containers=[merged(container, changes)])

    def pause(self, value="true"):
        self.edit(metadata={"annotations": {PAUSED_ANNOTATION: value}})

    def wait_until_observed(self):
        """Until status speaks of the last edit. KEDA's CRDs prune the field that says so."""
        generation = self.stored["metadata"]["generation"]
        eventually(lambda: self.status.get("observedGeneration"), generation)

    def wait_for(self, condition_type, status="True", *, saying=""):
        """Returns the condition, once it has this status and its message holds `saying`."""
        __tracebackhide__ = True

        def state():
            found.update(self.kube.condition(self.manifest, condition_type))
            message = found.get("message", "")
            return found.get("status"), saying if saying in message else message

        found = {}
        eventually(state, (status, saying))
        return found

    def conditions(self):
        """The status and the reason of each, by type."""
        found = self.status.get("conditions", [])
        return {each["type"]: (each["status"], each.get("reason")) for each in found}

    def hpa(self):
        """The HPA that it owns, or None."""
        for hpa in self.kube.list("HorizontalPodAutoscaler"):
            if any(each["uid"] == self.uid for each in hpa["metadata"].get("ownerReferences", ())):
                return hpa
        return None

    def jobs(self):
        return self.kube.list("Job", labelSelector=f"{self.label}={self.name}")

    def job_names(self):
        return {job["metadata"]["name"] for job in self.jobs()}

    def images(self):
        """One for each Job, sorted."""
        specs = (job["spec"]["template"]["spec"] for job in self.jobs())
        return sorted(spec["containers"][0]["image"] for spec in specs)

    def slots(self):
        """Starting, running and terminating, as status has them."""
        status = self.status
        return tuple(status.get(state) for state in ("starting", "running", "terminating"))

    def events(self):
        return self.kube.list("Event", fieldSelector=f"involvedObject.uid={self.uid}")

    def reasons(self):
        return {event["reason"] for event in self.events()}
