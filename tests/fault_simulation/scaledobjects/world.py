"""A cluster in memory with one workload, and whole operators running against it."""

import asyncio
import contextlib
import random

from tests.fault_simulation.queues import OpenTrigger
from tests.fault_simulation.scaledobjects.hpa import HpaController
from tests.fault_simulation.scaledobjects.pods import Pods, Queue
from tests.fault_simulation.scaledobjects.server import HPAS, PERSON, Server
from tests.fault_simulation.scaledobjects.workloads import (
    DeploymentController,
    StatefulSetController,
)
from tests.fault_simulation.store import Store, owner_of, uid_of
from tests.fault_simulation.virtual_time import elapsed, later
from tests.fault_simulation.whole_operator import WholeOperator, end, simulated
from tests.support.manifests import merged

NAME = "work"
_CONTROLLERS = {"deployments": DeploymentController, "statefulsets": StatefulSetController}


class World:
    """Use it inside `running`. The workload and its ScaledObject are both called `work`."""

    def __init__(self, seed, pace, *, group, kind, habit, tells, signals=True):
        self.rng, self.pace, self.group = random.Random(seed), pace, group
        self.kind, self.scaled_objects = f"{kind.lower()}s", f"scaledobjects.{group}"
        self.store = Store()
        self.server = Server(self.store)
        self.queue = Queue(self.rng, tells, names_holders=habit == "named", signals=signals)
        self.pods = Pods(self.store, self.server, self.queue, self.rng, pace, habit)
        self.operators = []
        self.on_remove = lambda pod, cached, causes: None
        self._controller, self._most_unelected = None, 0
        self.store.listeners.append(self._changed)

    @property
    def workload(self):
        return self.store.objects[self.kind].get(NAME)

    @property
    def scaled_object(self):
        return self.store.objects[self.scaled_objects].get(NAME)

    @property
    def has_rivals(self):
        return self._most_unelected > 1

    @contextlib.asynccontextmanager
    async def running(self):
        """The operator is given the virtual clock, and this world's queue for every trigger."""

        def open_trigger(owner, spec, usage, signal, changed):
            return OpenTrigger(self.queue, f"s{spec.index}-{NAME}", signal, changed)

        with simulated(open_trigger):
            hpas = asyncio.create_task(HpaController(self).run())
            try:
                yield
            finally:
                await end(hpas)
                for operator in list(self.operators):
                    await self.kill(operator)

    def start_operator(self, *, elects=False):
        self.operators.append(WholeOperator(self, elects))
        self._most_unelected = max(self._most_unelected, 0 if elects else len(self.operators))
        return self.operators[-1]

    async def kill(self, operator, *, gently=False):
        """What it has sent still reaches the server. Stopped `gently`, it gives up the Lease."""
        self.operators.remove(operator)
        await operator.stop(gently=gently)

    def create_workload(self, manifest):
        workload = self.store.add(self.kind, merged(manifest, {}))
        self._controller = _CONTROLLERS[self.kind](self, workload)

    def delete_workload(self):
        self._controller.close()
        self.store.remove(self.kind, self.workload)
        for pod in self.pods.live():
            later(self.rng.uniform(*self.pace.controller), self.pods.delete, pod)

    def roll_out(self, image):
        spec = self.workload["spec"]
        containers = [spec["template"]["spec"]["containers"][0] | {"image": image}]
        spec["template"] = merged(spec["template"], {"spec": {"containers": containers}})
        self.store.save(self.kind, self.workload)

    def scale_by_hand(self, count):
        self.server.scale(self.kind, self.workload, count, PERSON, elapsed())

    def create(self, manifest):
        defaults = {"generation": 1, "labels": {}, "annotations": {}}
        self.store.add(self.scaled_objects, merged({"metadata": defaults}, manifest))

    def edit(self, *, annotations=None, **spec):
        scaled_object = self.scaled_object
        metadata, changed = scaled_object["metadata"], merged(scaled_object["spec"], spec)
        metadata["generation"] += changed != scaled_object["spec"]
        metadata["annotations"] = merged(metadata["annotations"], annotations or {})
        scaled_object["spec"] = changed
        self.store.save(self.scaled_objects, scaled_object)

    def delete(self):
        self.server.delete(self.scaled_objects, self.scaled_object)

    def _changed(self, kind, change, item):
        if kind == HPAS or (kind, change) == (self.scaled_objects, "DELETED"):
            later(self.rng.uniform(*self.pace.controller), self._collect_garbage)

    def _collect_garbage(self):
        for hpa in self.store.all(HPAS):
            if owner_of(hpa) not in map(uid_of, self.store.all(self.scaled_objects)):
                self.store.remove(HPAS, hpa)
