"""Choose the pods that a scale-in removes, mark them, and tell when the count may follow.

A ReplicaSet picks its own victims, by stage and then by cost, from a cache. So pods are chosen in
that same order, and the count is lowered only after their costs have had time to be seen. The
marks on the pods are the only record of a scale-in that is under way, so a restart loses none.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from jobtide.scaledobject.planner.busy import Busy
from jobtide.scaledobject.planner.snapshot import UNMARKED, Marks, Pod, Workload


def victims(workload: Workload, goal: int, busy: Busy) -> tuple[list[Pod], int]:
    """The pods to drain now, and the count that would remove just those.

    Once some are draining no others join them, so that pods which keep turning busy can only
    make a step smaller, and never put it off for ever.
    """
    if goal >= workload.replicas and not any(pod.marks.draining for pod in workload.pods):
        return [], goal
    order = _in_order_of_removal(workload, busy)
    if ordered := any(pod.ordinal is not None for pod in order):
        excess = [pod for pod in order if (pod.ordinal or 0) >= goal + workload.first_ordinal]
    else:
        excess = order[: max(len(order) - goal, 0)]
    if goal >= workload.replicas and workload.rolling_out and not ordered:
        # The pods above the count are a rollout's surge.
        excess = []
    size = max((n for n, pod in enumerate(excess, 1) if pod.marks.draining), default=0)
    # Pods that the last step has yet to remove are no step of their own.
    if goal < workload.replicas <= _count_without(order, size, ordered, workload):
        size = len(excess)
    return excess[:size], max(goal, _count_without(order, size, ordered, workload))


def marks_for(
    pods: Sequence[Pod], draining: Collection[str], busy: Busy, busy_before: float
) -> tuple[tuple[Pod, Marks], ...]:
    """The marks that differ from those on the pods. Only pods `busy_before` are marked as busy."""
    changes, overdue = [], {pod.uid for pod in busy.overdue}.difference(draining)
    for pod in pods:
        since = busy.since.get(pod.uid)
        if since is not None and (since <= busy_before or pod.marks.busy_since is not None):
            # The later time stands, or two operators would each keep writing their own.
            stamped = max(int(since), pod.marks.busy_since or 0)
            marks = Marks(pod.uid in draining, stamped, pod.uid in overdue)
        else:
            marks = Marks(True) if pod.uid in draining else UNMARKED
        if marks != pod.marks or not pod.marks_hold:
            changes.append((pod, marks))
    return tuple(changes)


def _in_order_of_removal(workload: Workload, busy: Busy) -> list[Pod]:
    protected = {pod.uid for pod in busy.protected}

    def key(pod: Pod) -> tuple[float | str, ...]:
        return (
            -(pod.ordinal or 0),
            pod.uid in protected,
            pod.stage,
            # While a trigger is unknown, the others are only presumed to hold work.
            pod.uid in protected and pod.labelled_busy,
            not pod.marks.draining,
            pod.uid in busy.since,
            pod.own_cost,
            -busy.since.get(pod.uid, pod.created_at),
            pod.name,
        )

    return sorted(workload.pods, key=key)


def _count_without(order: Sequence[Pod], size: int, ordered: bool, workload: Workload) -> int:
    if ordered and size < len(order):
        return (order[size].ordinal or 0) + 1 - workload.first_ordinal
    return len(order) - size
