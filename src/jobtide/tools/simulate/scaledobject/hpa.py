"""The arithmetic of Kubernetes' HPA controller, for one external metric."""

from __future__ import annotations

import math

from msgspec.structs import replace

from jobtide.api.scaledobject.schema import Behavior, ScalingPolicy, ScalingRules
from jobtide.scaledobject.planner.decision import Bounds
from jobtide.scaledobject.planner.demand import HPA_PERIOD_S, HPA_TOLERANCE, is_tolerated
from jobtide.scaledobject.planner.goal import DOWN_WINDOW_S
from jobtide.scaledobject.planner.metrics import Metric
from jobtide.scaledobject.planner.pace import LONGEST_PERIOD_S, Changes, allowed, window_of

_DOUBLE = ScalingPolicy(type="Percent", value=100, period_seconds=HPA_PERIOD_S)
_FOUR = ScalingPolicy(type="Pods", value=4, period_seconds=HPA_PERIOD_S)


class Hpa:
    def __init__(self, behavior: Behavior) -> None:
        self._behavior = behavior
        self._advice: list[tuple[float, int]] = []
        self._changes: Changes = ()

    def decide(self, metric: Metric, bounds: Bounds, current: int, ready: int, now: float) -> int:
        """To be called every `HPA_PERIOD_S`. The count that it returns is taken as written."""
        self._advice = self._advice or [(now, current)]
        if not current:
            return 0
        count = current
        if bounds.low <= current <= bounds.high and metric.value is not None and metric.target:
            ratio = metric.value / metric.target
            share, wanted = (
                (ratio, ratio * ready) if metric.type == "Value" else (ratio / current, ratio)
            )
            is_near = is_tolerated(share, self._behavior, HPA_TOLERANCE)
            stable = self._stabilized(current if is_near else math.ceil(wanted), current, now)
            count = self._limited(stable, current, now)
        count = min(max(count, bounds.low), bounds.high)
        if count != current:
            recent = [each for each in self._changes if now < each[0] + LONGEST_PERIOD_S]
            self._changes = (*recent, (now, count - current))
        return count

    def _stabilized(self, wanted: int, current: int, now: float) -> int:
        up_s = window_of(self._behavior.scale_up, 0)
        down_s = window_of(self._behavior.scale_down, DOWN_WINDOW_S)
        earlier = [each for each in self._advice if now < each[0] + max(up_s, down_s)]
        self._advice = [*earlier, (now, wanted)]
        lowest = min([wanted, *(count for at, count in earlier if now < at + up_s)])
        highest = max([wanted, *(count for at, count in earlier if now < at + down_s)])
        return min(max(current, lowest), highest)

    def _limited(self, count: int, current: int, now: float) -> int:
        if self._behavior == Behavior():
            return min(count, max(2 * current, 4))
        rules = self._behavior.scale_down
        if count > current:
            rules = self._behavior.scale_up or ScalingRules()
            rules = replace(rules, policies=rules.policies or (_FOUR, _DOUBLE))
        return allowed(count, current, rules, self._changes, now)[0]
