"""Whether a Job of an unproven revision has taken work.

A take that names nobody is put down to every other Job first, a share each, so what is left over
must be the canary's. Where the other Jobs show that this does not add up, because they take more
(`blurred`) or their takes do not show (`blind`), only a canary's success proves anything.

The ledger of `exact` cannot tell this: it guesses the oldest worker, since it needs only the number
of Jobs that are busy, and it does not run under KEDA's strategies.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.arithmetic import EPSILON
from jobtide.scaledjob.planner.evidence import Evidence
from jobtide.scaledjob.planner.holders import named_pods
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.slots import Occupancy
from jobtide.triggers.observation import Observation


class Tally(msgspec.Struct, gc=False):
    """What is known of one Job's takes. Changed only by the pass that made it."""

    job: Job
    passed_over: bool
    """Work has waited for it ever since it was made, and the counts have stood still."""
    took: float = 0
    """The work, in Jobs, that is put down to its worker's latest run."""
    took_at: float = math.inf
    certain: bool = False
    """It was named as holding work, or took some while no other Job could."""
    blurred: bool = False
    """More was taken in its time than a share for each Job, so what is left over tells little."""
    since: float = -math.inf
    """When it was first seen."""
    ended_at: float = math.inf


class Tallies(msgspec.Struct, frozen=True):
    by_name: Mapping[str, Tally]
    readings: Mapping[str, Observation]
    one_each: bool = False
    """Workers take less than the triggers' targets, so a Job's share is taken to be one item."""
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
    evidence = Evidence.since(before.readings if before else {}, observations)
    if before:
        tallies = _follow(before.by_name, occupancy, now)
    else:
        late = now - scaled_job.scaling.startup_grace_s
        before, tallies = Tallies({}, {}), _resume(occupancy, evidence, on_trial, late, now)
    others = [tally for tally in tallies.values() if not on_trial(tally.job)]
    canaries = [tally for tally in tallies.values() if on_trial(tally.job)]
    all_read = len(observations) == len(scaled_job.triggers)
    # Takes cannot be told apart across an outage, and the tallies must not pile up.
    known_until = min([e.known_until for e in observations]) if all_read else now

    named = set(named_pods(observations, [tally.job for tally in canaries]).values())
    holding = [tally for tally in canaries if any(pod.uid in named for pod in tally.job.pods)]
    one_each = before.one_each
    if taken := evidence.taken:
        able = [[tally for tally in some if _is_able(tally.job)] for some in (others, canaries)]
        room = sum(max(evidence.item - tally.took, 0) for some in able for tally in some)
        one_each &= taken <= room + EPSILON
        _share_out(taken, evidence.item if one_each else 1, holding, able[0], able[1], now)
    done = [t for t in others if t.ended_at <= known_until and t.job.outcome == "succeeded"]
    _correct_guesses(done, [t for t in others if t.ended_at > known_until], canaries)

    at_work = sum(tally.job.started and tally.ended_at == math.inf for tally in others)
    has_work, hidden = evidence.has_work_beside(at_work), evidence.may_hide_a_take(at_work)
    blind = has_work and any(t.took_at == math.inf for t in done) if done else before.blind
    trusts_success = (blind or is_first) and has_work and not evidence.counted
    for tally in canaries:
        job = tally.job
        # A window's Job has its work from the start.
        tally.certain |= scaled_job.once_per_window and job.started
        tally.certain |= any(tally is each for each in holding)
        took = tally.certain or (trusts_success and job.outcome == "succeeded")
        tally.passed_over &= all_read and has_work and evidence.stands_still and not took
        if took or (hidden and job.started):
            tally.took_at = min(tally.took_at, now)
    return Tallies(
        by_name={name: tally for name, tally in tallies.items() if tally.ended_at > known_until},
        readings={e.trigger: e for e in observations},
        one_each=one_each or any(tally.took < 1 - EPSILON for tally in done),
        blind=blind,
    ), [tally for tally in tallies.values() if tally.ended_at <= known_until]


def _share_out(
    taken: float,
    share: float,
    named: Sequence[Tally],
    others: Sequence[Tally],
    canaries: Sequence[Tally],
    now: float,
) -> None:
    for tally in (*named, *others, *canaries):
        if (part := min(share - tally.took, taken)) > EPSILON:
            taken, tally.took = taken - part, tally.took + part
            tally.took_at = min(tally.took_at, now)
    for tally in others:
        tally.blurred |= taken > EPSILON
    for tally in canaries:
        tally.blurred |= any(other.blurred for other in others)
        tally.certain |= not others and len(canaries) == 1


def _correct_guesses(done: list[Tally], others: list[Tally], canaries: list[Tally]) -> None:
    """A take that two Jobs could have made is put down to the older, which may prove wrong.

    Another Job that is `done` with no take made the one that a Job beside it was given, and that
    Job has yet to take. A canary's success proves nothing while one beside it may have its take.
    """
    for ended in [t for t in done if t.took_at == math.inf]:
        if took := [t for t in others if ended.since <= t.took_at < math.inf]:
            _swap(ended, took[0])
    for ended in [t for t in canaries if t.job.outcome == "succeeded" and t.took_at < math.inf]:
        beside = [t for t in canaries if t.job.outcome != "succeeded" and t.since <= ended.took_at]
        if lacking := [t for t in beside if t.took_at == math.inf and t.job.started]:
            _swap(ended, lacking[0])


def _swap(one: Tally, other: Tally) -> None:
    one.took, other.took = other.took, one.took
    one.took_at, other.took_at = other.took_at, one.took_at


def _resume(
    occupancy: Occupancy,
    evidence: Evidence,
    on_trial: Callable[[Job], bool],
    late: float,
    now: float,
) -> dict[str, Tally]:
    """With no past to go by, a Job that is past its grace while work waits is busy.

    A canary that hangs looks the same, so where takes are counted it is left to the next to tell.
    """
    has_work = evidence.has_work_beside(sum(job.started for job in occupancy.in_use.values()) - 1)
    tallies = {}
    for name, job in occupancy.in_use.items():
        starts = [pod.running_since for pod in job.pods if pod.running_since is not None]
        busy = has_work and not job.silent and min(starts, default=math.inf) <= late
        busy = busy and not (evidence.counted and on_trial(job))
        tallies[name] = Tally(job, False, took=1, took_at=now) if busy else Tally(job, False)
    return tallies


def _follow(before: Mapping[str, Tally], occupancy: Occupancy, now: float) -> dict[str, Tally]:
    tallies = {name: replace(tally) for name, tally in before.items()}
    ended = {job.name: job for job, _ in occupancy.released}
    for name, job in (ended | dict(occupancy.in_use)).items():
        tally = tallies.setdefault(name, Tally(job, True, since=now))
        # A worker that starts again takes again, and none takes before it starts.
        too_soon = not (tally.job.started or tally.certain) and tally.took_at < _began_after(job)
        if too_soon or _runs(job) > _runs(tally.job):
            tally.took, tally.took_at = 0, math.inf
        tally.job = job
    for name, tally in tallies.items():
        if name not in occupancy.in_use:
            tally.ended_at = min(tally.ended_at, now)
    return tallies


def _began_after(job: Job) -> float:
    """A start is rounded up to the second. An init container may have taken work before it."""
    starts = [p.began_at or p.running_since for p in job.pods]
    return min([at for at in starts if at is not None], default=-math.inf) - 1


def _runs(job: Job) -> int:
    return sum([pod.restarts for pod in job.pods]) + (job.failed if job.unfinished else 0)


def _is_able(job: Job) -> bool:
    """A take can be seen before its pod's start is."""
    return job.started or not (job.suspended or job.stuck or any(pod.stuck for pod in job.pods))
