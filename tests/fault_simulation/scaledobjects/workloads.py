"""Kubernetes' Deployment, ReplicaSet and StatefulSet controllers, for one workload.

Each acts a moment after a change, and sees pods through a cache that lags.
"""

import collections
import itertools
import math
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from tests.fault_simulation.scaledobjects.pods import COST, is_ready
from tests.fault_simulation.store import image_of, is_deleting, name_of, owner_of, uid_of
from tests.fault_simulation.virtual_time import later

ROLLOUT = "a rollout"


class Controller:
    """`world.on_remove` is told of each pod that it deletes, and of what asked for that."""

    def __init__(self, world, workload):
        self._world, self._store, self._workload = world, world.store, workload
        self._cache = {}
        self._unseen = set()
        """The pods that it has made or deleted, until its cache shows that."""
        self._due = set()
        self._store.listeners.append(self._changed)
        self._soon(self._sync)

    def close(self):
        self._store.listeners.remove(self._changed)

    @property
    def _replicas(self):
        return self._workload["spec"]["replicas"]

    @property
    def _template(self):
        return self._workload["spec"]["template"]

    @property
    def _scalings(self):
        return self._world.server.scalings.get(uid_of(self._workload), [])

    def _changed(self, kind, change, item):
        if item is self._workload:
            self._soon(self._sync)
        elif kind == "pods" and owner_of(item).startswith(f"{uid_of(self._workload)}/"):
            later(self._world.pace.cache_lag_s, self._learn, self._store.log[kind][-1].line)

    def _learn(self, line):
        event = msgspec.json.decode(line)
        pod = self._cache[name_of(event["object"])] = event["object"]
        if event["type"] == "DELETED":
            del self._cache[name_of(pod)]
        self._unseen.discard((uid_of(pod), is_deleting(pod)))
        self._soon(self._sync)

    def _soon(self, action):
        def act():
            self._due.remove(action)
            if self._store.has(self._world.kind, self._workload):
                action()

        if action not in self._due:
            self._due.add(action)
            later(self._world.rng.uniform(*self._world.pace.controller), act)

    def _create(self, name, template, labels, owner):
        self._unseen.add((uid_of(self._world.pods.create(name, template, labels, owner)), False))

    def _delete(self, cached, causes):
        """With no precondition."""
        pod = self._store.objects["pods"].get(name_of(cached))
        if pod and not is_deleting(pod):
            self._world.on_remove(pod, cached, causes)
            self._unseen.add((uid_of(pod), True))
            self._world.pods.delete(pod)

    def _live(self):
        return [pod for pod in self._cache.values() if not is_deleting(pod)]

    def _write_status(self):
        live, image = self._live(), image_of(self._template["spec"])
        status = {
            "replicas": len(live),
            "readyReplicas": sum(map(is_ready, live)),
            "updatedReplicas": sum(image_of(pod["spec"]) == image for pod in live),
        }
        if status != self._workload["status"]:
            self._workload["status"] = status
            self._store.save(self._world.kind, self._workload)


@dataclass(eq=False)
class _ReplicaSet:
    uid: str
    template: dict
    replicas: int = 0
    desired: int = 0
    """The Deployment's count when this one was last sized."""
    causes: list = field(default_factory=list)
    """What has lowered `replicas` since it last had no pod too many."""


class DeploymentController(Controller):
    def __init__(self, world, workload):
        super().__init__(world, workload)
        self._sets = {}
        self._handled = 0
        self._numbers = itertools.count(1)

    def _sync(self):
        image = image_of(self._template["spec"])
        uid = f"{uid_of(self._workload)}/{image}"
        new = self._sets.setdefault(image, _ReplicaSet(uid, self._template))
        active = [each for each in self._sets.values() if each.replicas]
        scalings, self._handled = self._scalings[self._handled :], len(self._scalings)
        if any(each.desired != self._replicas for each in active):
            self._scale(active, [each for each in scalings if each.count < each.before])
            self._soon(self._sync)
        else:
            self._roll(new, [each for each in active if each is not new])
        self._write_status()
        self._soon(self._sync_sets)

    def _resize(self, replica_set, replicas, causes):
        if replicas < replica_set.replicas:
            replica_set.causes += causes
        replica_set.replicas, replica_set.desired = replicas, self._replicas

    def _scale(self, active, causes):
        """Several ReplicaSets share the count and the surge by size; the largest takes the rest."""
        if len(active) == 1:
            self._resize(active[0], self._replicas, causes)
            return
        allowed, total = self._replicas + self._surge(), sum(each.replicas for each in active)
        largest, *others = sorted(active, key=lambda each: -each.replicas)
        for each in others:
            self._resize(each, round(each.replicas * allowed / total), causes or [ROLLOUT])
        rest = allowed - sum(each.replicas for each in others)
        self._resize(largest, max(rest, 0), causes or [ROLLOUT])

    def _roll(self, new, old):
        """A rolling update, with a quarter each for `maxSurge` and `maxUnavailable`."""
        count, total = self._replicas, new.replicas + sum(each.replicas for each in old)
        room = max(count + self._surge() - total, 0)
        self._resize(new, min(new.replicas + room, count), [ROLLOUT])
        ready = {each: sum(map(is_ready, self._pods_of(each))) for each in (new, *old)}
        ready = {each: min(number, each.replicas) for each, number in ready.items()}
        least = count - count // 4
        spare = sum(each.replicas for each in old) + ready[new] - least
        for each in old:
            unready = max(min(each.replicas - ready[each], spare), 0)
            spare -= unready
            self._resize(each, each.replicas - unready, [ROLLOUT])
        spare = sum(ready.values()) - least
        for each in old:
            going = max(min(each.replicas, spare), 0)
            spare -= going
            self._resize(each, each.replicas - going, [ROLLOUT])
        if total != new.replicas + sum(each.replicas for each in old):
            self._soon(self._sync)

    def _surge(self):
        return math.ceil(self._replicas / 4)

    def _pods_of(self, replica_set):
        return [pod for pod in self._live() if owner_of(pod) == replica_set.uid]

    def _sync_sets(self):
        if self._unseen:
            return
        nodes = collections.Counter(pod["spec"].get("nodeName") for pod in self._live())
        for image, each in self._sets.items():
            pods, name = self._pods_of(each), f"{name_of(self._workload)}-{image}"
            owner = {"kind": "ReplicaSet", "name": name, "uid": each.uid}
            for _ in range(each.replicas - len(pods)):
                suffix = f"{uid_of(self._workload).removeprefix('uid-')}x{next(self._numbers)}"
                self._create(f"{name}-{suffix}", each.template, {"pod-template-hash": image}, owner)
            self._world.rng.shuffle(pods)
            going = sorted(pods, key=lambda pod: _rank(pod, nodes))[
                : max(len(pods) - each.replicas, 0)
            ]
            for pod in going:
                self._delete(pod, each.causes)
            if not going:
                each.causes = []


def _rank(pod, nodes):
    """A ReplicaSet deletes the lowest first."""
    metadata, status, node = pod["metadata"], pod["status"], pod["spec"].get("nodeName")
    return (
        bool(node),
        status["phase"] == "Running",
        is_ready(pod),
        int(metadata["annotations"].get(COST, 0)),
        -nodes[node],
        -_seconds(status["conditions"][0]["lastTransitionTime"]) if is_ready(pod) else 0,
        -sum(each["restartCount"] for each in status.get("containerStatuses", ())),
        -_seconds(metadata["creationTimestamp"]),
    )


def _seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


class StatefulSetController(Controller):
    def _sync(self):
        if not self._unseen:
            self._step()
        self._write_status()

    def _step(self):
        """Under `OrderedReady`, one pod changes at a time, and only while those below are Ready."""
        in_order = self._workload["spec"]["podManagementPolicy"] == "OrderedReady"
        pods = {int(name.rpartition("-")[2]): pod for name, pod in self._cache.items()}
        healthy = {n for n, pod in pods.items() if is_ready(pod) and not is_deleting(pod)}
        for ordinal in range(self._replicas):
            if ordinal not in pods:
                self._create_at(ordinal)
            if in_order and ordinal not in healthy:
                return
        for ordinal in sorted((n for n in pods if n >= self._replicas), reverse=True):
            causes = [each for each in self._scalings if each.count <= ordinal < each.before]
            self._delete(pods[ordinal], causes[-1:])
            if in_order:
                return
        for ordinal in reversed(range(self._replicas)):
            if ordinal in pods and image_of(pods[ordinal]["spec"]) != image_of(
                self._template["spec"]
            ):
                self._delete(pods[ordinal], [ROLLOUT])
                return
            if ordinal not in healthy:
                return

    def _create_at(self, ordinal):
        name, uid = name_of(self._workload), uid_of(self._workload)
        if f"{name}-{ordinal}" in self._store.objects["pods"]:
            # It is a deleted namesake's, and has yet to end.
            later(1, self._soon, self._sync)
            return
        labels = {"statefulset.kubernetes.io/pod-name": f"{name}-{ordinal}"}
        owner = {"kind": "StatefulSet", "name": name, "uid": f"{uid}/"}
        self._create(f"{name}-{ordinal}", self._template, labels, owner)
