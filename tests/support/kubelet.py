"""A stand-in for a scheduler and a node: it runs no container, but tells the same story."""

import contextlib
import ipaddress
import threading

from tests.support.kube_client import ApiError, Unreachable, tolerating
from tests.support.pod_status import PodStatus

NODE = "stand-in"
_KILLED_BY_SIGTERM = 143
_FIRST_ADDRESS = ipaddress.ip_address("10.0.0.1")


class Pod:
    """What the node knows of one pod. `state` is "pending", "running" or "ended".

    A pod whose worker awaits a restart is "pending".
    """

    def __init__(self, manifest, address):
        self.manifest, self.address = manifest, address
        self.name, self.uid = manifest["metadata"]["name"], manifest["metadata"]["uid"]
        self.job = manifest["metadata"].get("labels", {}).get("batch.kubernetes.io/job-name")
        self.image = manifest["spec"]["containers"][0]["image"]
        self.state = "pending"
        self.sigterm = threading.Event()
        self.ended = threading.Event()
        self.status = PodStatus(manifest["spec"], address)
        self.bound = "nodeName" in manifest["spec"]
        self.deleted = False
        self.writing = threading.Lock()

    def __repr__(self):
        return f"<Pod {self.name} {self.image} {self.state}{' deleted' * self.deleted}>"

    def sleep(self, seconds):
        """For workers: False if the pod ended before the time was up."""
        return not self.ended.wait(seconds)


class Kubelet:
    """A context manager that serves the client's namespace. Set these attributes at any time.

    pending_s: how long a new pod stays Pending.
    manual: leave new pods alone, unbound, until a method is called on them.
    ignore_sigterm: a running pod that is deleted stays Terminating until something ends it,
        even past its grace period.
    worker: called in a thread with each Pod that starts. Its result is the exit code, None
        being 0. Without a worker, pods run until something ends them.
    missing_images: containers with one of these images fail to pull it. The pod's others run.
    missing_secrets: pods that mount one of these stay in ContainerCreating, with an event.
    crashing_images: pods whose first container has one of these run for a moment and exit 1.
    ago: failed pulls and mounts are dated this many seconds back, so that a test need not wait.
    """

    def __init__(self, kube, *, worker=None):
        self.pending_s, self.manual, self.ignore_sigterm = 0, False, False
        self.worker, self.missing_images = worker, set()
        self.missing_secrets, self.crashing_images, self.ago = set(), set(), 0
        self.signalled = []
        """The pods that were deleted while running, in order."""
        self.peak = 0
        """The most pods that were live at once."""
        self._kube = kube
        self._pods, self._live = {}, {}
        self._lock = threading.RLock()
        self._stopped = threading.Event()
        self._watch = None
        self._errors = []

    def __enter__(self):
        self._spawn(self._follow)
        return self

    def __exit__(self, *_):
        with self._lock:
            self._stopped.set()
            if self._watch:
                self._watch.close()
            for pod in self._live.values():
                pod.ended.set()
        if self._errors:
            raise ExceptionGroup("the stand-in node or a worker failed", self._errors)

    def pods(self):
        """Every pod ever seen, oldest first."""
        with self._lock:
            return list(self._pods.values())

    def live(self):
        """The pods that have not ended, Terminating ones included."""
        with self._lock:
            return list(self._live.values())

    def pending(self):
        return [pod for pod in self.live() if pod.state == "pending"]

    def running(self):
        return [pod for pod in self.live() if pod.state == "running"]

    def unschedulable(self, pod):
        assert not pod.bound, "only a pod left alone by `manual` can be unschedulable"
        self._change(pod, pod.status.unschedulable)

    def schedule(self, pod, *, ago=0):
        self._change(pod, lambda: pod.status.scheduled(ago))

    def record(self, pod, reason, message, event_type="Warning"):
        subject = {"kind": "Pod", "namespace": self._kube.namespace, "name": pod.name}
        event = {"type": event_type, "reason": reason, "message": message}
        event |= {"involvedObject": subject | {"uid": pod.uid}}
        metadata = {"generateName": f"{pod.name}-"}
        self._kube.create({"apiVersion": "v1", "kind": "Event", "metadata": metadata} | event)

    def crash(self, pod, exit_code=1, reason="", *, only=None):
        """The run ends, and the restart policy decides what follows. `start` is the restart."""

        def end_run():
            pod.state = "pending"
            pod.status.exited(exit_code, reason, only=only)
            if pod.status.value["phase"] == "Failed":
                self._end(pod, exit_code)

        self._change(pod, end_run)

    def back_off(self, pod, *, only=None):
        self._change(pod, lambda: pod.status.backing_off(only=only))

    def fail_image_pull(self, pod, *, ago=0):
        message = f'Back-off pulling image "{pod.image}"'
        self._change(pod, lambda: pod.status.waiting("ImagePullBackOff", message, ago))

    def start(self, pod):
        if self._run(pod) and self.worker:
            self._spawn(self._work, pod, self.worker)

    def finish(self, pod, exit_code=0):
        self._change(pod, lambda: self._end(pod, exit_code))

    def fail(self, pod, exit_code=1):
        """The pod ends as Failed, whatever its restart policy."""
        self.finish(pod, exit_code)

    def evict(self, pod):
        """Through the Eviction API, as a drain does: DisruptionTarget, then SIGTERM."""
        with self._lock:
            pod.status.disrupted("EvictionByEvictionAPI")
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
        self._kube.request("POST", self._kube.path(pod.manifest, subresource="eviction"), eviction)

    def _follow(self):
        while not self._stopped.is_set():
            with contextlib.suppress(ApiError, Unreachable):
                self._list_and_watch()
            self._stopped.wait(0.2)

    def _list_and_watch(self):
        manifests, version = self._kube.list_with_version("Pod")
        # Ends before starts, or a pod and its replacement would both count towards the peak.
        present = {manifest["metadata"]["uid"] for manifest in manifests}
        for pod in self.live():
            if pod.uid not in present:
                self._see(pod.manifest, gone=True)
        for manifest in sorted(manifests, key=lambda m: "deletionTimestamp" not in m["metadata"]):
            self._see(manifest)
        with self._kube.watch("Pod", resourceVersion=version) as watch:
            with self._lock:
                if self._stopped.is_set():
                    return
                self._watch = watch
            for event, manifest in watch:
                self._see(manifest, gone=event == "DELETED")

    def _see(self, manifest, *, gone=False):
        with self._lock:
            pod = self._pods.get(manifest["metadata"]["uid"]) or self._admit(manifest)
            pod.manifest = manifest
            if (gone or "deletionTimestamp" in manifest["metadata"]) and not pod.deleted:
                self._terminate(pod)
            if gone and pod.state != "ended":
                self._end(pod, _KILLED_BY_SIGTERM)

    def _admit(self, manifest):
        pod = Pod(manifest, str(_FIRST_ADDRESS + len(self._pods)))
        self._pods[pod.uid] = pod
        if manifest["status"]["phase"] in ("Succeeded", "Failed"):
            pod.state = "ended"
            return pod
        self._live[pod.uid] = pod
        self.peak = max(self.peak, len(self._live))
        if not self.manual:
            self._spawn(self._boot, pod)
        return pod

    def _terminate(self, pod):
        pod.deleted = True
        if pod.state == "running":
            self.signalled.append(pod)
            pod.sigterm.set()
        if pod.state == "pending" or (pod.state == "running" and not self.ignore_sigterm):
            self._end(pod, _KILLED_BY_SIGTERM)
            self._spawn(self._write, pod)

    def _boot(self, pod):
        spec = pod.manifest["spec"]
        for volume in spec.get("volumes", ()):
            if (secret := volume.get("secret", {}).get("secretName")) in self.missing_secrets:
                self.schedule(pod, ago=self.ago)
                failure = f'MountVolume.SetUp failed for volume "{volume["name"]}"'
                self.record(pod, "FailedMount", f'{failure} : secret "{secret}" not found')
                return
        if any(container["image"] in self.missing_images for container in spec["containers"]):
            self._change(pod, lambda: self._pull_some(pod))
            return
        if pod.image in self.crashing_images:
            self._keep_crashing(pod)
            return
        if self.pending_s:
            self.schedule(pod)
        if pod.sleep(self.pending_s) and pod.state == "pending":
            self.start(pod)

    def _run(self, pod):
        def run():
            pod.state = "running"
            pod.status.running()

        return self._change(pod, run)

    def _pull_some(self, pod):
        for container in pod.manifest["spec"]["containers"]:
            name, message = container["name"], f'Back-off pulling image "{container["image"]}"'
            if container["image"] in self.missing_images:
                pod.status.waiting("ImagePullBackOff", message, self.ago, only=name)
            else:
                pod.status.running(self.ago, only=name)

    def _keep_crashing(self, pod):
        """The first restart comes at once, and then the waits double."""
        worker, wait_s = pod.manifest["spec"]["containers"][0]["name"], 0
        while self._run(pod) and pod.sleep(0.3):
            self.crash(pod, only=worker)
            if wait_s:
                self.back_off(pod, only=worker)
            pod.sleep(wait_s)
            wait_s = wait_s * 2 or 10

    def _work(self, pod, worker):
        self.finish(pod, worker(pod) or 0)

    def _end(self, pod, exit_code):
        pod.state = "ended"
        pod.status.ended(exit_code)
        del self._live[pod.uid]
        pod.ended.set()

    def _change(self, pod, change):
        """Record first, so that the count of live pods falls before anyone can react."""
        with self._lock:
            if pod.state == "ended" or self._stopped.is_set():
                return False
            change()
        self._write(pod)
        return True

    def _write(self, pod):
        """Send the pod's latest status. During an outage, keep trying in the background."""
        try:
            with pod.writing, tolerating(404):
                self._send(pod)
        except (ApiError, Unreachable) as error:
            if isinstance(error, ApiError) and error.status in (400, 422):
                raise
            self._spawn(lambda: self._stopped.wait(0.3) or self._write(pod))

    def _send(self, pod):
        with self._lock:
            status, ended = pod.status.value, pod.state == "ended"
        if "startTime" in status and not pod.bound:
            # Unbound, a deleted pod would vanish at once instead of Terminating.
            binding = {"metadata": {"name": pod.name}, "target": {"name": NODE}}
            with tolerating(409):
                path = self._kube.path(pod.manifest, subresource="binding")
                self._kube.request("POST", path, binding)
            pod.bound = True
        stored = self._kube.patch(pod.manifest, {"status": status}, subresource="status")
        if ended and "deletionTimestamp" in stored["metadata"]:
            with tolerating(409):
                self._kube.delete(stored, gracePeriodSeconds=0, preconditions={"uid": pod.uid})

    def _spawn(self, function, *args):
        def run():
            try:
                function(*args)
            except Exception as error:
                if not self._stopped.is_set():
                    self._errors.append(error)

        threading.Thread(target=run, daemon=True).start()
