"""The next step toward a count: out at once, and in only when the pods are ready for it."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from jobtide.api.scaledobject.model import ScaledObject
from jobtide.scaledobject.planner.busy import Busy
from jobtide.scaledobject.planner.decision import Plan, soonest
from jobtide.scaledobject.planner.drain import marks_for, victims
from jobtide.scaledobject.planner.memory import Memory
from jobtide.scaledobject.planner.snapshot import Snapshot

# For a change to reach the controllers' caches.
SETTLE_S = 1
_SOON_S = 0.1
# With no HPA, a scale-in is announced, so short work need not cost two writes to its pod.
_MARK_BUSY_AFTER_S = 10
# What one object may spend on marking pods as busy and idle, after a first round of any size.
_MARKS_PER_S = 5


def step(
    scaled_object: ScaledObject,
    snapshot: Snapshot,
    count: int | None,
    busy: Busy,
    decided: Plan,
    memory: Memory,
    now: float,
) -> tuple[Plan, Memory]:
    """Adds the marks to the plan, and the count that may be written now on the way to `count`."""
    workload = snapshot.workload
    current, drains = workload.replicas, not scaled_object.like_keda
    if count is None:
        count = current
    if not workload.pods and count == current and memory.marked_at is None:
        return decided, memory
    rechecks = []
    # With no record, any pod that is draining may be owed to a count that was just written.
    spared_at = (lowered_at := memory.lowered_at or now) + 2 * SETTLE_S
    memory = replace(memory, lowered_at=lowered_at)
    is_removing = len(workload.pods) > current and any(p.marks.draining for p in workload.pods)
    if is_removing and count < current and now < spared_at:
        # A ReplicaSet could take the next step's pods, which have had no notice, for this one's.
        count = current
        rechecks.append(spared_at)
    going, reachable = victims(workload, count, busy) if drains else ([], count)
    if now < spared_at:
        # A ReplicaSet may yet act on that count, and pick any pod that it has seen draining.
        idle = [p for p in workload.pods if p.marks.draining and p.uid not in busy.since]
        going = list(dict.fromkeys([*going, *idle]))
        rechecks += [spared_at] if idle else []
    after_s = _MARK_BUSY_AFTER_S if drains and not decided.hpa else 0
    marks = marks_for(workload.pods, {pod.uid for pod in going}, busy, now - after_s)
    rechecks += [busy.since[pod.uid] + after_s for pod in busy.protected]
    if drains:
        urgent = tuple([(pod, new) for pod, new in marks if new.draining or pod.marks.draining])
    else:
        urgent = marks if count < current else ()
    marking = bool(marks)
    if len(urgent) < len(marks) and now < memory.marks_allowed_at:
        marks = urgent
        rechecks.append(memory.marks_allowed_at)
    elif spent := len(marks) - len(urgent):
        memory = replace(memory, marks_allowed_at=now + spent / _MARKS_PER_S)

    replicas, marked_at = count if count > current else None, None
    if count < current and not urgent:
        marked_at = now if memory.marked_at is None else min(memory.marked_at, now)
        # With nothing to drain, the wait lets pods that are being created come into view.
        ready_at = marked_at + (SETTLE_S if drains or busy.protected else 0)
        stale = list(_reads_owed(snapshot, ready_at, bool(going))) if drains else []
        if now >= ready_at and not stale:
            replicas, marked_at = reachable, None
            memory = replace(memory, lowered_at=max(lowered_at, now))
        else:
            rechecks.append(max(ready_at, now + _SOON_S, *stale))
    decided = replace(
        decided,
        replicas=replicas,
        lowering=count < current,
        marks=marks,
        marking=marking,
        draining=tuple([pod.name for pod in going]),
        recheck_at=soonest(now, decided.recheck_at, *rechecks),
    )
    return decided, replace(memory, marked_at=marked_at)


def _reads_owed(snapshot: Snapshot, ready_at: float, draining: bool) -> Iterator[float]:
    """Whoever took work in the meantime shows only in a reading that reaches past that time."""
    for seen in filter(None, snapshot.observations):
        lag_s = seen.stale_s if draining and seen.holders is not None else 0
        if seen.at < ready_at + lag_s:
            yield max(seen.next_read_at, ready_at + lag_s)
