"""Put takes down to workers, and learn from them how long boots take and which probes answer."""

from __future__ import annotations

import math
from collections.abc import Sequence, Set

from jobtide.scaledjob.planner.arithmetic import EPSILON, in_jobs, whole
from jobtide.scaledjob.planner.claims import Claim, spend, unspent
from jobtide.scaledjob.planner.departures import STATUS_LAG_S, total
from jobtide.scaledjob.planner.grace import LONGEST_S
from jobtide.scaledjob.planner.held import unseen_takes
from jobtide.scaledjob.planner.ledger import Step
from jobtide.scaledjob.planner.probes import last_made_at
from jobtide.scaledjob.planner.takes import completed, expectation, measure


def credit(step: Step, named: Set[str]) -> float:
    """Put takes down to the workers that are named, else the oldest.

    Returns the claims that takes and answered probes account for.
    """
    ledger, claims, surplus = step.ledger, step.claims, step.surplus()
    untouched = [c for c in claims.takers if c.left == c.share and c.ready_at < math.inf]
    holders = [c for c in claims.takers if c.pod.uid in named and not c.ended]
    quick, takes = ledger.grace.quick, _measure(step)
    if taken := sum(takes.values()):
        ledger.taken_at = step.now
        _learn(step, untouched, holders, taken, surplus)
    others = [c for c in untouched if c.silent_at > ledger.known_until]
    # An ended worker has had its only chance, and a silent one has let its chances go.
    order = sorted(claims.takers, key=lambda c: (not c.ended, c.silent_at <= ledger.known_until))
    answers = unspent(others)

    for claim in holders:
        owed = max(claim.left - max(claim.share - 1 / step.target, 0), 0)
        left = claim.left - owed
        for trigger, amount in takes.items():
            takes[trigger], owed = max(amount - owed, 0), max(owed - amount, 0)
        claims.move_credit(claim, owed, since=step.before.known_until - STATUS_LAG_S)
        claim.left, claim.credited_at = left, -math.inf
    rest = ledger.banked if step.now - step.before.taken_at < STATUS_LAG_S else 0
    for trigger, amount in takes.items():
        own = [claim for claim in order if claim.job.trigger in (trigger, "")]
        rest += spend(own, amount, credited_at=step.now)
    unstarted = unspent([claim for claim in claims.open.values() if not claim.pod.started])
    ledger.banked = min(spend(order, rest, credited_at=step.now), unstarted)
    if any(queue.own_held is not None for queue in step.queues):
        spend(order, _unseen_takes(step), credited_at=step.now)

    step.set_graces()
    had = unspent(claims.takers)
    if surplus > EPSILON:
        # A sampled length gives hints only while takes go on, and hides a probe's take too.
        unseen = [ledger.flows[q.trigger].hinted for q in step.queues if q.taken is None]
        answers = (answers - unspent(others)) * step.target + sum(unseen)
        _answer(step, others, min(answers, surplus), surplus, quick=quick)
    return taken + had - unspent(claims.takers)


def _measure(step: Step) -> dict[str, float]:
    """The takes since the last pass, by trigger. Hints are noted."""
    ledger, running, takes = step.ledger, step.claims.running(), {}
    was_empty = step.before.waiting_since == math.inf
    due = [c for c in running if c.silent_at > ledger.known_until]
    due = [] if was_empty else due[whole(total(ledger.probes.hints)) :]
    expected = expectation(step.now - due[0].ready_at, ledger.grace) if due else 0
    flows = ledger.flows = dict(ledger.flows)
    for queue in step.queues:
        flow = flows[queue.trigger] = measure(flows.get(queue.trigger), queue, expected)
        taken, hinted = in_jobs(flow.taken, queue.target), in_jobs(flow.hinted, queue.target)
        if hinted and was_empty and not step.waiting:
            # What is written to an empty list and is gone at once went to a spare worker.
            booted = [c for c in running if c.ready_at + ledger.grace.seconds <= step.now]
            sure = min(hinted, unspent(booted))
            taken, hinted = taken + sure, hinted - sure
        if hinted:
            ledger.probes.hints += ((step.now, hinted),)
        if taken:
            takes[queue.trigger] = taken
    return takes


def _learn(
    step: Step, untouched: Sequence[Claim], holders: Sequence[Claim], takes: float, surplus: float
) -> None:
    """Whoever took was still booting at the last reading."""
    ledger, before, old = step.ledger, step.before, step.ledger.grace
    if untouched and any(queue.own_held is not None for queue in step.queues):
        in_doubt, after_s = bool(ledger.held.departures.ends), step.now - untouched[0].ready_at
        ledger.lag = ledger.lag.shown(after_s, step.queues, in_doubt=in_doubt)
    own = [claim for claim in untouched if claim.job.revision == ledger.revision]
    # With no name, all that is sure is that the youngest could have booted no faster.
    youngest = untouched[-max(whole(takes), 1) :]
    takers = [claim for claim in holders if claim.left == claim.share] or youngest
    starts = [claim.ready_at for claim in takers if claim.job.revision == ledger.revision]
    young = unspent([claim for claim in untouched if claim.silent_at > ledger.known_until])
    if own and not holders and not old.known and young > surplus + EPSILON:
        # More than probes have started since the oldest. It is safer to think that it took.
        silent = own[0].silent_at <= ledger.known_until
        since = own[0].ready_at if silent else max(own[0].ready_at, before.taken_at)
        starts += [since] if step.now - since < LONGEST_S / 2 else []
    boots_s = [before.known_until - max(at, before.waiting_since) for at in starts]
    ledger.grace = old.after(boots_s, takes if starts else 0)
    step.set_graces()


def _unseen_takes(step: Step) -> float:
    ledger, flows = step.ledger, step.before.flows
    done = sum([completed(flows[q.trigger].last, q) for q in step.queues if q.trigger in flows])
    unseen, ledger.held = unseen_takes(
        ledger.held,
        step.claims,
        step.queues,
        done=done,
        now=step.jobs_at,
        known_until=ledger.known_until,
    )
    return unseen


def _answer(
    step: Step, others: Sequence[Claim], taken: float, surplus: float, *, quick: bool
) -> None:
    """`others` were not silent, and have just been credited with `taken`."""
    ledger, probes, silent = step.ledger, step.ledger.probes, step.silent()
    if not silent:
        until = last_made_at([claim for claim in others if claim.left < claim.share])
        answered = probes.answer_hints(step.claims.running(), until, taken)
    elif ledger.taken_at < silent[0].silent_at:
        answered = probes.answer_hints(silent, ledger.taken_at, surplus)
    else:
        answered = probes.answer_silence(silent, others, taken)
    if answered:
        # The take may have been the first of the silent ones'. If so, more will follow.
        slow = silent and not quick and silent[0].job.revision == ledger.revision
        probes.widen(step.now + (ledger.grace.least_s if slow and probes.allowance == 1 else 0))
