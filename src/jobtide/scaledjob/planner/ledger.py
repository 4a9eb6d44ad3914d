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
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.arithmetic import EPSILON, waiting_jobs, whole
from jobtide.scaledjob.planner.claims import Claim, Kept, follow, spend, unspent
from jobtide.scaledjob.planner.departures import total
from jobtide.scaledjob.planner.grace import Grace
from jobtide.scaledjob.planner.held import Held
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.lag import Lag
from jobtide.scaledjob.planner.probes import MOST_UNANSWERED, Probes
from jobtide.scaledjob.planner.takes import Flow
from jobtide.triggers.observation import Observation

# Shorter, and a spare worker that polls its queue is doubted before it has looked.
_LOOKS_WITHIN_S = 5


class Ledger(msgspec.Struct, kw_only=True):
    """What one pass hands to the next. Changed only by the pass that made it."""

    revision: str
    claims: Kept = Kept()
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


def unread(ledger: Ledger | None) -> Ledger | None:
    """For when the triggers are closed, after which their counters may start again."""
    if ledger is None:
        return None
    flows = {name: Flow(replace(flow.last, taken=None)) for name, flow in ledger.flows.items()}
    return replace(ledger, flows=flows)


class Step:
    """One pass over the ledger."""

    def __init__(
        self,
        before: Ledger,
        scaled_job: ScaledJob,
        jobs: Iterable[Job],
        queues: Sequence[Observation],
        jobs_at: float,
    ) -> None:
        scaling = self.scaling = scaled_job.scaling
        self.before, self.queues, self.jobs_at = before, queues, jobs_at
        self.now = max([queue.at for queue in queues])
        self.target = max([queue.target for queue in queues])
        self.waiting = sum([waiting_jobs(queue) for queue in queues])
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
            grace=replace(grace, least_s=scaling.startup_grace_s),
            probes=replace(before.probes),
            waiting_since=min(before.waiting_since, self.now) if self.waiting else math.inf,
            known_until=min([queue.known_until for queue in queues]) + slack_s,
        )
        self.set_graces()

    def resume(self) -> None:
        """After a restart, a Job past its grace is busy unless it was marked."""
        spend([claim for claim in self.silent() if not claim.job.silent], math.inf)
        if any(claim.job.silent for claim in self.claims.takers):
            self.ledger.probes.most = MOST_UNANSWERED

    def start_over(self) -> None:
        """Give up on the probes that are unanswered, so that new ones can be tried."""
        spend(self.silent(), self.surplus())
        self.ledger.probes = Probes(not_before=self.now, most=self.ledger.probes.most)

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
        if worked and self.unanswered() == MOST_UNANSWERED:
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

    def surplus(self) -> float:
        return max(self.claims.total - self.ledger.wanted, 0)

    def unanswered(self) -> int:
        overdue = self.ledger.probes.have_had_time(*self.silence(), self.now)
        return min(whole(self.surplus()), MOST_UNANSWERED) if overdue else 0

    def silent(self) -> list[Claim]:
        return self.claims.silent(self.ledger.known_until)

    def silence(self) -> tuple[float, float]:
        """When silence was first known, and how long an answer may take."""
        since = min([claim.silent_at for claim in self.silent()], default=math.inf)
        return since + self.stale_s, self.ledger.grace.seconds + self.stale_s

    def set_graces(self) -> None:
        grace_s = self.ledger.grace.seconds
        for claim in self.claims.takers:
            claim.silent_at = math.inf if claim.ended else self.grace_ends(claim, grace_s)

    def grace_ends(self, claim: Claim, grace_s: float) -> float:
        # One that has taken part of its share has time for as long as items keep being taken.
        renewed_at = self.ledger.taken_at if claim.left < claim.share else -math.inf
        looked_at = self.ledger.waiting_since + min(grace_s, _LOOKS_WITHIN_S)
        return max(max(claim.ready_at, renewed_at) + grace_s, looked_at)
