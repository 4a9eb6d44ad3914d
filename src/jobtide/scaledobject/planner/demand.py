"""How many replicas the metrics ask for, where jobtide and not an HPA does the arithmetic."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import msgspec

from jobtide.api.quantities import parse_quantity
from jobtide.api.scaledobject.schema import Behavior
from jobtide.scaledobject.planner.busy import Busy
from jobtide.scaledobject.planner.metrics import Metric
from jobtide.scaledobject.planner.snapshot import Stage, Workload

HPA_PERIOD_S = 15
HPA_TOLERANCE = 0.1
# A worker may say that it is busy this long before its work leaves the count.
_TAKING_S = 1

Compounded = Mapping[str, tuple[float, int, str]]
"""For each metric of the type `Value`: when it was last worked out, the result, and how."""


class Demand(msgspec.Struct, frozen=True, gc=False):
    least: int
    """Scale out to this."""
    most: int
    """Scale in no further than this. It is higher while some work may be counted twice."""
    reason: str
    recheck_at: float | None = None


def demand_of(
    metrics: Sequence[Metric],
    behavior: Behavior,
    workload: Workload,
    busy: Busy,
    before: Compounded,
    now: float,
) -> tuple[Demand, Compounded]:
    """The most that any metric asks for. One that is unknown asks for nothing."""
    demands = []
    compounded = {each.label: before[each.label] for each in metrics if each.label in before}
    for metric in metrics:
        label, value, target = metric.label, metric.value, metric.target
        if (replicas := metric.fallback_replicas) is not None:
            demands.append(Demand(replicas, replicas, f"{label} falls back to {replicas}"))
        elif value is None or target is None:
            demands.append(Demand(0, 0, f"{label} is unknown"))
        elif metric.type == "Value":
            last = before.get(label)
            if last is None or not last[0] <= now < last[0] + HPA_PERIOD_S:
                last = now, *_compound(value, target, behavior, workload)
            at, replicas, how = compounded[label] = last
            demands.append(Demand(replicas, replicas, f"{label}: {how}", at + HPA_PERIOD_S))
        else:
            demands.append(_share(metric, value, target, behavior, workload, busy))
    if len(demands) == 1:
        return demands[0], compounded
    top = max(demands, key=lambda d: (d.most, d.least), default=Demand(0, 0, "the HPA decides"))
    least = max((demand.least for demand in demands), default=0)
    recheck_at = min((d.recheck_at for d in demands if d.recheck_at is not None), default=None)
    return Demand(least, top.most, top.reason, recheck_at), compounded


def _share(
    metric: Metric, value: float, target: float, behavior: Behavior, workload: Workload, busy: Busy
) -> Demand:
    need, seen = _ceil(value / target), metric.observation
    reason = f"{metric.label}: {value:g} at {target:g} a replica is {need}"
    load, least, recheck_at = value / target, need, None
    # With no work coming in, busy pods only hold the count up, and it falls as each one ends.
    if seen and seen.includes_held is False and busy.since and (need or busy.took_work):
        taken_at = [busy.since[pod.uid] + _TAKING_S for pod in busy.protected]
        unsure = [at for at in taken_at if at > seen.known_until]
        # A pod that hangs takes no share of the work, so it must not stand in for a worker.
        load = (value + len(taken_at)) / target + len(busy.overdue)
        least = _ceil((value + len(taken_at) - len(unsure)) / target) + len(busy.overdue)
        reason += f", and {len(busy.since)} busy pods make {_ceil(load)}"
        if unsure and need:
            recheck_at = max(min(unsure) + seen.stale_s, seen.next_read_at)
    if is_tolerated(load / (workload.replicas or math.nan), behavior, 0):
        replicas = workload.replicas
        return Demand(replicas, replicas, f"{reason}, which is within the tolerance of {replicas}")
    return Demand(least, _ceil(load), reason, recheck_at)


def _compound(
    value: float, target: float, behavior: Behavior, workload: Workload
) -> tuple[int, str]:
    ratio, current = value / target, workload.replicas
    if is_tolerated(ratio, behavior, HPA_TOLERANCE):
        return current, f"{value:g} is within the tolerance of {target:g}"
    ready = sum(pod.stage is Stage.READY for pod in workload.pods) if workload.pods else current
    replicas = _ceil(ratio * ready)
    if ratio > 1:
        # Pods that are still starting are no reason to remove any.
        replicas = max(replicas, current)
    return replicas, f"{value:g} against {target:g} with {ready} ready pods is {replicas}"


def is_tolerated(ratio: float, behavior: Behavior, default: float) -> bool:
    rules = behavior.scale_up if ratio > 1 else behavior.scale_down
    written = rules and rules.tolerance
    tolerance = parse_quantity(written) if isinstance(written, str | float | int) else default
    return tolerance > 0 and abs(ratio - 1) <= tolerance + 1e-9


def _ceil(replicas: float) -> int:
    """0.3 / 0.1 is not quite 3, and must not become 4."""
    return math.ceil(min(replicas, 2**31) * (1 - 1e-12))
