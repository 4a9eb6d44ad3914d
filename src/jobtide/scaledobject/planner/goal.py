"""The count to head for: from the triggers alone, before busy pods have had their say."""

from __future__ import annotations

import msgspec

from jobtide.api.scaledobject.model import ScaledObject
from jobtide.scaledobject.planner.demand import Demand
from jobtide.scaledobject.planner.limit import Limit
from jobtide.scaledobject.planner.pace import Changes, Peak, allowed, window_of

DOWN_WINDOW_S = 300
_AT_REST = "no trigger is active, and the cooldown is over"


class Goal(msgspec.Struct, frozen=True, gc=False):
    replicas: int | None
    """None leaves it to the HPA."""
    reason: str
    limit: Limit | None = None
    recheck_at: float | None = None
    winding_down: bool = False
    """It is one of several steps to the rest, so an HPA must not undo it."""


class History(msgspec.Struct, frozen=True, gc=False):
    """Of the demand. It begins with the current count, as an HPA's does."""

    highest: Peak
    lowest: Peak
    """Negated."""

    @classmethod
    def starting_at(cls, replicas: int) -> History:
        return cls(Peak(replicas), Peak(-replicas))


def as_on_keda(
    scaled_object: ScaledObject, current: int, active: bool | None, resting: bool
) -> Goal:
    """Only the steps to and from the rest are jobtide's."""
    pause = scaled_object.pause
    rest, least = scaled_object.rest_replicas, scaled_object.least_active
    if resting and rest is not None and current >= rest and not pause.scale_in:
        return Goal(rest, _AT_REST)
    if current < least and (active or rest is None) and not pause.scale_out:
        return Goal(least, "a trigger is active" if active else f"the minimum is {least}")
    if current < least:
        return Goal(current, "scale-out is paused" if active else "no trigger is active")
    return Goal(None, "the HPA sets the count")


def from_demand(
    scaled_object: ScaledObject,
    demand: Demand,
    current: int,
    history: History,
    changes: Changes,
    now: float,
    *,
    active: bool | None,
    known: bool,
    resting: bool,
) -> tuple[Goal, History]:
    up, down = scaled_object.behavior.scale_up, scaled_object.behavior.scale_down
    rest, high = scaled_object.rest_replicas, scaled_object.max_replicas
    low, least, most, reason = scaled_object.least_active, demand.least, demand.most, demand.reason
    if resting and rest is not None:
        low, least, most, reason = rest, rest, rest, _AT_REST
    elif not active and rest is not None and current < low:
        low = least = most = max(current, rest)
        reason = "no trigger is active" if active is False else reason
    elif not known:
        # The last demand stands. The count would not do: rare errors could then hold it for ever.
        most = max(most, history.highest.last)
    up_s, down_s = window_of(up, 0), window_of(down, 0 if resting else DOWN_WINDOW_S)
    highest, lowest = history.highest.add(most, down_s, now), history.lowest.add(-least, up_s, now)
    stable = min(max(current, -lowest.value), max(highest.value, -lowest.value))
    recheck_at, limit = None, None
    if stable > max(most, low):
        recheck_at = highest.falls_at(stable, down_s)
        reason += f"; it was {stable} or more within the last {down_s:g} s"
    elif stable < min(least, high):
        recheck_at = lowest.falls_at(-stable, up_s)
        reason += f"; it was {stable} or less within the last {up_s:g} s"
    bounded = min(max(stable, low), high)
    if least > high:
        limit = Limit("MaxReplicaCount", f"the triggers ask for more than the maximum of {high}")
        reason += f"; the maximum is {high}"
    elif stable < low or most < stable == low:
        reason += f"; the minimum is {low}" if low == scaled_object.min_replicas else "; one stays"
    # For cpu and memory the goal is only a minimum, and the HPA paces its own way down to it.
    down = None if scaled_object.resources and not resting else down
    goal, freed_at = allowed(bounded, current, up if bounded > current else down, changes, now)
    # The bounds outrank a policy, as on an HPA.
    goal = min(max(goal, low), high)
    if goal != bounded:
        limit = Limit("ScalingPolicy", "behavior allows no larger change for now")
        reason += f"; behavior allows {goal}"
        recheck_at = min(filter(None, (recheck_at, freed_at)), default=None)
    winding_down = resting and freed_at is not None
    return Goal(goal, reason, limit, recheck_at, winding_down), History(highest, lowest)


def held_back(
    scaled_object: ScaledObject, goal: Goal, current: int, known: bool, is_new: bool
) -> Goal:
    count, pause = goal.replicas or 0, scaled_object.pause
    kept = min(current, scaled_object.max_replicas)
    if count < kept and pause.scale_in:
        limit = Limit("OneWayPause", "scale-in is paused")
    elif count < kept and not known:
        limit = Limit("TriggerUnknown", "nothing is removed while a trigger is unknown")
    elif count < kept and is_new:
        limit = Limit("NewObject", "a new ScaledObject keeps its replicas for one cooldownPeriod")
    elif count > current and pause.scale_out:
        limit = Limit("OneWayPause", "scale-out is paused")
    else:
        return goal
    return Goal(kept, f"{goal.reason}; {limit.message}", limit, goal.recheck_at)
