"""Warn when a count does not behave as `includesHeld` says."""

from __future__ import annotations

import math
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.manifests.problems import Problem
from jobtide.scaledjob.planner.account import Account
from jobtide.scaledjob.planner.jobs import Job
from jobtide.triggers.observation import Observation

# Long enough for someone to see it, after the Jobs that showed it are gone.
_SHOWN_S = 600

_NEVER_FELL = (
    "a worker ran for the whole startup grace and the count never fell; if items stay counted"
    ' until they are done, set includesHeld: "true"; if workers start slowly, raise'
    " scalingStrategy.startupGrace; otherwise see the pods' logs"
)
_BELOW_RUNNING = (
    "the count is below the number of Jobs at work, so new work may wait behind them; if items"
    ' leave the count when they are taken, set includesHeld: "false"'
)


class Suspicion(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    warning: str = ""
    warned_at: float = -math.inf
    sample: tuple[float, float] | None = None
    """A time, and the items that were then counted."""


def review(
    scaled_job: ScaledJob,
    observations: Sequence[Observation],
    account: Account | None,
    in_use: Sequence[Job],
    suspicion: Suspicion,
    now: float,
) -> tuple[tuple[Problem, ...], Suspicion]:
    """Only while all triggers are read and of one kind, or a Job may be at work for another."""
    kinds = {
        "level" if e.level else "total" if e.waiting is None else "queue" for e in observations
    }
    if len(observations) < len(scaled_job.triggers):
        kinds = set()
    if kinds == {"total"}:
        suspicion = _compare(scaled_job, observations, in_use, suspicion, now)
        expected = _BELOW_RUNNING
    else:
        if kinds == {"queue"} and account and account.unanswered:
            suspicion = Suspicion(warning=_NEVER_FELL, warned_at=now)
        expected = _NEVER_FELL
    # A warning of the other kind was answered by a change of the setting.
    if suspicion.warning != expected or now - suspicion.warned_at >= _SHOWN_S:
        return (), suspicion
    return tuple(Problem(f"{t.field}.metadata", expected) for t in scaled_job.triggers), suspicion


def _compare(
    scaled_job: ScaledJob,
    observations: Sequence[Observation],
    in_use: Sequence[Job],
    before: Suspicion,
    now: float,
) -> Suspicion:
    """A Job that ran from well before a count until well after it must have been in that count."""
    margin_s = scaled_job.scaling.startup_grace_s + max(e.stale_s for e in observations)
    if before.sample:
        at, items = before.sample
        if now - at <= margin_s:
            return before
        at_work = sum(
            any(pod.live and (pod.running_since or now) < at - margin_s for pod in job.pods)
            for job in in_use
        )
        if at_work > items + scaled_job.scaling.min_replicas:
            before = Suspicion(warning=_BELOW_RUNNING, warned_at=now)
    return replace(before, sample=(now, sum(e.total / min(e.target, 1) for e in observations)))
