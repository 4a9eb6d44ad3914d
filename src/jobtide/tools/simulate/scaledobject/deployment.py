"""A Deployment's pods, as its ReplicaSet would add and remove them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from jobtide.scaledobject.planner.snapshot import Pod, Stage, Workload
from jobtide.tools.simulate.clock import Stopwatch
from jobtide.tools.simulate.scaledobject.worker import Worker
from jobtide.tools.simulate.traffic import Traffic

# For the Deployment's controller, and then the ReplicaSet's, to act.
_SYNC_S = 0.1


class Deployment:
    def __init__(self, traffic: Traffic, replicas: int, grace_s: float, *, labels: bool) -> None:
        """Its first pods are up and waiting."""
        self.replicas = self.highest = replicas
        self.workers: dict[str, Worker] = {}
        """Those that are not terminating."""
        self.changed: Callable[[], None] = lambda: None
        self.pods = self.peak = self.changes = self.busy_removed = self.killed = 0
        self.alive = Stopwatch(traffic.clock)
        self._traffic, self._grace_s, self._labels = traffic, grace_s, labels
        self._created = 0
        for _ in range(replicas):
            self._create().start(boot_s=0)

    def workload(self) -> Workload:
        pods = tuple([worker.pod for worker in self.workers.values()])
        return Workload(replicas=self.replicas, pods=pods)

    def scale(self, replicas: int) -> None:
        if replicas != self.replicas:
            self.replicas, self.highest = replicas, max(self.highest, replicas)
            self.changes += 1
            self._traffic.clock.after(_SYNC_S, self._sync)
            self.changed()

    def _sync(self) -> None:
        traffic, workers = self._traffic, self._traffic.workers
        while len(self.workers) < self.replicas:
            start = partial(self._create().start, traffic.draw(workers.boot_s))
            traffic.clock.after(traffic.draw(workers.pending_s), start)
        newest_first = reversed(self.workers.values())
        for worker in sorted(newest_first, key=_rank)[: len(self.workers) - self.replicas]:
            del self.workers[worker.pod.name]
            self.busy_removed += worker.is_busy
            worker.terminate(self._grace_s, self._ended)
        self.changed()

    def _create(self) -> Worker:
        self._created += 1
        self.pods += 1
        self.peak = max(self.peak, self.pods)
        self.alive.start()
        name = f"worker-{self._created}"
        pod = Pod(name=name, uid=name, stage=Stage.PENDING, created_at=self._traffic.clock.now)
        self.workers[name] = Worker(pod, self._traffic, lambda: self.changed(), labels=self._labels)
        return self.workers[name]

    def _ended(self, killed: bool) -> None:
        self.pods -= 1
        self.killed += killed
        self.alive.stop()


def _rank(worker: Worker) -> tuple[Stage, int]:
    """By stage, and then by deletion cost."""
    marks = worker.pod.marks
    return worker.pod.stage, -1 if marks.draining else int(marks.busy_since is not None)
