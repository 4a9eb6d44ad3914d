"""Which Jobs are still starting: the part of the waiting work that is already spoken for.

Everything is measured in Jobs. Each run of a worker has a claim on a share of one Job's work.

    blocked   It cannot take: it has not started, or it is stuck.      It keeps its claim.
    starting  It runs, within its grace.                               It keeps its claim.
    silent    It runs past its grace while work waits.                 It keeps its claim.
    busy      It is named as a holder, or a take was put down to it.   Its claim is spent.

The invariant: a Job is started only while the claims are fewer than the waiting work, the spare
workers and at most three probes. Time ends no claim of a worker that has taken nothing. That takes
a take, the end of its run, a queue with no work left for it, or a probe that takes in its place.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence, Set

import msgspec
from msgspec.structs import replace

from jobtide.planner.claims import Claim, Claims, follow, spend, unspent
from jobtide.planner.departures import STATUS_LAG_S, total
from jobtide.planner.evidence import EPSILON, Evidence, waiting_work, whole
from jobtide.planner.grace import LONGEST_S, Grace
from jobtide.planner.held import Held, unseen_takes
from jobtide.planner.lag import Lag
from jobtide.planner.probes import MOST_UNANSWERED, Probes, last_made_at
from jobtide.planner.snapshot import Job
from jobtide.planner.takes import Flow, completed, expectation, measure
from jobtide.spec.model import ScaledJob

# Shorter, and a spare worker that polls its queue is doubted before it has looked.
_LOOKS_WITHIN_S = 5


class Ledger(msgspec.Struct, kw_only=True):
    """What one pass hands to the next. Changed only by the pass that made it."""

    revision: str
    claims: Claims = msgspec.field(default_factory=Claims)
    grace: Grace = Grace()
    probes: Probes = msgspec.field(default_factory=Probes)
    flows: Mapping[str, Flow] = {}
    held: Held = Held()
    lag: Lag = Lag()
    banked: float = 0
    """Takes that no started pod could explain."""
    wanted: float = math.inf
    """The claims that the waiting work and the spare workers call for."""
    waiting_since: float = -math.inf
    """Infinite while nothing waits."""
    known_until: float = -math.inf
    taken_at: float = -math.inf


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
    """The claims that have just ended with no take to show for them."""
    recheck_at: float


def advance(
    before: Ledger | None,
    scaled_job: ScaledJob,
    jobs: Iterable[Job],
    queues: Sequence[Evidence],
    named: Set[str],
    *,
    jobs_at: float,
    all_read: bool,
) -> tuple[Account, Ledger]:
    """`jobs` hold slots or have just released them. `queues` are those that know what waits.

    `named` are the uids of the pods that hold work.
    """
    step = _Step(before or Ledger(revision=scaled_job.revision), scaled_job, jobs, queues, jobs_at)
    if before is None:
        step.resume()
    elif before.revision != scaled_job.revision:
        step.start_over()
    had = unspent(step.claims.takers)
    taken = step.credit(named) + step.close_ended()
    unshown = max(had - unspent(step.claims.takers) - taken, 0)
    step.trim(all_read=all_read)
    return step.account(unshown), step.ledger


def unread(ledger: Ledger | None) -> Ledger | None:
    """For when the triggers are closed, after which their counters may start again."""
    if ledger is None:
        return None
    flows = {name: Flow(replace(flow.last, taken=None)) for name, flow in ledger.flows.items()}
    return replace(ledger, flows=flows)


class _Step:
    """One pass over the ledger."""

    def __init__(
        self,
        before: Ledger,
        scaled_job: ScaledJob,
        jobs: Iterable[Job],
        queues: Sequence[Evidence],
        jobs_at: float,
    ) -> None:
        scaling = self.scaling = scaled_job.scaling
        self.before, self.queues, self.jobs_at = before, queues, jobs_at
        self.now = max([queue.at for queue in queues])
        self.target = max([queue.target for queue in queues])
        self.waiting = sum([(queue.waiting or 0) / queue.target for queue in queues])
        slack_s = before.lag.slack_s(queues)
        self.stale_s = max([queue.stale_s for queue in queues]) - slack_s
        conditions = scaling.pending_conditions
        self.claims = follow(
            jobs, before.claims, conditions=conditions, target=self.target, now=jobs_at
        )
        grace = before.grace if before.revision == scaled_job.revision else Grace()
        self.ledger = replace(
            before,
            revision=scaled_job.revision,
            claims=self.claims,
            grace=replace(grace, least_s=scaling.startup_grace_s),
            probes=replace(before.probes),
            waiting_since=min(before.waiting_since, self.now) if self.waiting else math.inf,
            known_until=min([queue.known_until for queue in queues]) + slack_s,
        )
        self._set_graces()

    def resume(self) -> None:
        """After a restart, a Job past its grace is busy unless it was marked."""
        spend([claim for claim in self._silent() if not claim.job.silent], math.inf)
        if any(claim.job.silent for claim in self.claims.takers):
            self.ledger.probes.most = MOST_UNANSWERED

    def start_over(self) -> None:
        """Give up on the probes that are unanswered, so that new ones can be tried."""
        spend(self._silent(), self._surplus())
        self.ledger.probes = Probes(not_before=self.now, most=self.ledger.probes.most)

    def credit(self, named: Set[str]) -> float:
        """Put takes down to the workers that are named, else the oldest.

        Returns the claims that takes and answered probes account for.
        """
        ledger, claims, surplus = self.ledger, self.claims, self._surplus()
        untouched = [c for c in claims.takers if c.left == c.share and c.ready_at < math.inf]
        holders = [c for c in claims.takers if c.pod.uid in named and not c.ended]
        quick, takes = ledger.grace.quick, self._measure()
        if taken := sum(takes.values()):
            ledger.taken_at = self.now
            self._learn(untouched, holders, taken, surplus)
        others = [c for c in untouched if c.silent_at > ledger.known_until]
        # An ended worker has had its only chance, and a silent one has let its chances go.
        order = sorted(
            claims.takers, key=lambda c: (not c.ended, c.silent_at <= ledger.known_until)
        )
        answers = unspent(others)

        for claim in holders:
            owed = max(claim.left - max(claim.share - 1 / self.target, 0), 0)
            left = claim.left - owed
            for trigger, amount in takes.items():
                takes[trigger], owed = max(amount - owed, 0), max(owed - amount, 0)
            claims.move_credit(claim, owed, since=self.before.known_until - STATUS_LAG_S)
            claim.left, claim.credited_at = left, -math.inf
        rest = ledger.banked if self.now - self.before.taken_at < STATUS_LAG_S else 0
        for trigger, amount in takes.items():
            own = [claim for claim in order if claim.job.trigger in (trigger, "")]
            rest += spend(own, amount, credited_at=self.now)
        unstarted = unspent([claim for claim in claims.open.values() if not claim.pod.started])
        ledger.banked = min(spend(order, rest, credited_at=self.now), unstarted)
        if any(queue.held is not None for queue in self.queues):
            spend(order, self._unseen_takes(), credited_at=self.now)

        self._set_graces()
        had = unspent(claims.takers)
        if surplus > EPSILON:
            # A sampled length gives hints only while takes go on, and hides a probe's take too.
            unseen = [ledger.flows[q.trigger].hinted for q in self.queues if q.taken is None]
            answers = (answers - unspent(others)) * self.target + sum(unseen)
            self._answer(others, min(answers, surplus), surplus, quick=quick)
        return taken + had - unspent(claims.takers)

    def close_ended(self) -> float:
        """End the claims of ended workers, once a reading is recent enough to show their takes.

        Returns the hints that they bear out.
        """
        ledger, claims, hinted, worked = self.ledger, self.claims, 0.0, False
        for claim in claims.takers:
            if claim.ended_at <= ledger.known_until:
                if claim.succeeded:
                    in_time = claim.ended_at < claim.ready_at + ledger.grace.seconds
                    if claim.left and in_time and ledger.held.amount < claims.at_work - EPSILON:
                        # It may have been quicker than a worker that started before it.
                        claims.move_credit(claim, claim.left, since=claim.ready_at)
                    worked |= claim.left < claim.share
                    hinted += ledger.probes.use_hints(claim.left)
                claim.left = 0
        if worked and self._unanswered() == MOST_UNANSWERED:
            self.start_over()
        return hinted

    def trim(self, *, all_read: bool) -> None:
        """Workers beyond the work that have run either took theirs unseen, or have none."""
        probes, least, work = self.ledger.probes, self.scaling.min_replicas, whole(self.waiting)
        room = max(work, least) if self.scaling.min_is_floor else work + least
        # A worker that has only just started has hidden no take.
        booted_by = self.now - self.ledger.grace.longest_boot_s / 2
        booted = unspent([c for c in self.claims.running() if c.ready_at <= booted_by])
        probes.use_hints(total(probes.hints) - min(booted, room))
        if not all_read:
            return
        if not work:
            probes.most, probes.allowance = min(probes.most, total(probes.hints)), 1
        ran = [c for c in self.claims.takers if c.pod.running_since is not None or c.ended]
        spend(ran, unspent(ran) - room - probes.most)

    def account(self, unshown: float) -> Account:
        ledger, claims, probes = self.ledger, self.claims, self.ledger.probes
        # These have taken work, though less than their shares, and no more is being taken.
        spend([claim for claim in self._silent() if claim.left < claim.share], math.inf)
        spare = 0 if self.scaling.min_is_floor else self.scaling.min_replicas
        ledger.wanted = whole(waiting_work(self.queues, self.scaling.calculation) + spare)
        running, silent = claims.running(), self._silent()
        doubted = unspent(silent) + total(probes.hints)
        if not doubted and not ledger.grace.quick:
            # Among slow workers, an answer may have been anyone's take, so it is not saved up.
            probes.allowance = 1
        allowed, next_at = probes.allowed(*self._silence(), self.now)
        probes.most = max(probes.most, min(allowed, doubted))

        # Half the grace leaves time for the mark to be written before a failover needs it.
        marks = [(c, self._grace_ends(c, ledger.grace.least_s / 2)) for c in running]
        times = [at for claim, at in marks if at > self.now and not claim.job.silent]
        due = [c.silent_at for c in running] + [c.ended_at for c in claims.takers if c.left]
        times += [at + self.stale_s for at in due if at > ledger.known_until]
        times.append(next_at if doubted else math.inf)
        if self.waiting and len(running) > len(silent):
            # Without a counter, an arrival between two reads would hide a take.
            times += [q.next_read_at for q in self.queues if q.taken is None and q.active]
        account = Account(
            starting=claims.by_trigger(),
            busy=claims.at_work,
            probes=min(allowed, doubted),
            unanswered=self._unanswered(),
            silent=silent,
            overdue=[claim for claim, at in marks if at <= self.now or claim.job.silent],
            unshown=unshown,
            recheck_at=max(min(times), min(self.queues, key=lambda q: q.known_until).next_read_at),
        )
        claims.settle(ledger.known_until, ledger.grace.seconds + STATUS_LAG_S)
        return account

    def _measure(self) -> dict[str, float]:
        """The takes since the last pass, by trigger. Hints are noted."""
        ledger, running, takes = self.ledger, self.claims.running(), {}
        was_empty = self.before.waiting_since == math.inf
        due = [c for c in running if c.silent_at > ledger.known_until]
        due = [] if was_empty else due[whole(total(ledger.probes.hints)) :]
        expected = expectation(self.now - due[0].ready_at, ledger.grace) if due else 0
        flows = ledger.flows = dict(ledger.flows)
        for queue in self.queues:
            flow = flows[queue.trigger] = measure(flows.get(queue.trigger), queue, expected)
            taken, hinted = flow.taken / queue.target, flow.hinted / queue.target
            if hinted and was_empty and not self.waiting:
                # What is written to an empty list and is gone at once went to a spare worker.
                booted = [c for c in running if c.ready_at + ledger.grace.seconds <= self.now]
                sure = min(hinted, unspent(booted))
                taken, hinted = taken + sure, hinted - sure
            if hinted:
                ledger.probes.hints += ((self.now, hinted),)
            if taken:
                takes[queue.trigger] = taken
        return takes

    def _learn(
        self, untouched: Sequence[Claim], holders: Sequence[Claim], takes: float, surplus: float
    ) -> None:
        """Whoever took was still booting at the last reading."""
        ledger, before, old = self.ledger, self.before, self.ledger.grace
        if untouched and any(queue.held is not None for queue in self.queues):
            in_doubt, after_s = bool(ledger.held.departures.ends), self.now - untouched[0].ready_at
            ledger.lag = ledger.lag.shown(after_s, self.queues, in_doubt=in_doubt)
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
            starts += [since] if self.now - since < LONGEST_S / 2 else []
        boots_s = [before.known_until - max(at, before.waiting_since) for at in starts]
        ledger.grace = old.after(boots_s, takes if starts else 0)
        self._set_graces()

    def _unseen_takes(self) -> float:
        ledger, flows = self.ledger, self.before.flows
        done = sum([completed(flows[q.trigger].last, q) for q in self.queues if q.trigger in flows])
        unseen, ledger.held = unseen_takes(
            ledger.held,
            self.claims,
            self.queues,
            done=done,
            now=self.jobs_at,
            known_until=ledger.known_until,
        )
        return unseen

    def _answer(
        self, others: Sequence[Claim], taken: float, surplus: float, *, quick: bool
    ) -> None:
        """`others` were not silent, and have just been credited with `taken`."""
        ledger, probes, silent = self.ledger, self.ledger.probes, self._silent()
        if not silent:
            until = last_made_at([claim for claim in others if claim.left < claim.share])
            answered = probes.answer_hints(self.claims.running(), until, taken)
        elif ledger.taken_at < silent[0].silent_at:
            answered = probes.answer_hints(silent, ledger.taken_at, surplus)
        else:
            answered = probes.answer_silence(silent, others, taken)
        if answered:
            # The take may have been the first of the silent ones'. If so, more will follow.
            slow = silent and not quick and silent[0].job.revision == ledger.revision
            probes.widen(self.now + (ledger.grace.least_s if slow and probes.allowance == 1 else 0))

    def _surplus(self) -> float:
        return max(self.claims.total - self.ledger.wanted, 0)

    def _unanswered(self) -> int:
        overdue = self.ledger.probes.have_had_time(*self._silence(), self.now)
        return min(whole(self._surplus()), MOST_UNANSWERED) if overdue else 0

    def _silent(self) -> list[Claim]:
        return self.claims.silent(self.ledger.known_until)

    def _silence(self) -> tuple[float, float]:
        """When silence was first known, and how long an answer may take."""
        since = min([claim.silent_at for claim in self._silent()], default=math.inf)
        return since + self.stale_s, self.ledger.grace.seconds + self.stale_s

    def _set_graces(self) -> None:
        grace_s = self.ledger.grace.seconds
        for claim in self.claims.takers:
            claim.silent_at = math.inf if claim.ended else self._grace_ends(claim, grace_s)

    def _grace_ends(self, claim: Claim, grace_s: float) -> float:
        # One that has taken part of its share has time for as long as items keep being taken.
        renewed_at = self.ledger.taken_at if claim.left < claim.share else -math.inf
        looked_at = self.ledger.waiting_since + min(grace_s, _LOOKS_WITHIN_S)
        return max(max(claim.ready_at, renewed_at) + grace_s, looked_at)
