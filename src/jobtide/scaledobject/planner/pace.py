"""Slow a change down as an HPA's `behavior` does: by stabilization windows, then by policies."""

from __future__ import annotations

import math

import msgspec

from jobtide.api.scaledobject.schema import ScalingPolicy, ScalingRules

Changes = tuple[tuple[float, int], ...]
"""When the count changed, and by how much."""

LONGEST_PERIOD_S = 1800


class Peak(msgspec.Struct, frozen=True, gc=False):
    """The highest that a number has been of late. Each value stands until the next is added."""

    last: int
    earlier: tuple[tuple[float, int], ...] = ()
    """Falling values above `last`, each with the time until which it stood."""

    def add(self, value: int, window_s: float, now: float) -> Peak:
        if value == self.last and not self.earlier:
            return self
        stood = (*self.earlier, (now, self.last))
        return Peak(value, tuple([(t, v) for t, v in stood if v > value and now < t + window_s]))

    @property
    def value(self) -> int:
        return self.earlier[0][1] if self.earlier else self.last

    def falls_at(self, below: int, window_s: float) -> float | None:
        """When `value` will be under `below`, or else next falls."""
        times = [at for at, value in self.earlier if value >= below] or [
            at for at, _ in self.earlier[:1]
        ]
        return times[-1] + window_s if times else None


def window_of(rules: ScalingRules | None, default_s: float) -> float:
    written = rules.stabilization_window_seconds if rules else None
    return default_s if written is None else written


def allowed(
    goal: int, current: int, rules: ScalingRules | None, changes: Changes, now: float
) -> tuple[int, float | None]:
    """How far the policies let the count go toward `goal`, and when they may allow more."""
    if goal == current or rules is None:
        return goal, None
    if rules.select_policy == "Disabled":
        return current, None
    if not rules.policies:
        return goal, None
    sign = 1 if goal > current else -1
    steps, ends = [], []
    for policy in rules.policies:
        period_s = policy.period_seconds
        recent = [(at, by) for at, by in changes if now < at + period_s]
        start = current - sum(by for _, by in recent)
        steps.append(sign * (_furthest(policy, start, sign) - current))
        ends.append(min((at for at, _ in recent), default=now) + period_s)
    step = max((min if rules.select_policy == "Min" else max)(steps), 0)
    return (goal, None) if step >= abs(goal - current) else (current + sign * step, min(ends))


def _furthest(policy: ScalingPolicy, start: int, sign: int) -> int:
    if policy.type == "Pods":
        return start + sign * policy.value
    if sign > 0:
        # A share of no pods would never grow.
        return math.ceil(max(start, 1) * (100 + policy.value) / 100)
    return start * (100 - policy.value) // 100
