"""Slow creation while Jobs keep failing, or keep succeeding with nothing done."""

from __future__ import annotations

import math
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.arithmetic import total_jobs, whole
from jobtide.scaledjob.planner.jobs import Job
from jobtide.triggers.observation import Observation

THRESHOLD = 3
FIRST_DELAY_S = 1
LONGEST_DELAY_S = 300
# A Job that outlives every failure twice over is working; this covers timestamps in whole seconds.
_THRIVING_MARGIN_S = 2
# With nothing to do, a spare worker that waits this long before it exits is behaving well.
_IDLE_RUN_S = 5

_IDLE = (
    "Jobs keep ending while the backlog stands still. They are replaced only once per"
    " pollingInterval, until it moves or jobTargetRef changes; see their pods' logs"
)


class FailureStreak(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One unbroken run of Jobs that failed."""

    failures: int = 0
    first_created_at: float = math.inf
    last_created_at: float = -math.inf
    longest_run_s: float = 0
    widest: int = 0
    """The most Jobs that were wanted or on trial at once."""
    lone: bool = True
    """There was never more than one Job's work, so a single bad message explains it all."""
    proven: bool = False
    """At some point every Job that was tried had failed."""
    delay_s: float = FIRST_DELAY_S
    since: float = 0


class Backoff(msgspec.Struct, frozen=True, kw_only=True):
    since: tuple[str, ...] = ()
    """The revisions and the retry that it holds for."""
    streak: FailureStreak | None = None
    idlers: int = 0
    """Quick successes since the backlog last moved."""
    marks: tuple[tuple[str, float, float | None], ...] = ()
    """Each trigger, with its last total and `taken`."""
    moved_at: float = -math.inf
    unjudged: tuple[tuple[Job, float], ...] = ()
    """Quick successes, each with its end, that a lagging count may yet vouch for."""

    @property
    def in_force(self) -> bool:
        return self.streak is not None or self.idlers >= THRESHOLD


class Throttle(msgspec.Struct, frozen=True, gc=False):
    jobs: int
    reason: str = ""
    recheck_at: float | None = None


def advance(
    before: Backoff,
    scaled_job: ScaledJob,
    observations: Sequence[Observation],
    in_use: Sequence[Job],
    finished: Sequence[Job],
    wanted: int,
    now: float,
    *,
    revision: str,
    poll: bool,
    acting: bool,
) -> tuple[Throttle, Backoff]:
    """`finished` are the Jobs that reached an outcome since the last pass.

    Only those of `revision` are judged, so that a canary does not slow the proven template.
    A pass that is not `acting` creates nothing, whatever is `wanted`, so it spends no trial.
    """
    if before.since != (since := (revision, scaled_job.revision, scaled_job.retry)):
        before = Backoff(since=since, marks=before.marks, moved_at=before.moved_at)
    streak, unjudged, moved_at = before.streak, list(before.unjudged), before.moved_at
    idlers = before.idlers
    marks = {trigger: (total, taken) for trigger, total, taken in before.marks}
    if any(_moved(marks.get(e.trigger), e) for e in observations):
        moved_at, idlers, unjudged = now, 0, []

    backlog = whole(sum([total_jobs(e) for e in observations]))
    for job in sorted(finished, key=lambda job: job.finished_at or now):
        if job.revision != revision or job.disrupted or job.manual:
            continue
        # A count that is capped stands still under real work too, so only a short run is suspect.
        quick = _run_s(job, now) < (scaled_job.scaling.startup_grace_s if backlog else _IDLE_RUN_S)
        level = any(e.level and e.has_work for e in observations)
        if job.outcome == "failed":
            streak = _add_failure(streak, job, now)
        elif quick and moved_at < job.created_at and observations and not level:
            streak = None
            unjudged.append((job, now))
        else:
            streak, idlers = None, 0
    # Every Job's end is seen before the read, so a count with no lag judges it at once.
    for job, ended_at in tuple(unjudged) if observations else ():
        if all(e.known_until >= min(ended_at, job.finished_at or now) for e in observations):
            idlers += 1
            unjudged.remove((job, ended_at))

    throttle = Throttle(wanted)
    if streak:
        throttle, streak = _throttle(streak, in_use, wanted, backlog, now, acting)
    if idlers >= THRESHOLD and not throttle.reason:
        # As `default` would. A count that stands still may be true, and the Jobs at real work.
        throttle = Throttle(wanted * poll, _IDLE)
    marks |= {e.trigger: (e.total, e.taken) for e in observations}
    return throttle, Backoff(
        since=before.since,
        streak=streak,
        idlers=idlers,
        marks=tuple([(trigger, *mark) for trigger, mark in marks.items()]),
        moved_at=moved_at,
        unjudged=tuple(unjudged),
    )


def _moved(mark: tuple[float, float | None] | None, now: Observation) -> bool:
    if mark is None:
        return False
    total, taken = mark
    if taken is None or now.taken is None or not total:
        return now.total != total or now.taken != taken
    return now.taken != taken or now.total < total


def _run_s(job: Job, until: float) -> float:
    starts = [pod.running_since for pod in job.pods if pod.running_since is not None]
    return (job.finished_at or until) - min(starts, default=job.created_at)


def _add_failure(streak: FailureStreak | None, job: Job, now: float) -> FailureStreak:
    old = streak or FailureStreak()
    return replace(
        old,
        failures=old.failures + 1,
        first_created_at=min(old.first_created_at, job.created_at),
        last_created_at=max(old.last_created_at, job.created_at),
        longest_run_s=max(old.longest_run_s, _run_s(job, now)),
        since=now,
    )


def _throttle(
    streak: FailureStreak,
    in_use: Sequence[Job],
    wanted: int,
    backlog: int,
    now: float,
    acting: bool,
) -> tuple[Throttle, FailureStreak | None]:
    on_trial = [j for j in in_use if j.created_at >= streak.first_created_at and j.unfinished]
    starts = [
        pod.running_since
        for job in on_trial
        for pod in job.pods
        if pod.running_since is not None and pod.live
    ]
    thrives_at = min(starts, default=math.inf) + 2 * streak.longest_run_s + _THRIVING_MARGIN_S
    width = wanted + len(on_trial)
    lone = min(width, backlog) <= 1
    if thrives_at <= now or (streak.proven and streak.lone and not lone):
        return Throttle(wanted), None
    count = streak.failures
    streak = replace(
        streak,
        widest=max(streak.widest, width),
        lone=streak.lone and lone,
        proven=streak.proven or (count >= THRESHOLD and (lone or not on_trial)),
    )
    # While others may yet do well, a few failures among them prove nothing.
    if not streak.proven and count < max(streak.widest - 1, 0) + THRESHOLD:
        return Throttle(wanted), streak

    # A trial that never starts must not hold up the next for ever.
    trials = [job for job in on_trial if job.created_at >= streak.last_created_at]
    due = max([streak.since + streak.delay_s, *(j.created_at + LONGEST_DELAY_S for j in trials)])
    # While one of two holds a poison message, the other can reach the work behind it.
    jobs = min(wanted, 1 if lone else 2) if acting and due <= now else 0
    if jobs:
        streak = replace(streak, since=now, delay_s=min(streak.delay_s * 2, LONGEST_DELAY_S))
        due = now + streak.delay_s
    reason = (
        f"Jobs keep failing, so {'one is' if lone else 'two are'} tried at a time until one makes"
        f" progress or jobTargetRef changes. The wait between tries is now {streak.delay_s:g} s,"
        f" and doubles up to {LONGEST_DELAY_S} s. See their pods' logs; if one message makes them"
        " fail, have the queue dead-letter it"
    )
    recheck_at = min(due if acting and wanted else math.inf, thrives_at)
    return Throttle(jobs, reason, None if recheck_at == math.inf else recheck_at), streak
