"""The number that an HPA is given for one of a ScaledObject's metrics."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import Sequence

from jobtide.api.scaledobject.model import ScaledObject
from jobtide.api.scaledobject.names import COMPOSITE_METRIC
from jobtide.api.status import NotReady
from jobtide.runtime.clock import Clock
from jobtide.scaledobject.hpa import ExternalMetric, metric_at
from jobtide.scaledobject.kube.target import Seen
from jobtide.scaledobject.observer import Observer
from jobtide.scaledobject.planner.busy import Busy, busy_pods, floor_of
from jobtide.scaledobject.planner.metrics import Metric, measure
from jobtide.scaledobject.planner.snapshot import Snapshot, Stage, Workload
from jobtide.scaledobject.reconciler import ScaledObjectReconciler

# How long an answer waits for newly busy pods to be marked. An HPA scales in the moment it has it.
_MARKING_S = 2
PAUSED = "the ScaledObject is paused"


class NoMetric(Exception):
    """The message is fit to show."""

    def __init__(self, message: str, *, missing: bool = False) -> None:
        super().__init__(message)
        self.missing = missing
        """There is no such metric, as opposed to one that cannot be read."""


async def value_beside(reconciler: ScaledObjectReconciler, name: str, clock: Clock) -> float:
    """As `value_of`, from the triggers of a running reconciler, which learns what was read."""
    readings = reconciler.observer.readings

    def gist() -> tuple[object, object]:
        seen = readings.observations
        states = [each and (each.active, each.target) for each in seen], readings.failures.counts
        return states, [each and each.holders for each in seen]

    before = gist()
    try:
        return await value_of(reconciler.observer, name, clock, reconciler.busy)
    finally:
        after, last = gist(), reconciler.reporter.last
        if after[1] != before[1] or (last and last.plan.marking):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(reconciler.mark_now(), _MARKING_S)
        elif after != before:
            reconciler.plan_again()


async def value_of(observer: Observer, name: str, clock: Clock, busy: Busy | None = None) -> float:
    """Go clients put `name` in lower case. `busy` is the last plan's. Raises NoMetric."""
    readings = observer.readings
    scaled_object, name = readings.scaled_object, name.lower()
    if not scaled_object:
        raise NoMetric("the ScaledObject's triggers are not open; see its status")
    if scaled_object.pause.whole:
        raise NoMetric(PAUSED)
    is_formula = bool(scaled_object.modifiers) and name == COMPOSITE_METRIC
    places = [
        place
        for place, trigger in enumerate(scaled_object.external)
        if is_formula or name.startswith(f"s{trigger.spec.index}-")
    ]
    # The HPA acts on the minimum that it had when it asked, whatever is written meanwhile.
    hpa = observer.autoscaler.own(scaled_object)
    await readings.read_for_hpa(scaled_object, places)
    seen = observer.look()
    if readings.scaled_object is not scaled_object or not isinstance(seen, Seen):
        why = seen.message if isinstance(seen, NotReady) else "the ScaledObject has just changed"
        raise NoMetric(why)

    stored = observer.autoscaler.stored_metrics(scaled_object)
    readers = [readings.triggers.readers[place] for place in places]
    known = [each.name for each in stored] + [reader.trigger.metric_name for reader in readers]
    if not (is_formula or (places and name in map(str.lower, known))):
        raise NoMetric(f"ScaledObject {scaled_object.ref} has no such metric", missing=True)
    if scaled_object.modifiers and not is_formula:
        # A formula's inputs can be asked for too.
        if observation := readers[0].observation:
            return observation.count
        raise NoMetric(readers[0].error or "the trigger has yet to answer")
    observations, failures = readings.observations, readings.failures.counts
    metrics = measure(scaled_object, observations, failures, seen.workload.replicas, clock())
    metric = metrics[0 if is_formula else places[0]]
    if not metric.known:
        errors = (f"trigger {r.status().name}: {r.error}" for r in readers if r.error)
        raise NoMetric(metric.error or next(errors, "a trigger has yet to answer"))
    workload, target = seen.workload, _hpa_target(scaled_object, places[0], stored)
    value = _value(metric, target, workload)
    snapshot = Snapshot(workload=workload, observations=observations)
    floor, _ = floor_of(busy_pods(scaled_object, snapshot, busy, clock()), workload)
    kept = min(floor, workload.replicas, scaled_object.max_replicas)
    if hpa and kept > hpa.min_replicas:
        return max(value, _asking_for(kept, metric, target, workload))
    return value


def _hpa_target(
    scaled_object: ScaledObject, place: int, stored: Sequence[ExternalMetric]
) -> float | None:
    if scaled_object.modifiers:
        found = next((each for each in stored if each.name == COMPOSITE_METRIC), None)
        return found.target if found else scaled_object.modifiers.target
    found = metric_at(scaled_object.external[place].spec.index, stored)
    return found.target if found else None


def _value(metric: Metric, hpa_target: float | None, workload: Workload) -> float:
    """In terms of the HPA's own target, which is a guess until its trigger has first been read."""
    if metric.value is not None:
        target = metric.target
        if hpa_target and target and not math.isclose(hpa_target, target, abs_tol=0.001):
            return metric.value * hpa_target / target
        return metric.value
    return _asking_for(metric.fallback_replicas or 0, metric, hpa_target, workload)


def _asking_for(
    replicas: int, metric: Metric, hpa_target: float | None, workload: Workload
) -> float:
    if metric.type != "Value":
        return (hpa_target or 1) * replicas
    if not (ready := sum(pod.stage is Stage.READY for pod in workload.pods)):
        raise NoMetric(
            f"the metricType Value needs a ready pod to ask for {replicas}, and has none"
        )
    return _value_for(replicas, hpa_target or 1, ready)


def _value_for(replicas: int, target: float, ready: int) -> float:
    """The `Value` from which an HPA gets `replicas`. It counts in thousandths, and rounds up."""
    goal = max(round(target * 1000), 1)
    value = goal * replicas // ready
    # In floating point, 0.28 * 25 is a little over 7.
    return (value - (value / goal * ready > replicas)) / 1000
