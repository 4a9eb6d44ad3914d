"""Nodes, and the workers in their pods.

A worker has one of these habits:

- `protocol`: unless its pod is draining, it sets the busy label by a conditional patch and fetches.
- `careless`: it sets the busy label and fetches, whatever its pod's labels say.
- `named`: it touches no label, and the queue names it as a holder.
"""

import asyncio
import contextlib
import itertools
from dataclasses import dataclass

import msgspec

from jobtide.kube.client import ApiError
from tests.fault_simulation import queues
from tests.fault_simulation.store import is_deleting, name_of, uid_of
from tests.fault_simulation.virtual_time import later, stamp
from tests.support.manifests import merged

BUSY, DRAINING = "jobtide.sh/busy", "jobtide.sh/draining"
COST = "controller.kubernetes.io/pod-deletion-cost"
_NODES = 3


@dataclass
class Pace:
    """Each time is drawn from its range, in seconds."""

    controller: tuple = (0.01, 0.01)
    cache_lag_s: float = 0.05
    pending: tuple = (1, 1)
    boot: tuple = (1, 1)
    probe: tuple = (0, 0)
    """From a worker's first fetch until its pod is Ready."""
    request: tuple = (0.002, 0.02)
    work: tuple = (1, 1)
    stop: tuple = (1, 1)


class Queue(queues.Queue):
    def __init__(self, rng, tells, *, names_holders, signals):
        super().__init__(tells)
        self._rng, self._names_holders, self.signals = rng, names_holders, signals
        self.holders = set()
        self.flickers = False
        """Half of the readings count nothing."""
        self.has_work = asyncio.Event()

    def signal(self):
        (self.has_work.set if self.waiting else self.has_work.clear)()
        if self.signals:
            super().signal()

    def reading(self):
        changes = {"includes_held": self.tells == "total"}
        if self._names_holders:
            changes["holders"] = frozenset(f"worker@{name}" for name in self.holders)
        if self.flickers and self._rng.random() < 0.5:
            changes |= {"count": 0, "active": False}
        return msgspec.structs.replace(super().reading(), **changes)


class Pods:
    def __init__(self, store, server, queue, rng, pace, habit):
        self._store, self._server, self._queue, self._rng = store, server, queue, rng
        self.pace, self.habit = pace, habit
        self.hung = set()
        """The uids of the pods whose workers do not finish what they hold."""
        self.all_hang = False
        self.on_fetch = lambda pod: None
        """Called when a worker has taken work or let go of it."""
        self._lives = {}
        self._numbers = itertools.count(1)

    def live(self):
        return [pod for pod in self._store.all("pods") if not is_deleting(pod)]

    def create(self, name, template, labels, owner):
        own = {"labels": labels, "ownerReferences": [owner | {"controller": True}]}
        metadata = merged({"name": name, "annotations": {}} | template["metadata"], own)
        pod = {"metadata": metadata, "spec": dict(template["spec"]), "status": {"phase": "Pending"}}
        self._store.add("pods", pod)
        self._lives[uid_of(pod)] = asyncio.create_task(self._start(pod))
        return pod

    def delete(self, pod):
        """The work that it holds goes back to the queue."""
        if not is_deleting(pod):
            pod["metadata"]["deletionTimestamp"] = stamp(30)
            self._store.save("pods", pod)
            self._lives.pop(uid_of(pod)).cancel()
            later(self._rng.uniform(*self.pace.stop), self._store.remove, "pods", pod)

    def crash(self, pod, down_s):
        """Its label stays as it is until the worker is back."""
        if pod["status"]["phase"] == "Running":
            self._lives[uid_of(pod)].cancel()
            self.hung.discard(uid_of(pod))
            pod["status"]["containerStatuses"][0]["restartCount"] += 1
            self.set_ready(pod, False)
            self._lives[uid_of(pod)] = asyncio.create_task(self._run(pod, down_s))

    def set_ready(self, pod, ready):
        if not is_deleting(pod) and pod["status"]["phase"] == "Running" and is_ready(pod) != ready:
            condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": stamp()}
            pod["status"]["conditions"] = [condition]
            self._store.save("pods", pod)

    async def _wait(self, stage):
        await asyncio.sleep(self._rng.uniform(*getattr(self.pace, stage)))

    async def _start(self, pod):
        await self._wait("controller")
        number = next(self._numbers)
        pod["spec"]["nodeName"] = f"node-{number % _NODES}"
        self._store.save("pods", pod)
        await self._wait("pending")
        address = f"10.0.{number // 250}.{number % 250}"
        containers = [{"name": "worker", "restartCount": 0}]
        pod["status"] = {"phase": "Running", "podIP": address, "containerStatuses": containers}
        self._store.save("pods", pod)
        await self._run(pod, 0)

    async def _run(self, pod, down_s):
        await asyncio.sleep(down_s)
        await self._wait("boot")
        probe = later(self._rng.uniform(*self.pace.probe), self.set_ready, pod, True)
        try:
            while True:
                self._label(pod, None)
                await self._queue.has_work.wait()
                if await self._claim(pod):
                    await self._wait("request")
                    await self._work(pod)
                    await self._wait("request")
        finally:
            probe.cancel()

    async def _claim(self, pod):
        await self._wait("request")
        if self.habit != "protocol":
            self._label(pod, "true")
            return True
        if DRAINING in pod["metadata"]["labels"]:
            await asyncio.sleep(0.5)
            return False
        version = pod["metadata"]["resourceVersion"]
        await self._wait("request")
        with contextlib.suppress(ApiError):
            self._label(pod, "true", resourceVersion=version)
            return True
        return False

    async def _work(self, pod):
        queue, done = self._queue, False
        if not queue.take():
            return
        queue.holders.add(name_of(pod))
        self.on_fetch(pod)
        try:
            await self._wait("work")
            while self.all_hang or uid_of(pod) in self.hung:
                await asyncio.sleep(5)
            done = True
        finally:
            queue.holders.discard(name_of(pod))
            queue.release(done=done)
            self.on_fetch(pod)

    def _label(self, pod, busy, **condition):
        if self.habit != "named" and pod["metadata"]["labels"].get(BUSY) != busy:
            self._server.patch_metadata("pods", pod, {"labels": {BUSY: busy}, **condition})


def is_ready(pod):
    return any(each["status"] == "True" for each in pod["status"].get("conditions", ()))
