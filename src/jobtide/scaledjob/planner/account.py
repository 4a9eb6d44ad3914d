"""Bring the ledger up to date with a snapshot, and say what it then shows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence, Set

import msgspec

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.arithmetic import waiting_work, whole
from jobtide.scaledjob.planner.claims import Claim, spend, unspent
from jobtide.scaledjob.planner.credit import credit
from jobtide.scaledjob.planner.departures import STATUS_LAG_S, total
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.ledger import Ledger, Step
from jobtide.triggers.observation import Observation


class Account(msgspec.Struct, frozen=True, kw_only=True):
    """What the ledger shows after a pass."""

    starting: Mapping[str, float]
    """The claims, by the trigger that asked for the Job."""
    busy: float
    probes: float
    """How many Jobs beyond the work there may be now."""
    unanswered: int
    """The probes that have had their time."""
    silent: Sequence[Claim]
    overdue: Sequence[Claim]
    """The workers whose silence a restart must not forget."""
    unshown: float
    """The claims just ended with no take to show. Negative for takes that ended no claim."""
    recheck_at: float


def advance(
    before: Ledger | None,
    scaled_job: ScaledJob,
    jobs: Iterable[Job],
    queues: Sequence[Observation],
    named: Set[str],
    *,
    jobs_at: float,
    all_read: bool,
) -> tuple[Account, Ledger]:
    """`jobs` hold slots or have just released them. `queues` are those that know what waits.

    `named` are the uids of the pods that hold work.
    """
    step = Step(before or Ledger(revision=scaled_job.revision), scaled_job, jobs, queues, jobs_at)
    if before is None:
        step.resume()
    elif before.revision != scaled_job.revision:
        step.start_over()
    had = unspent(step.claims.takers)
    taken = credit(step, named) + step.close_ended()
    unshown = had - unspent(step.claims.takers) - taken
    step.trim(all_read=all_read)
    return _account(step, unshown), step.ledger


def _account(step: Step, unshown: float) -> Account:
    ledger, claims, probes = step.ledger, step.claims, step.ledger.probes
    # These have taken work, though less than their shares, and no more is being taken.
    spend([claim for claim in step.silent() if claim.left < claim.share], math.inf)
    spare = 0 if step.scaling.min_is_floor else step.scaling.min_replicas
    ledger.wanted = whole(waiting_work(step.queues, step.scaling.calculation) + spare)
    running, silent = claims.running(), step.silent()
    doubted = unspent(silent) + total(probes.hints)
    if not doubted and not ledger.grace.quick:
        # Among slow workers, an answer may have been anyone's take, so it is not saved up.
        probes.allowance = 1
    allowed, next_at = probes.allowed(*step.silence(), step.now)
    probes.most = max(probes.most, min(allowed, doubted))

    # Half the grace leaves time for the mark to be written before a failover needs it.
    marks = [(c, step.grace_ends(c, ledger.grace.least_s / 2)) for c in running]
    times = [at for claim, at in marks if at > step.now and not claim.job.silent]
    due = [c.silent_at for c in running] + [c.ended_at for c in claims.takers if c.left]
    times += [at + step.stale_s for at in due if at > ledger.known_until]
    times.append(next_at if doubted else math.inf)
    if step.waiting and len(running) > len(silent):
        # Without a counter, an arrival between two reads would hide a take.
        times += [q.next_read_at for q in step.queues if q.taken is None and q.has_work]
    account = Account(
        starting=claims.by_trigger(),
        busy=claims.at_work,
        probes=min(allowed, doubted),
        unanswered=step.unanswered(),
        silent=silent,
        overdue=[claim for claim, at in marks if at <= step.now or claim.job.silent],
        unshown=unshown,
        recheck_at=max(min(times), min(step.queues, key=lambda q: q.known_until).next_read_at),
    )
    ledger.claims = claims.settled(ledger.known_until, ledger.grace.seconds + STATUS_LAG_S)
    return account
