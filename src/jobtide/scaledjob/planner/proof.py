"""Whether a Job of an unproven revision has taken work.

A take that names nobody is put down to every other Job first, so what is left over must be the
canary's. The ledger of `exact` cannot tell this: it guesses the oldest worker, since it needs only
the number of Jobs that are busy, and it does not run under KEDA's strategies.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.arithmetic import EPSILON, in_jobs, total_jobs
from jobtide.scaledjob.planner.holders import named_pods
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.slots import Occupancy
from jobtide.triggers.observation import Observation


class Tally(msgspec.Struct, gc=False):
    """What is known of one Job's takes. Changed only by the pass that made it."""

    job: Job
    owed: float
    """The work, in Jobs, that it may yet take."""
    passed_over: bool
    """Work has waited ever since it was made, and the counters show that none was taken."""
    took_at: float = math.inf
    ended_at: float = math.inf
    since: float = -math.inf
    """When it was first seen."""


class Tallies(msgspec.Struct, frozen=True):
    by_name: Mapping[str, Tally]
    readings: Mapping[str, Observation]
    blind: bool = False
    """The last other Job to succeed did so while work waited, with no take to show for it."""

    @property
    def settled(self) -> bool:
        """No Job that has ended waits for a reading that could show its take."""
        return all(tally.ended_at == math.inf for tally in self.by_name.values())


def count_takes(
    before: Tallies | None,
    scaled_job: ScaledJob,
    occupancy: Occupancy,
    observations: Sequence[Observation],
    on_trial: Callable[[Job], bool],
    now: float,
    *,
    is_first: bool = False,
) -> tuple[Tallies, list[Tally]]:
    """Also returns the tallies that are final, which are handed on no further.

    `is_first` says that no template is proven yet, so there are no other Jobs to compare with.
    """
    last = before.readings if before else {}
    pairs = [(last[e.trigger], e) for e in observations if e.trigger in last]
    all_read = len(observations) == len(scaled_job.triggers)
    has_work = any(e.has_work for e in observations)
    if before:
        tallies = _follow(before.by_name, occupancy, now)
    else:
        tallies = _resume(occupancy, now - scaled_job.scaling.startup_grace_s, has_work, now)
    others = [tally for tally in tallies.values() if not on_trial(tally.job)]
    canaries = [tally for tally in tallies.values() if on_trial(tally.job)]

    left = taken = sum([_taken(old, new) for old, new in pairs])
    for tally in (*others, *canaries):
        if _is_able(tally.job) and (part := min(tally.owed, left)) > EPSILON:
            left, tally.owed = left - part, tally.owed - part
            tally.took_at = min(tally.took_at, now)

    known_until = min([e.known_until for e in observations]) if all_read else -math.inf
    final = [tally for tally in tallies.values() if tally.ended_at <= known_until]
    counted = all_read and all(e.taken is not None for e in observations)
    _correct_guesses(others, canaries, known_until)
    done = [t for t in final if t.job.outcome == "succeeded" and not on_trial(t.job)]
    unseen = any(tally.took_at == math.inf for tally in done)
    blind = unseen and has_work if done else bool(before and before.blind)
    at_work = sum(tally.job.started and tally.ended_at == math.inf for tally in others)
    hidden = any(_may_hide_a_take(old, new, unseen, at_work) for old, new in pairs)
    doubted = (blind or is_first) and any(_may_hide_a_take(e, e, True, 0) for e in observations)
    named = set(named_pods(observations, [tally.job for tally in canaries]).values())
    for tally in canaries:
        # A window's Job has its work from the start.
        assumed = tally.job.started and (hidden or scaled_job.once_per_window)
        assumed |= doubted and tally.job.outcome == "succeeded"
        if assumed or any(pod.uid in named for pod in tally.job.pods):
            tally.took_at = min(tally.took_at, now)
        tally.passed_over &= counted and has_work and not taken and tally.took_at == math.inf
    ongoing = {name: tally for name, tally in tallies.items() if tally.ended_at > known_until}
    if not all_read:
        # Takes cannot be told apart across an outage, and the tallies must not pile up.
        ongoing = {name: tally for name, tally in ongoing.items() if tally.ended_at == math.inf}
        final = [tally for name, tally in tallies.items() if name not in ongoing]
    return Tallies(ongoing, {**last, **{e.trigger: e for e in observations}}, blind), final


def _resume(occupancy: Occupancy, late: float, has_work: bool, now: float) -> dict[str, Tally]:
    """With no past to go by, a Job that is past its grace while work waits is busy."""
    tallies = {}
    for name, job in occupancy.in_use.items():
        starts = [pod.running_since for pod in job.pods if pod.running_since is not None]
        busy = has_work and not job.silent and min(starts, default=math.inf) <= late
        tallies[name] = Tally(job, 0, False, now) if busy else Tally(job, 1, False)
    return tallies


def _follow(before: Mapping[str, Tally], occupancy: Occupancy, now: float) -> dict[str, Tally]:
    tallies = {name: replace(tally) for name, tally in before.items()}
    ended = {job.name: job for job, _ in occupancy.released}
    for name, job in (ended | dict(occupancy.in_use)).items():
        tally = tallies.setdefault(name, Tally(job, 1, True, since=now))
        # A worker that starts again takes again.
        tally.owed = 1 if _runs(job) > _runs(tally.job) else tally.owed
        tally.job = job
    for name, tally in tallies.items():
        if name not in occupancy.in_use:
            tally.ended_at = min(tally.ended_at, now)
    return tallies


def _correct_guesses(others: list[Tally], canaries: list[Tally], known_until: float) -> None:
    """A take that two Jobs could have made is put down to the older, which may prove wrong.

    Another Job that succeeds with no take made the one that a Job beside it was given, and that
    Job has yet to take. A canary's success proves nothing while one beside it may have its take.
    """
    for ended in [t for t in others if t.job.outcome == "succeeded" and t.ended_at <= known_until]:
        beside = [t for t in others if t.ended_at > known_until and ended.since <= t.took_at]
        if ended.took_at == math.inf and (took := [t for t in beside if t.took_at < math.inf]):
            _swap(ended, took[0])
    for ended in [t for t in canaries if t.job.outcome == "succeeded" and t.took_at < math.inf]:
        beside = [t for t in canaries if t.job.outcome != "succeeded" and t.since <= ended.took_at]
        if lacking := [t for t in beside if t.took_at == math.inf and t.job.started]:
            _swap(ended, lacking[0])


def _swap(one: Tally, other: Tally) -> None:
    one.owed, other.owed = other.owed, one.owed
    one.took_at, other.took_at = other.took_at, one.took_at


def _runs(job: Job) -> int:
    return sum([pod.restarts for pod in job.pods]) + (job.failed if job.unfinished else 0)


def _is_able(job: Job) -> bool:
    """A take can be seen before its pod's start is."""
    return job.started or not (job.suspended or job.stuck or any(pod.stuck for pod in job.pods))


def _taken(old: Observation, new: Observation) -> float:
    """In Jobs. Where a count includes held work, a take shows only once the work is done."""
    if old.waiting is None or new.waiting is None:
        seen = 0 if new.level else old.total - new.total
    else:
        seen = old.waiting - new.waiting
    if old.taken is not None and new.taken is not None:
        seen = max(seen, new.taken - old.taken + (new.hints or 0) - (old.hints or 0))
    elif new.waiting == old.waiting == 0 and None not in (old.checkpoint, new.checkpoint):
        # A message that goes straight to a blocked worker is never in the count.
        seen = new.target * (old.checkpoint != new.checkpoint)
    return in_jobs(max(seen, (new.own_held or 0) - (old.own_held or 0), 0), new.target)


def _may_hide_a_take(old: Observation, new: Observation, unseen: bool, at_work: int) -> bool:
    """Whether work is there for a canary, and this trigger could not show it being taken.

    `unseen` says that another Job has just succeeded with no take to show for it.
    """
    if not new.has_work or new.taken is not None or new.holders:
        return False
    if new.waiting is None:
        return total_jobs(new) > at_work
    return unseen or new.total > old.total
