"""From counts to Jobs."""

from __future__ import annotations

import math
from collections.abc import Sequence

from jobtide.api.scaledjob.model import Calculation
from jobtide.triggers.observation import Observation

EPSILON = 1e-6
"""Sums of fractions of a Job must not round up to one Job more."""

# Far above any maxReplicaCount, and low enough for sums of it to stay finite and whole.
_MOST_JOBS = 1e12


def combine(values: Sequence[float], calculation: Calculation) -> float:
    if not values:
        return 0
    if calculation == "max":
        return max(values)
    if calculation == "min":
        return min(values)
    return sum(values) / (len(values) if calculation == "avg" else 1)


def total_jobs(seen: Observation) -> float:
    return in_jobs(seen.total, seen.target)


def waiting_jobs(seen: Observation) -> float:
    return in_jobs(seen.waiting or 0, seen.target)


def waiting_work(queues: Sequence[Observation], calculation: Calculation) -> float:
    """In Jobs."""
    return combine([waiting_jobs(e) for e in queues if e.has_work], calculation)


def in_jobs(items: float, target: float) -> float:
    """Finite, however large the count or small the target."""
    return within(items / target, _MOST_JOBS)


def whole(jobs: float) -> int:
    return math.ceil(within(jobs, _MOST_JOBS) - EPSILON)


def within(value: float, bound: float) -> float:
    return bound if value > bound else -bound if value < -bound else value
