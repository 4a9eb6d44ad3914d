"""The claim of each run of a worker on a share of one Job's work."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from jobtide.api.interning import NO_ITEMS
from jobtide.scaledjob.planner.arithmetic import EPSILON
from jobtide.scaledjob.planner.jobs import Job, Pod

Run = tuple[str, int]
"""A pod's uid and its restarts. A worker that starts again has lost what it took."""


class Claim(msgspec.Struct, gc=False):
    """Changed only by the pass that made it."""

    job: Job
    pod: Pod
    share: float
    left: float
    ready_at: float
    """When its grace began. Infinite for a worker that cannot take."""
    silent_at: float = math.inf
    credited_at: float = -math.inf
    """When a take that named nobody was last put down to it."""
    ended_at: float = math.inf

    @property
    def ended(self) -> bool:
        return self.ended_at < math.inf

    @property
    def succeeded(self) -> bool:
        return self.pod.phase == "Succeeded"

    @property
    def may_take(self) -> bool:
        """Whether a take can be its own."""
        return self.pod.started and (self.ended or not _is_blocked(self.pod))


class Kept(msgspec.Struct, frozen=True):
    """What one pass hands to the next of its `Claims`."""

    open: Mapping[Run, Claim] = NO_ITEMS
    spent: tuple[Run, ...] = ()
    busy: float = 0


class Claims(msgspec.Struct, kw_only=True):
    open: dict[Run, Claim] = {}
    """Also those that are spent, while other evidence may yet move the credit."""
    spent: set[Run] = set()
    future: dict[str, float] = {}
    """The claims of pods that are yet to be made, by trigger."""
    busy: float = 0
    """The shares of the `spent` runs that go on."""
    departed: float = 0
    """The shares of the runs that have ended since the last pass."""
    takers: list[Claim] = []
    """Those of `open` that may take, the longest running first."""

    @property
    def total(self) -> float:
        return unspent(self.open.values()) + sum(self.future.values())

    @property
    def at_work(self) -> float:
        return self.busy + sum([c.share - c.left for c in self.takers if not c.ended])

    def by_trigger(self) -> dict[str, float]:
        found = dict(self.future)
        for claim in self.open.values():
            found[claim.job.trigger] = found.get(claim.job.trigger, 0) + claim.left
        return found

    def running(self) -> list[Claim]:
        """The workers that could take at any moment, the longest running first."""
        return [c for c in self.takers if c.left and c.ready_at < math.inf and not c.ended]

    def silent(self, known_until: float) -> list[Claim]:
        return [claim for claim in self.running() if claim.silent_at <= known_until]

    def move_credit(self, to: Claim, amount: float, *, since: float) -> None:
        """Take back up to `amount` of what was put down to running workers `since` that time."""
        guessed = [c for c in self.takers if c.credited_at >= since and not c.ended and c is not to]
        for claim in sorted(guessed, key=lambda claim: -claim.credited_at):
            if (part := min(claim.share - claim.left, amount)) > EPSILON:
                claim.left += part
                amount -= part
                spend([to], part)

    def settled(self, known_until: float, movable_s: float) -> Kept:
        """Keeps only the identity of spent claims, once their credit is old enough to stay."""
        unsettled, spent, busy = {}, set(self.spent), self.busy
        for run, claim in self.open.items():
            settled_at = claim.ended_at if claim.ended else claim.credited_at + movable_s
            if not claim.left and settled_at <= known_until:
                spent.add(run)
                busy += 0 if claim.ended else claim.share
            # That of a pod that has yet to start holds nothing that the pod does not tell.
            elif claim.pod.started or claim.ended or claim.left != claim.share:
                unsettled[run] = claim
        return Kept(unsettled or NO_ITEMS, tuple(spent), busy)


def follow(
    jobs: Iterable[Job], before: Kept, *, conditions: tuple[str, ...], target: float, now: float
) -> Claims:
    """Bring the last pass's claims up to date with the pods."""
    claims, spent = Claims(), set(before.spent)
    for job in jobs:
        pods = job.parallelism or 1
        if job.completions:
            # Later pods share the Job's work only if there are enough items to go round.
            pods = min(job.completions, max(pods, math.ceil(target)))
        share = 1 / pods
        here = done = 0
        for pod in job.pods:
            run, alive = (pod.uid, pod.restarts), pod.live
            # No pod follows one that is lost.
            here += alive or pod.lost
            done += pod.phase == "Succeeded"
            if run in spent:
                claims.spent.add(run)
                claims.busy += share * alive
            elif alive or pod.started:
                claim = claims.open[run] = Claim(job, pod, share, share, _ready_at(pod, conditions))
                if old := before.open.get(run):
                    claim.left, claim.credited_at = old.left, old.credited_at
                    claim.ended_at = old.ended_at
                if not alive:
                    _end(claim, claims, now)
        if here < pods and job.unfinished:
            done = max(done, job.succeeded)
            # Without `completions`, no pod follows the first success.
            if (job.completions or not done) and (to_come := pods - here - done) > 0:
                claims.future[job.trigger] = claims.future.get(job.trigger, 0) + share * to_come
    for run, old in before.open.items():
        if old.may_take and run not in claims.open:
            claims.open[run] = replace(old)
            _end(claims.open[run], claims, now)
    claims.departed += before.busy - claims.busy
    claims.takers = [claim for claim in claims.open.values() if claim.may_take]
    claims.takers.sort(key=lambda claim: claim.pod.running_since or math.inf)
    return claims


def unspent(claims: Iterable[Claim]) -> float:
    return sum([claim.left for claim in claims])


def spend(claims: Iterable[Claim], amount: float, *, credited_at: float | None = None) -> float:
    """Spend claims in order, and return what they could not absorb."""
    for claim in claims:
        if amount < EPSILON:
            break
        if part := min(claim.left, amount):
            amount -= part
            claim.left = claim.left - part if claim.left - part > EPSILON else 0
            if credited_at is not None:
                claim.credited_at = credited_at
    return amount if amount >= EPSILON else 0


def _end(claim: Claim, claims: Claims, now: float) -> None:
    if not claim.ended:
        claim.ended_at = now
        claims.departed += claim.share


def _is_blocked(pod: Pod) -> bool:
    """What a worker takes between two crashes comes back, and must not get a second Job."""
    return pod.stuck is not None and (pod.running_since is None or pod.stuck.reason == "CrashLoop")


def _ready_at(pod: Pod, conditions: tuple[str, ...]) -> float:
    if pod.running_since is None or _is_blocked(pod) or pod.terminating:
        return math.inf
    met_at = pod.met_at(conditions) if conditions else pod.running_since
    return math.inf if met_at is None else max(pod.running_since, met_at)
