"""After the faults: the count must follow the work, nothing may be left behind, and writes stop.

No operator is restarted, and the only edit takes away the pauses and `busyTimeout`.
"""

import asyncio

from tests.fault_simulation.scaledobjects.bounds import (
    NO_SCALE_IN,
    NO_SCALE_OUT,
    PAUSED,
    PAUSED_REPLICAS,
)
from tests.fault_simulation.scaledobjects.pods import BUSY
from tests.fault_simulation.scaledobjects.server import HPAS, PERSON
from tests.fault_simulation.store import name_of
from tests.fault_simulation.virtual_time import elapsed

HELD = 4
# Covers the faults that are still running, the default scale-in window and slow boots in a row.
_PATIENCE_S = 900
# After another writer, jobtide may wait for an hour.
_STANDING_BACK_S = 3600
_STEADY_S = 20
_QUIET_S = 70
_OWN_LABELS = {"app", "pod-template-hash", "statefulset.kubernetes.io/pod-name", BUSY}


class Calm:
    def __init__(self, world, referee, tell):
        self._world, self._referee, self._tell = world, referee, tell
        scalings = [each for found in world.server.scalings.values() for each in found]
        writers = {each.by for each in scalings}
        self._patience_s = _PATIENCE_S + _STANDING_BACK_S * (PERSON in writers or len(writers) > 2)

    async def run(self, ending):
        """Returns what did not come right, if anything."""
        world = self._world
        pauses = dict.fromkeys((PAUSED, PAUSED_REPLICAS, NO_SCALE_IN, NO_SCALE_OUT))
        world.edit(annotations=pauses, advanced={"busyTimeout": None})
        self._spec = world.scaled_object["spec"]
        for stage in (self._finish_work, self._hold_work, getattr(self, f"_{ending}")):
            self._tell(stage.__name__.strip("_"), None)
            if (left := await stage()) or self._referee.breaches:
                return left
        return await self._until(self._marks) or await self._until(self._writes)

    async def _finish_work(self):
        world, queue = self._world, self._world.queue
        world.pods.hung.clear()
        world.pace.work, world.pace.boot = (0.1, 1), (0, 1)
        return await self._until(lambda: (queue.waiting or queue.held) and "work was not done")

    async def _hold_work(self):
        self._world.pods.all_hang = True
        self._world.queue.push(HELD)
        return await self._until(lambda: self._count_for_held_work() or self._writes(_STEADY_S))

    async def _drain(self):
        self._world.pods.all_hang = False
        rest = self._spec.get("idleReplicaCount", self._spec["minReplicaCount"])
        return await self._until(lambda: self._count(rest, rest) or self._status(rest))

    async def _pause(self):
        count = self._world.workload["spec"]["replicas"]
        self._world.edit(annotations={PAUSED: "true"})
        return await self._until(lambda: self._hpa() or self._count(count, count))

    async def _delete(self):
        world, status = self._world, self._world.scaled_object["status"]
        count = world.workload["spec"]["replicas"]
        if self._spec["advanced"]["restoreToOriginalReplicaCount"]:
            count = max(status["originalReplicaCount"], self._busy_floor())
        world.delete()
        gone = lambda: world.scaled_object and "the finalizer stayed"  # noqa: E731
        return await self._until(lambda: gone() or self._hpa() or self._count(count, count))

    async def _until(self, what_is_wrong):
        """Until nothing has been wrong for a while."""
        deadline, right_since = elapsed() + self._patience_s, elapsed()
        while elapsed() < right_since + _STEADY_S and not self._referee.breaches:
            if wrong := what_is_wrong():
                right_since = elapsed() + 5
                if elapsed() > deadline:
                    return f"{wrong}; {self._plans()}"
            await asyncio.sleep(5)
        return None

    def _count_for_held_work(self):
        """An HPA follows the metric alone, and cpu may ask for more than the queue does."""
        world, spec = self._world, self._spec
        low = high = max(HELD, spec["minReplicaCount"], self._busy_floor())
        if world.group == "keda.sh" and world.queue.tells == "waiting":
            low = high = max(world.queue.waiting, spec["minReplicaCount"], self._busy_floor())
        if len(spec["triggers"]) > 1:
            high = spec["maxReplicaCount"]
        return self._count(min(low, spec["maxReplicaCount"]), min(high, spec["maxReplicaCount"]))

    def _busy_floor(self):
        busy = self._referee.busy_pods()
        if self._world.kind == "deployments":
            return len(busy)
        return max((int(name_of(pod).rpartition("-")[2]) + 1 for pod in busy), default=0)

    def _count(self, low, high):
        count, pods = self._world.workload["spec"]["replicas"], len(self._world.pods.live())
        if not low <= count == pods <= high:
            return f"the count is {count} with {pods} pods, and not {low} to {high}"
        return None

    def _status(self, count):
        status = self._world.scaled_object["status"]
        true = {each["type"] for each in status["conditions"] if each["status"] == "True"}
        is_right = true - {"HPAActive", "Warning"} == {"Ready"} and status["replicas"] == count
        return None if is_right and not status["busy"] else f"status is out of date: {status}"

    def _hpa(self):
        return self._world.store.all(HPAS) and "an HPA is left"

    def _marks(self):
        for pod in self._world.pods.live():
            metadata = pod["metadata"]
            if marks := [*metadata["labels"].keys() - _OWN_LABELS, *metadata["annotations"]]:
                return f"marks are left on {name_of(pod)}: {sorted(marks)}"
        return None

    def _writes(self, quiet_s=_QUIET_S):
        for operator in self._world.operators:
            for request in reversed(operator.link.requests):
                if request.sent_at < elapsed() - quiet_s:
                    break
                if request.method != "GET" and request.kind != "leases":
                    return f"writes go on: {request.action} {request.body}"
        return None

    def _plans(self):
        reports = [
            r for each in self._world.operators for r in each.process.scaled_object_reports()
        ]
        return [(report.not_ready, report.plan) for report in reports]
