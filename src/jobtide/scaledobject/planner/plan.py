"""From a ScaledObject and a snapshot to a complete plan."""

from __future__ import annotations

from msgspec.structs import replace

from jobtide.api.scaledobject.model import ScaledObject
from jobtide.scaledobject.planner.activity import is_active, works_unseen
from jobtide.scaledobject.planner.busy import NONE_BUSY, Busy, busy_pods, costliest, floor_of
from jobtide.scaledobject.planner.decision import Bounds, Plan, soonest
from jobtide.scaledobject.planner.demand import demand_of
from jobtide.scaledobject.planner.goal import Goal, History, as_on_keda, from_demand, held_back
from jobtide.scaledobject.planner.memory import Memory
from jobtide.scaledobject.planner.metrics import measure
from jobtide.scaledobject.planner.snapshot import Snapshot
from jobtide.scaledobject.planner.step import step
from jobtide.scaledobject.planner.writers import Writes

# An HPA's minimum rises with the busy pods at once, and follows them down no sooner than this.
_HPA_FLOOR_S = 3


def plan(
    scaled_object: ScaledObject, snapshot: Snapshot, memory: Memory, now: float
) -> tuple[Plan, Memory]:
    workload, pause = snapshot.workload, scaled_object.pause
    current = workload.replicas
    if now < memory.at:
        memory = memory.set_back(now)
    if memory.target_uid != workload.uid:
        began = memory.on_hold(now) if memory.target_uid else memory
        memory = Memory(activity=began.activity, target_uid=workload.uid)
    busy = busy_pods(scaled_object, snapshot, memory.busy, now)
    leaving = snapshot.restore_to is not None
    has_hpa = scaled_object.has_hpa and not leaving
    fixed = snapshot.restore_to if leaving else pause.replicas
    writes = memory.writes or Writes(replicas=current)
    is_free = pause.whole and fixed is None
    # An HPA never steps to or from zero.
    is_in_order = is_free or (has_hpa and current and writes.replicas)
    writes = writes.seen(current, now, None if is_in_order else workload.last_writer)
    memory = replace(memory.counted(current, now), at=now, writes=writes, busy=busy)
    if leaving or pause.whole:
        goal, decided = _fixed(fixed, current, leaving), _only_read(scaled_object, snapshot, now)
        activity = replace(memory.activity.after(bool(decided.active), now), began_at=now)
        decided = replace(decided, last_active_at=activity.last_active_at)
        memory = replace(memory, history=None, activity=activity)
    else:
        goal, decided, memory = _follow_triggers(scaled_object, snapshot, busy, writes, memory, now)

    floor, held_by = floor_of(busy, workload)
    # Only a person's word takes the count below the busy pods.
    if leaving or pause.scale_out or is_free:
        floor = min(floor, current)
    if not leaving:
        floor = min(floor, scaled_object.max_replicas if fixed is None else fixed)
    count, reason, limit = goal.replicas, goal.reason, goal.limit
    if count is not None and count < floor and held_by:
        count, reason, limit = floor, f"{reason}; {held_by.message}", held_by
    elif count is None and floor > max(decided.wanted or 0, scaled_object.least_active):
        limit = held_by

    rechecks = [decided.recheck_at, goal.recheck_at, busy.expires_at]
    bounds, to_write = None, count
    if has_hpa:
        kept = max(floor, min(costliest(busy, workload), current))
        memory = replace(memory, hpa_floor=memory.hpa_floor.add(kept, _HPA_FLOOR_S, now))
        rechecks.append(memory.hpa_floor.falls_at(0, _HPA_FLOOR_S))
        # A floor that is past may hold the count, and must not raise it.
        bounds = _hpa_bounds(scaled_object, goal, max(floor, min(memory.hpa_floor.value, current)))
        if current and count:
            # Above zero the HPA would undo any count but its own, or one that its bounds demand.
            to_write = min(current, bounds.high)
            if scaled_object.like_keda:
                to_write = max(to_write, bounds.low)
    if writes.overwrites:
        rechecks += [writes.stands_back_until, writes.forgets_at]
    if standing_back := not is_free and now < writes.stands_back_until:
        to_write = None
    decided = replace(
        decided,
        reason=reason,
        goal=count,
        limit=limit,
        hpa=bounds,
        busy=tuple([pod.name for pod in busy.protected]),
        overdue=tuple([pod.name for pod in busy.overdue]),
        other_writer=writes.complaint(now),
        standing_back=standing_back,
        recheck_at=soonest(now, *rechecks),
    )
    decided, memory = step(scaled_object, snapshot, to_write, busy, decided, memory, now)
    if bounds and to_write is not None and decided.replicas != to_write and bounds.high < current:
        # The HPA may remove no pod sooner than jobtide would.
        high = min(decided.replicas or current, scaled_object.max_replicas)
        decided = replace(decided, hpa=Bounds(min(bounds.low, high), high))
    return decided, replace(memory, writes=writes.asking(decided.replicas))


def _fixed(replicas: int | None, current: int, leaving: bool) -> Goal:
    if replicas is None:
        return Goal(current, "paused")
    return Goal(replicas, f"the first count was {replicas}" if leaving else f"paused at {replicas}")


def _only_read(scaled_object: ScaledObject, snapshot: Snapshot, now: float) -> Plan:
    """What the triggers show while they have no say in the count."""
    metrics = measure(scaled_object, snapshot.observations, (), snapshot.workload.replicas, now)
    return Plan(metrics=metrics, backlog=snapshot.backlog, active=is_active(scaled_object, metrics))


def _follow_triggers(
    scaled_object: ScaledObject,
    snapshot: Snapshot,
    busy: Busy,
    writes: Writes,
    memory: Memory,
    now: float,
) -> tuple[Goal, Plan, Memory]:
    current, rest = snapshot.workload.replicas, scaled_object.rest_replicas
    metrics = measure(scaled_object, snapshot.observations, snapshot.failures, current, now)
    active = is_active(scaled_object, metrics)
    working = bool(active) or (not scaled_object.like_keda and works_unseen(metrics, busy))
    activity = memory.activity.after(working, now)
    ends_at = activity.cooldown_ends_at(scaled_object)
    resting = rest is not None and active is False and not working and now >= ends_at
    cooling = active is False and rest is not None and current > rest and not resting
    known = all(metric.known for metric in metrics)
    added = NONE_BUSY if scaled_object.like_keda else busy
    demand, compounded = demand_of(
        metrics, scaled_object.behavior, snapshot.workload, added, memory.compounded, now
    )
    rechecks, history = [ends_at if active is False and not working else None], memory.history
    if scaled_object.like_keda:
        goal = as_on_keda(scaled_object, current, active, resting)
        if goal.replicas is None and metrics:
            goal = replace(goal, reason=f"{demand.reason}; {goal.reason}")
    else:
        history = history or History.starting_at(current)
        goal, history = from_demand(
            scaled_object, demand, current, history, writes.changes, now,
            active=active, known=known, resting=resting,
        )  # fmt: skip
        is_new = activity.last_active_at is None and now < ends_at
        goal = held_back(scaled_object, goal, current, known, is_new)
        rechecks.append(demand.recheck_at if current else None)
    decided = Plan(
        wanted=demand.most if metrics and known else None,
        metrics=metrics,
        backlog=snapshot.backlog,
        active=active,
        last_active_at=activity.last_active_at,
        cooldown_ends_at=ends_at if cooling else None,
        recheck_at=soonest(now, *rechecks),
    )
    return goal, decided, replace(memory, activity=activity, history=history, compounded=compounded)


def _hpa_bounds(scaled_object: ScaledObject, goal: Goal, floor: int) -> Bounds:
    count, least, high = goal.replicas, scaled_object.least_active, scaled_object.max_replicas
    if count is not None and (count < least or goal.winding_down) and (held := max(count, floor)):
        # An HPA that was free to move would not stay there.
        return Bounds(min(held, high), min(held, high))
    steered = 0 if scaled_object.like_keda else count or 0
    return Bounds(min(max(least, steered, floor), high), high)
