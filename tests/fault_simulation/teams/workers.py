"""A cluster with a scheduler, Kueue, a TTL controller, and a kubelet that restarts containers.

An image does what its first word says in `tests.fault_simulation.controllers`, and any other is
good. Here a `broken` worker holds its message for a while before it fails.
"""

import collections
import math
from dataclasses import dataclass, field

from tests.fault_simulation.controllers import Controllers
from tests.fault_simulation.store import (
    image_of,
    is_deleting,
    is_finished,
    is_live,
    job_uid_of,
    name_of,
    uid_of,
)
from tests.fault_simulation.virtual_time import elapsed, later, stamp
from tests.support.pod_status import PodStatus

# Well within the shortest `provenAfter` of a scenario.
_BROKEN_FOR_S = (0, 8)
_BACKOFF_S = 10


@dataclass
class Run:
    """One run of a worker's container."""

    began_at: float
    took_at: float = math.inf
    ended_at: float = math.inf
    outcome: str = ""
    """`done`, `crashed`, or `stopped` by someone else."""


@dataclass
class Life:
    """What has become of one Job."""

    placed_at: float = math.inf
    runs: list = field(default_factory=list)
    evicted: bool = False

    @property
    def holds_work(self):
        return any(run.took_at < run.ended_at == math.inf for run in self.runs)

    @property
    def crashes(self):
        return sum(run.outcome == "crashed" for run in self.runs)


class Workers(Controllers):
    def __init__(self, store, queues, rng, pace):
        super().__init__(store, queues, rng, pace)
        self.lives = collections.defaultdict(Life)
        """By the Job's uid."""
        self._nodes = math.inf
        self._statuses, self._runs = {}, {}
        self._restarted_too_often = set()

    def set_nodes(self, count):
        """Each has room for one pod. Pods that have one keep it."""
        self._nodes = count
        self._soon("controller", self._schedule)

    def admit(self, job):
        job["spec"]["suspend"], job["status"]["startTime"] = False, stamp()
        self._store.save("jobs", job)
        self._soon("controller", self._make_pod, job)

    def evict(self, pod):
        self.lives[job_uid_of(pod)].evicted = True
        self._statuses[uid_of(pod)].disrupted("EvictionByEvictionAPI")
        self._publish(pod)
        self.delete_pod(pod)

    def end(self, pod, phase="Succeeded"):
        if not is_live(pod):
            return
        status = self._statuses[uid_of(pod)]
        if self._end_run(pod, "stopped"):
            status.ended(143)
        # The base class sets the phase.
        pod["status"] = status.value | {"phase": pod["status"]["phase"]}
        super().end(pod, phase)
        self._soon("controller", self._schedule)

    def _changed(self, kind, change, item):
        super()._changed(kind, change, item)
        if (kind, change) == ("pods", "ADDED"):
            self._statuses[uid_of(item)] = PodStatus(item["spec"])
        elif (kind, change) == ("jobs", "MODIFIED") and is_finished(item):
            ttl_s = item["spec"].get("ttlSecondsAfterFinished")
            if ttl_s is not None:
                later(ttl_s, self._soon, "controller", self._expire, item)

    def _expire(self, job):
        if self._store.has("jobs", job):
            self.delete_job(job, "Foreground")

    def _make_pod(self, job):
        if not job["spec"].get("suspend"):
            super()._make_pod(job)

    def _try_again(self, job):
        later(_BACKOFF_S, lambda: self._store.has("jobs", job) and self._make_pod(job))

    def _is_out_of_tries(self, job, pod):
        return uid_of(pod) in self._restarted_too_often or super()._is_out_of_tries(job, pod)

    def _prepare(self, pod):
        pod["spec"] = dict(pod["spec"])
        self._soon("controller", self._schedule)

    def _schedule(self):
        pods = list(filter(is_live, self._store.all("pods")))
        unplaced = [pod for pod in pods if "nodeName" not in pod["spec"]]
        free = self._nodes - len(pods) + len(unplaced)
        for pod in [pod for pod in unplaced if not is_deleting(pod)]:
            status, life = self._statuses[uid_of(pod)], self.lives[job_uid_of(pod)]
            if (free := free - 1) >= 0:
                pod["spec"]["nodeName"], life.placed_at = "node", min(life.placed_at, elapsed())
                status.scheduled()
                self._soon("pending", self._run, pod)
            else:
                status.unschedulable()
            self._publish(pod)

    def _run(self, pod):
        if is_deleting(pod) or not is_live(pod):
            return
        status = self._statuses[uid_of(pod)]
        if image_of(pod["spec"]) == "unpullable":
            status.waiting("ImagePullBackOff")
        else:
            status.running()
            self._runs[uid_of(pod)] = run = Run(elapsed())
            self.lives[job_uid_of(pod)].runs.append(run)
            self._soon("boot", self._take, pod)
            self._soon("controller", self._check_restarts, pod)
        self._publish(pod)

    def _check_restarts(self, pod):
        job = self._store.objects["jobs"].get(pod["metadata"]["ownerReferences"][0]["name"])
        if job and _restarts(pod) >= max(job["spec"]["backoffLimit"], 1):
            self._restarted_too_often.add(uid_of(pod))
            self.delete_pod(pod)

    def _take(self, pod):
        image, queue = image_of(pod["spec"]), self._queue_of(pod)
        if is_deleting(pod) or not is_live(pod) or image.startswith("hung"):
            return
        if image.startswith(("crashing", "lazy")):
            self._exit(pod)
        elif queue.take():
            self._runs[uid_of(pod)].took_at = elapsed()
            queue.holders.add(name_of(pod))
            took_s = _BROKEN_FOR_S if image.startswith("broken") else self.pace.work
            later(self._rng.uniform(*took_s), self._exit, pod)
        elif queue.blocks:
            queue.blocked.append(lambda: self._take(pod))
        else:
            self._exit(pod)

    def _exit(self, pod):
        if is_deleting(pod):
            return
        image, status = image_of(pod["spec"]), self._statuses[uid_of(pod)]
        took = self._runs[uid_of(pod)].took_at < math.inf
        crashed = image.startswith("crashing") or (took and image.startswith("broken"))
        self._end_run(pod, "crashed" if crashed else "done")
        status.exited(int(crashed))
        if (phase := status.value["phase"]) != "Running":
            self.end(pod, phase)
            return
        # The kubelet's first restart is at once.
        if restarts := _restarts(pod):
            status.backing_off()
        self._publish(pod)
        later(_BACKOFF_S * 2 ** (restarts - 1) if restarts else 1, self._run, pod)

    def _end_run(self, pod, outcome):
        if not (run := self._runs.pop(uid_of(pod), None)):
            return False
        run.ended_at, run.outcome = elapsed(), outcome
        if run.took_at < math.inf:
            self._queue_of(pod).holders.remove(name_of(pod))
            self._queue_of(pod).release(done=outcome != "stopped")
        return True

    def _publish(self, pod):
        if (status := self._statuses[uid_of(pod)].value) != pod["status"]:
            pod["status"] = status
            self._store.save("pods", pod)


def _restarts(pod):
    return pod["status"]["containerStatuses"][0]["restartCount"]
