"""Kubernetes' HPA controller, for `AverageValue` external metrics and CPU utilization.

A pod that holds work uses all the CPU that it requests, and any other uses none.
"""

import asyncio
import math

from jobtide.scaledobject.metrics import NoMetric
from tests.fault_simulation.scaledobjects.pods import is_ready
from tests.fault_simulation.scaledobjects.server import HPA, HPAS
from tests.fault_simulation.store import NAMESPACE, name_of, uid_of
from tests.fault_simulation.virtual_time import elapsed

PERIOD_S = 15
_TOLERANCE = 0.1
_DOWN_WINDOW_S = 300
_METRIC_DEADLINE_S = 30


class HpaController:
    def __init__(self, world):
        self._world, self._store = world, world.store
        self._recommendations = {}

    async def run(self):
        await asyncio.sleep(self._world.rng.uniform(0, PERIOD_S))
        while True:
            for hpa in self._store.all(HPAS):
                await self._sync(hpa)
            await asyncio.sleep(PERIOD_S)

    async def _sync(self, hpa):
        """It reads the HPA and the count first, and writes only if the workload is unchanged."""
        world, spec, began_at = self._world, hpa["spec"], elapsed()
        if not (workload := world.workload):
            return
        version, current = workload["metadata"]["resourceVersion"], workload["spec"]["replicas"]
        history = self._recommendations.setdefault(uid_of(hpa), [(began_at, current)])
        if not current:
            self._set_active(hpa, "False", "ScalingDisabled")
            return
        if (count := _within(current, spec)) == current:
            asked = [await self._asked_by(metric, workload) for metric in spec["metrics"]]
            most = max((each for each in asked if each is not None), default=-1)
            if None in asked and most < current:
                self._set_active(hpa, "False", "FailedGetExternalMetric")
                return
            self._set_active(hpa, "True", "ValidMetricFound")
            count = _within(_paced(most, current, spec.get("behavior"), history), spec)
        if world.workload is workload and workload["metadata"]["resourceVersion"] == version:
            world.server.scale(world.kind, workload, count, HPA, began_at)

    async def _asked_by(self, metric, workload):
        """None if the metric cannot be read."""
        if metric["type"] == "Resource":
            return self._asked_by_cpu(metric["resource"]["target"]["averageUtilization"], workload)
        if (value := await self._read(metric["external"]["metric"])) is None:
            return None
        need = value / float(metric["external"]["target"]["averageValue"])
        running = workload["status"].get("replicas", 0)
        return running if running and abs(need / running - 1) <= _TOLERANCE else math.ceil(need)

    def _asked_by_cpu(self, percent, workload):
        if not (ready := list(filter(is_ready, self._world.pods.live()))):
            return None
        need = sum(name_of(pod) in self._world.queue.holders for pod in ready) * 100 / percent
        is_tolerated = abs(need / len(ready) - 1) <= _TOLERANCE
        return workload["spec"]["replicas"] if is_tolerated else math.ceil(need)

    async def _read(self, metric):
        """The Service leads to any replica that is ready."""
        world = self._world
        if not (ready := [each for each in world.operators if each.serves]):
            return None
        process, (name,) = (
            world.rng.choice(ready).process,
            metric["selector"]["matchLabels"].values(),
        )
        try:
            async with asyncio.timeout(_METRIC_DEADLINE_S):
                return await process.external_metric(NAMESPACE, name, metric["name"].lower())
        except (NoMetric, TimeoutError):
            return None

    def _set_active(self, hpa, status, reason):
        conditions = [{"type": "ScalingActive", "status": status, "reason": reason}]
        if self._store.has(HPAS, hpa) and hpa["status"].get("conditions") != conditions:
            hpa["status"] = {"conditions": conditions}
            self._store.save(HPAS, hpa)


def _within(count, spec):
    return min(max(count, spec["minReplicas"]), spec["maxReplicas"])


def _paced(asked, current, behavior, history):
    """By the down window and the default policies, whose period is that of the controller."""
    up, down = ((behavior or {}).get(key, {}) for key in ("scaleUp", "scaleDown"))
    window_s = down.get("stabilizationWindowSeconds", _DOWN_WINDOW_S)
    history[:] = [*(each for each in history if each[0] > elapsed() - window_s), (elapsed(), asked)]
    count = max(asked, min(current, max(each for _, each in history)))
    if (up if count > current else down).get("selectPolicy") == "Disabled":
        return current
    return min(count, max(2 * current, current + 4 if behavior else 4))
