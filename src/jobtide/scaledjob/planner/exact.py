"""The `exact` strategy: one Job for each unit of work that no Job is already there for."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence, Set

import msgspec
from msgspec.structs import replace

from jobtide.api.interning import NO_ITEMS, interned
from jobtide.api.scaledjob.model import ScaledJob, Scaling
from jobtide.scaledjob.planner import flicker, silence
from jobtide.scaledjob.planner.account import Account, advance
from jobtide.scaledjob.planner.arithmetic import (
    combine,
    in_jobs,
    total_jobs,
    waiting_jobs,
    waiting_work,
    whole,
)
from jobtide.scaledjob.planner.decision import Creates, Demand, Limit, earliest
from jobtide.scaledjob.planner.departures import Departures
from jobtide.scaledjob.planner.holders import named_pods
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.ledger import Ledger
from jobtide.scaledjob.planner.refill import NEXT_POLL, Refill
from jobtide.scaledjob.planner.slots import Occupancy
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.scaledjob.planner.takes import completed
from jobtide.scaledjob.planner.wording import (
    below_minimum,
    joined,
    needs,
    slots_in_use,
    some,
    spares,
)
from jobtide.triggers.observation import Observation


class ExactMemory(msgspec.Struct, frozen=True, kw_only=True):
    readings: flicker.Readings = {}
    ledger: Ledger | None = None
    departures: Departures = Departures()
    totals: Sequence[Observation] = ()
    """The last pass's counts that include held work."""
    refill: Refill = Refill()

    def retried(self) -> ExactMemory:
        """Probes start over, as they do for a new revision."""
        return replace(self, ledger=self.ledger and replace(self.ledger, revision=""))


class Findings(msgspec.Struct, frozen=True, kw_only=True):
    """What `exact` knows of the Jobs, beside how many more it wants."""

    observations: Sequence[Observation] = ()
    """The readings that it believes."""
    account: Account | None = None
    named: Set[str] = frozenset()
    """The uids of the pods that a trigger names as holding work."""
    limit: Limit | None = None


def demand(
    scaled_job: ScaledJob,
    observations: Sequence[Observation],
    occupancy: Occupancy,
    snapshot: Snapshot,
    memory: ExactMemory,
) -> tuple[Demand, Findings, ExactMemory]:
    scaling, jobs_at = scaled_job.scaling, snapshot.jobs_at
    in_use, released = list(occupancy.in_use.values()), occupancy.released
    observations, readings = flicker.steady(observations, memory.readings)
    totals = [e for e in observations if e.waiting is None]
    queues = [e for e in observations if e.waiting is not None]
    named = named_pods(observations, in_use)
    account, ledger, busy = None, memory.ledger, set(named.values())
    if queues:
        jobs = [*in_use, *(job for job, _ in released)]
        all_read = len(observations) == len(scaled_job.triggers)
        account, ledger = advance(
            ledger, scaled_job, jobs, queues, busy, jobs_at=jobs_at, all_read=all_read
        )
    if any(e.has_work for e in totals) and scaling.calculation in ("sum", "avg"):
        totals, queues, account = list(observations), [], None

    departures = _departures(memory, totals, released, jobs_at, any_read=bool(observations))
    demands, limit = [], silence.limit(account)
    if totals and (any(e.has_work for e in totals) or not any(e.has_work for e in queues)):
        found, departures = _beyond_slots(scaling, totals, len(in_use), departures)
        demands.append(found)
    if account and (any(e.has_work for e in queues) or not demands):
        found = _beyond_starting(scaling, queues, account)
        demands.append(_within_count(found, scaling, queues, in_use, named))
        if demands[-1].jobs < found.jobs - whole(account.probes):
            limit = limit or silence.idle_limit(in_use, busy)
    if not demands:
        demands.append(Demand(0, "no trigger can be read"))
    chosen = (min if scaling.calculation == "min" else max)(demands, key=lambda d: d.jobs)

    refill = Refill()
    if not snapshot.poll:
        # Of several counts, nothing tells which one a Job's work has left.
        active = [e for e in observations if e.has_work]
        unshown = 0.0
        if len(active) == 1:
            unshown = account.unshown if account and active[0] in queues else departures.unshown
        refill = memory.refill.after(
            scaling, observations, occupancy, unshown=unshown, wanted=chosen.jobs, now=jobs_at
        )
    if later := min(whole(refill.withheld), chosen.jobs):
        put_off = some(later, "Job waits for the next poll", "Jobs wait for the next poll")
        chosen = Demand(chosen.jobs - later, joined(chosen.reason, put_off))
    limit = limit or (NEXT_POLL if later and refill.quick else None)

    recheck_at = earliest(flicker.recheck_at(readings), *(d.recheck_at for d in demands))
    minimum = min(scaling.min_replicas, scaling.max_replicas)
    if minimum - len(in_use) > chosen.jobs:
        chosen = Demand(minimum - len(in_use), below_minimum(minimum, len(in_use)))
    return (
        Demand(chosen.jobs, interned(chosen.reason), recheck_at),
        Findings(observations=observations, account=account, named=busy, limit=limit),
        ExactMemory(
            readings=readings or NO_ITEMS,
            ledger=ledger,
            departures=departures,
            totals=tuple(totals),
            refill=refill,
        ),
    )


def _departures(
    memory: ExactMemory,
    totals: Sequence[Observation],
    released: Sequence[tuple[Job, float]],
    now: float,
    *,
    any_read: bool,
) -> Departures:
    lagging = [e for e in totals if e.has_work and not e.level]
    falls = [
        completed(old, e)
        for e in totals
        for old in memory.totals
        if old.trigger == e.trigger and (old.has_work or e.has_work) and not e.level
    ]
    return memory.departures.after(
        [(at, 1) for job, at in released if job.started],
        fall=min(falls, default=0),
        now=now,
        known_until=min([e.known_until for e in lagging], default=math.inf)
        if any_read
        else -math.inf,
    )


def _spare(scaling: Scaling) -> int:
    return 0 if scaling.min_is_floor else scaling.min_replicas


def _beyond_slots(
    scaling: Scaling, totals: Sequence[Observation], slots: int, departures: Departures
) -> tuple[Demand, Departures]:
    """For counts that include held work."""
    # An inactive queue's held work still fills slots.
    parts = [
        (e.total if e.has_work else e.own_held or 0, e.target)
        for e in totals
        if e.has_work or e.own_held
    ]
    work = whole(combine([in_jobs(total, target) for total, target in parts], scaling.calculation))
    short = max(work + _spare(scaling) - slots, 0)
    recheck_at = None
    departures = departures.at_most(short)
    if ended := whole(departures.total):
        slowest = min(
            (e for e in totals if e.has_work and not e.level), key=lambda e: e.known_until
        )
        recheck_at = max(departures.ends[0][0] + slowest.stale_s, slowest.next_read_at)
    reason = joined(
        needs(parts, scaling.calculation, work, "counted"),
        spares(_spare(scaling)),
        slots_in_use(slots),
        some(
            ended,
            "Job that has ended may be in the count",
            "Jobs that have ended may be in the count",
        ),
    )
    return Demand(short - ended, reason, recheck_at), departures


def _beyond_starting(scaling: Scaling, queues: Sequence[Observation], account: Account) -> Demand:
    """For queues that tell what is waiting."""
    active = [e for e in queues if e.has_work]
    parts = [(e.waiting or 0, e.target) for e in active]
    work = waiting_work(queues, scaling.calculation)
    starting = sum(account.starting.values())
    spare = _spare(scaling)
    probes = account.probes if active or spare else 0
    jobs = whole(work + spare + probes - starting)
    reason = joined(
        needs(parts, scaling.calculation, work, "waiting"),
        spares(spare),
        some(probes, "extra Job is allowed as a probe", "extra Jobs are allowed as probes"),
        some(starting, "Job has yet to take work", "Jobs have yet to take work"),
    )
    if jobs > 0 and active and all(e.own_held is not None and e.target > 1 for e in active):
        # A Job that holds fewer items than its target has room for some of those that wait.
        whole_work = whole(combine([total_jobs(e) for e in active], scaling.calculation))
        holding = min(account.busy, sum(e.own_held or 0 for e in active))
        if (enough := whole(whole_work + spare + probes - starting - holding)) < jobs:
            reason += f"; running Jobs have room for the work of {jobs - enough} more"
            jobs = enough

    recheck_at = account.recheck_at if account.recheck_at < math.inf else None
    return Demand(max(jobs, 0), reason, recheck_at)


def _within_count(
    found: Demand,
    scaling: Scaling,
    queues: Sequence[Observation],
    in_use: Sequence[Job],
    named: Mapping[str, str],
) -> Demand:
    """Some servers' counts of held work set a most or a least for the Jobs."""
    jobs, reason = found.jobs, found.reason
    if jobs and all(e.held_until_done for e in queues):
        work = whole(sum([total_jobs(e) for e in queues]))
        able = sum(not (job.pods and all(pod.exited for pod in job.pods)) for job in in_use)
        if (room := max(work + _spare(scaling) - able, 0)) < jobs:
            jobs, reason = room, f"{reason}; the unfinished work leaves room for {room} more"
    stray = [
        in_jobs(e.total - len(named.keys() & (e.holders or ())), e.target)
        for e in queues
        if e.needs_reclaim
        and e.has_work
        and e.own_held
        and not (e.holders and named.keys() >= e.holders)
    ]
    if stray:
        busy = set(named.values())
        unnamed = sum(not any(pod.uid in busy for pod in job.pods) for job in in_use)
        if (short := whole(combine(stray, scaling.calculation)) - unnamed) > jobs:
            jobs, reason = short, f"{reason}; work that no live pod holds needs {short - jobs} more"
    return Demand(jobs, reason, found.recheck_at)


def share_among_triggers(
    count: int,
    scaling: Scaling,
    in_use: Sequence[Job],
    findings: Findings,
) -> Creates:
    """So many new Jobs, shared among the triggers by the work that is not yet provided for."""
    by_trigger = Counter(job.trigger for job in in_use)
    starting: Mapping[str, float] = findings.account.starting if findings.account else {}
    unmet = {
        e.trigger: total_jobs(e) - by_trigger[e.trigger]
        if e.waiting is None
        else waiting_jobs(e) - starting.get(e.trigger, 0)
        for e in findings.observations
        if e.has_work
    }
    return Creates(
        count, unmet, least_first=scaling.calculation == "min", spares=scaling.min_replicas > 0
    )
