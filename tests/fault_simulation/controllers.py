"""The rest of the cluster: the Job controller, the garbage collector, a node and its workers.

A pod whose image is `unpullable` stays pending until `pull` is called. A worker takes one message
from the queue that has its ScaledJob's name, unless its image begins with one of these words:

    broken    It takes a message, loses it and fails.
    crashing  It fails before it takes one.
    lazy      It succeeds without taking one.
    hung      It never takes one, and never ends.
"""

import itertools
from dataclasses import dataclass

from tests.fault_simulation.store import (
    image_of,
    is_deleting,
    is_finished,
    is_live,
    job_uid_of,
    name_of,
    owner_of,
    scaled_job_of,
    uid_of,
)
from tests.fault_simulation.virtual_time import elapsed, later, stamp

GRACE_S = 30
_DEAD_NODE_RETURNS_S = 420


@dataclass
class Pace:
    """Each time is drawn from its range, in seconds."""

    controller: tuple = (0.01, 0.01)
    pending: tuple = (1, 1)
    boot: tuple = (1, 1)
    work: tuple = (10_000, 10_000)
    stop: tuple = (10, 10)
    failure_rate: float = 0
    dead_node_rate: float = 0


class Controllers:
    def __init__(self, store, queues, rng, pace):
        self._store, self._queues, self._rng, self.pace = store, queues, rng, pace
        self._numbers = itertools.count(1)
        self._holding = set()
        self._uncounted = set()
        """Ended pods that a finalizer keeps until their Job's status counts them."""
        self._leaving = {}
        """The propagation policy of each Job whose deletion waits for the garbage collector."""
        self.started_at = {}
        """When each Job's first pod ran, by the Job's uid."""
        self.handled = []
        """The image of each worker that took a message, in order."""
        self.on_delete = lambda job: None
        store.listeners.append(self._changed)

    def delete_scaled_job(self, scaled_job, *, orphan=False):
        owned = [job for job in self._store.all("jobs") if owner_of(job) == uid_of(scaled_job)]
        for job in owned:
            if orphan:
                self._orphan("jobs", job)
            self._soon("controller", self._collect_job, job)
        self._store.remove("scaledjobs", scaled_job)

    def delete_job(self, job, policy="Background"):
        if is_deleting(job):
            return
        self.on_delete(job)
        if policy == "Background":
            self._store.remove("jobs", job)
        else:
            job["metadata"]["deletionTimestamp"] = stamp()
            self._leaving[uid_of(job)] = policy
            self._store.save("jobs", job)
        self._soon("controller", self._collect_pods, job)

    def delete_pod(self, pod):
        if is_deleting(pod) or not self._store.has("pods", pod):
            return
        if not is_live(pod) and uid_of(pod) not in self._uncounted:
            self._store.remove("pods", pod)
            return
        pod["metadata"]["deletionTimestamp"] = stamp(GRACE_S)
        self._store.save("pods", pod)
        if self._rng.random() < self.pace.dead_node_rate:
            later(_DEAD_NODE_RETURNS_S, self.end, pod, "Failed")
        else:
            running = pod["status"]["phase"] == "Running"
            self._soon("stop" if running else "controller", self.end, pod, "Failed")

    def pull(self):
        for pod in self._store.all("pods"):
            if image_of(pod["spec"]) == "unpullable":
                self._run(pod)

    def end(self, pod, phase="Succeeded"):
        if not is_live(pod):
            return
        if uid_of(pod) in self._holding:
            self._queue_of(pod).release(done=phase == "Succeeded")
        pod["status"]["phase"] = phase
        self._store.save("pods", pod)
        self._uncounted.add(uid_of(pod))
        self._soon("controller", self._account_for, pod)

    def _soon(self, stage, action, *args):
        later(self._rng.uniform(*getattr(self.pace, stage)), action, *args)

    def _changed(self, kind, change, item):
        if (kind, change) == ("jobs", "ADDED"):
            self._soon("controller", self._make_pod, item)
            self._soon("controller", self._collect_job, item)

    def _make_pod(self, job):
        """Even for a Job that has just been deleted, as the controller acts on its own cache."""
        template, uid = job["spec"]["template"], uid_of(job)
        if image_of(template["spec"]) == "privileged":
            return
        metadata = {
            "name": f"pod-{next(self._numbers)}",
            "labels": template["metadata"]["labels"]
            | {"batch.kubernetes.io/controller-uid": uid}
            | {"batch.kubernetes.io/job-name": name_of(job)},
            "ownerReferences": [
                {"kind": "Job", "name": name_of(job), "uid": uid, "controller": True}
            ],
        }
        pod = {"metadata": metadata, "spec": template["spec"], "status": {"phase": "Pending"}}
        self._prepare(pod)
        self._store.add("pods", pod)
        if is_deleting(job) or not self._store.has("jobs", job):
            self._soon("controller", self.delete_pod, pod)

    def _prepare(self, pod):
        if image_of(pod["spec"]) == "unpullable":
            state = {"waiting": {"reason": "ImagePullBackOff"}}
            pod["status"]["containerStatuses"] = [{"image": "unpullable", "state": state}]
        else:
            self._soon("pending", self._run, pod)

    def _run(self, pod):
        if pod["status"]["phase"] == "Pending" and not is_deleting(pod):
            state = {"running": {"startedAt": stamp()}}
            pod["status"] = {"phase": "Running", "containerStatuses": [{"state": state}]}
            self.started_at.setdefault(job_uid_of(pod), elapsed())
            self._store.save("pods", pod)
            self._soon("boot", self._take, pod)

    def _take(self, pod):
        if is_deleting(pod) or not is_live(pod):
            return
        image = image_of(pod["spec"])
        if image.startswith("hung"):
            return
        if image.startswith(("crashing", "lazy")):
            self.end(pod, "Succeeded" if image.startswith("lazy") else "Failed")
        elif image.startswith("broken"):
            if self._queue_of(pod).take():
                self._queue_of(pod).release(done=True)
                self.handled.append(image)
            self.end(pod, "Failed")
        elif self._queue_of(pod).take():
            self.handled.append(image)
            self._holding.add(uid_of(pod))
            self._soon("work", self._finish_work, pod)
        else:
            self.end(pod)

    def _finish_work(self, pod):
        if not is_deleting(pod):
            self.end(pod, "Failed" if self._rng.random() < self.pace.failure_rate else "Succeeded")

    def _account_for(self, pod):
        job = next((job for job in self._store.all("jobs") if uid_of(job) == job_uid_of(pod)), None)
        if job and not is_finished(job) and not is_deleting(job):
            self._count(job, pod)
        self._uncounted.remove(uid_of(pod))
        if is_deleting(pod):
            self._store.remove("pods", pod)
        if job and is_deleting(job):
            self._collect_pods(job)

    def _count(self, job, pod):
        status, outcome = job["status"], pod["status"]["phase"].lower()
        status[outcome] = status.get(outcome, 0) + 1
        if outcome == "succeeded" or self._is_out_of_tries(job, pod):
            end = "Complete" if outcome == "succeeded" else "Failed"
            status["conditions"] = [{"type": end, "status": "True", "lastTransitionTime": stamp()}]
        else:
            self._try_again(job)
        self._store.save("jobs", job)

    def _is_out_of_tries(self, job, pod):
        return job["status"]["failed"] > job["spec"].get("backoffLimit", 6)

    def _try_again(self, job):
        self._soon("controller", self._make_pod, job)

    def _collect_job(self, job):
        owners = [None, *map(uid_of, self._store.all("scaledjobs"))]
        if self._store.has("jobs", job) and owner_of(job) not in owners:
            self.delete_job(job)

    def _collect_pods(self, job):
        orphan = self._leaving.get(uid_of(job)) == "Orphan"
        for pod in self._store.pods_of(job):
            if orphan:
                self._orphan("pods", pod)
            else:
                self.delete_pod(pod)
        if self._store.has("jobs", job) and (orphan or not self._store.pods_of(job)):
            self._store.remove("jobs", job)

    def _orphan(self, kind, item):
        item["metadata"]["ownerReferences"] = []
        self._store.save(kind, item)

    def _queue_of(self, pod):
        return self._queues[scaled_job_of(pod)]
