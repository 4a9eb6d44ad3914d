"""KEDA's four strategies, with slots in place of its running Jobs."""

from __future__ import annotations

from collections.abc import Sequence

from jobtide.api.scaledjob.model import Scaling
from jobtide.scaledjob.planner.arithmetic import combine, in_jobs, whole
from jobtide.scaledjob.planner.decision import Demand
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.wording import (
    below_minimum,
    joined,
    needs,
    slots_in_use,
    some,
    spares,
)
from jobtide.triggers.reading import Reading


def demand(scaling: Scaling, readings: Sequence[Reading], in_use: Sequence[Job]) -> Demand:
    minimum = min(scaling.min_replicas, scaling.max_replicas)
    short = minimum - len(in_use)
    below = Demand(short, below_minimum(minimum, len(in_use)))
    if scaling.min_is_floor:
        return max(_formula(scaling, readings, in_use, 0), below, key=lambda d: d.jobs)
    return below if short > 0 else _formula(scaling, readings, in_use, minimum)


def _formula(
    scaling: Scaling, readings: Sequence[Reading], in_use: Sequence[Job], spare: int
) -> Demand:
    active = [reading for reading in readings if reading.active]
    if not active and not spare:
        return Demand(0, "no trigger is active" if readings else "no trigger can be read")
    cap = scaling.max_replicas
    if scaling.max_is_set and scaling.min_replicas <= cap:
        cap -= spare
    if active and scaling.calculation in ("max", "min"):
        choose = max if scaling.calculation == "max" else min
        counted = [choose(active, key=lambda reading: reading.count / reading.target)]
    else:
        counted = active
    items = whole(combine([_items(r, spare) for r in counted], scaling.calculation))
    shares = [min(in_jobs(r.count, r.target), cap) for r in counted]
    work = min(whole(combine(shares, scaling.calculation)), cap)
    used = len(in_use) - spare

    taken, allowed = slots_in_use(len(in_use)), f"maxReplicaCount is {scaling.max_replicas}"
    if scaling.strategy == "default":
        jobs, rule = work - used, taken
    elif scaling.strategy == "custom":
        discount = int(used * scaling.running_fraction)
        jobs = min(work - scaling.deduction - discount, cap)
        rule = joined(taken, f"the customScaling fields make that {max(jobs, 0)} more")
    else:
        pending = sum(_is_pending(job, scaling.pending_conditions) for job in in_use)
        unstarted = some(pending, "Job is pending", "Jobs are pending")
        if scaling.strategy == "eager":
            jobs, rule = min(cap - used - pending, work), joined(allowed, taken, unstarted)
        elif work + used - pending > cap:
            jobs, rule = cap - used, joined(allowed, taken)
        else:
            jobs, rule = work - pending, joined(taken if spare else "", unstarted)
    by_item = scaling.strategy != "eager" or any(r.only_waiting_is_free for r in counted)
    if by_item and items < jobs:
        jobs, rule = items, joined(rule, "no more Jobs are started than there are items")
    uncapped = whole(combine([in_jobs(r.count, r.target) for r in counted], scaling.calculation))
    counts = needs([(r.count, r.target) for r in active], scaling.calculation, uncapped, "counted")
    capped = f"the maximum cuts that to {work}" if work < uncapped else ""
    return Demand(max(jobs, 0), joined(counts, capped, spares(spare), rule))


def _items(reading: Reading, spare: int) -> float:
    """Held items count for as many spare workers as may have taken them and need replacing."""
    if reading.only_waiting_is_free and reading.waiting is not None:
        return min(reading.count, reading.waiting + spare)
    return reading.count


def is_capped(scaling: Scaling, readings: Sequence[Reading]) -> bool:
    """Whether the backlog asks for more than the maximum, which the formulas hide."""
    shares = [in_jobs(r.count, r.target) for r in readings if r.active]
    spare = 0 if scaling.min_is_floor else scaling.min_replicas
    return whole(combine(shares, scaling.calculation)) + spare > scaling.max_replicas


def subtracts_running(scaling: Scaling) -> bool:
    """Whether the formula takes running Jobs off the count, and so needs their work in it."""
    if scaling.strategy == "custom":
        return scaling.running_fraction > 0
    return scaling.strategy == "default"


def _is_pending(job: Job, conditions: tuple[str, ...]) -> bool:
    if conditions:
        return all(pod.met_at(conditions) is None for pod in job.pods)
    return not any(pod.phase in ("Running", "Succeeded") for pod in job.pods)
