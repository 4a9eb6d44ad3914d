"""Which unfinished Jobs an operator may delete. No rollout here is immediate."""

import math

from tests.fault_simulation.store import is_finished, uid_of
from tests.fault_simulation.teams.team import in_force
from tests.fault_simulation.virtual_time import elapsed

TOOK = "a spare took a message between the last read of the queue and its deletion"
STARTED = "a pod got a node or started between the last read of the pods and the deletion"

_FRESH_S = 2
_SETTLE_S = 30


class Deletions:
    def __init__(self, facts):
        self._facts = facts
        self._withdrawn_at = {}
        """By team, when it last had a Job withdrawn, and which Jobs that left."""

    def judge(self, stored):
        facts, request = self._facts, self._facts.world.server.serving
        if is_finished(stored):
            return
        job = facts.jobs[uid_of(stored)]
        job.ended_by, job.ended_at = "operator" if request else "person", elapsed()
        if not request:
            return
        wishes = in_force(job.team.wishes, facts.view_at(request.sent_at))
        outdated = any(wish.image != job.image for wish in wishes)
        cannot_start = job.image in ("unpullable", "privileged")
        failed = job.team.canary and job.sender and (job.life.crashes or cannot_start)
        if all(wish.paused for wish in wishes):
            facts.breach("pause", f"{job.name} was deleted while paused")
        elif job.life.holds_work:
            self._judge_loss(job, request, outdated, failed)
        elif stored["spec"].get("suspend"):
            facts.breach("withdrawal", f"{job.name} was suspended")
        elif outdated and _is_up(job) and not job.life.crashes:
            facts.counts["idle Jobs replaced"] += 1
            if not job.sender and not self._began_unseen(job.life.runs[-1].began_at, request):
                facts.breach("by hand", f"{job.name} was replaced as idle")
        elif not (outdated or failed):
            self._judge_withdrawal(job, request, wishes)

    def check_no_cycle(self, new):
        """A Job that comes with no news since a withdrawal shows that one of them was wrong."""
        facts, team = self._facts, new.team
        at, left = self._withdrawn_at.get(team, (-math.inf, []))
        news_at = max(team.queue.changed_at, team.wish.at, *map(_last_news_of, left))
        if news_at < at - _SETTLE_S and facts.was_sound(at - _SETTLE_S):
            facts.breach("cycle", f"{new.name} replaces the Job that was withdrawn at {at:.3f} s")

    def _judge_loss(self, job, request, outdated, failed):
        facts, run = self._facts, job.life.runs[-1]
        reads = [
            r for r in job.team.queue.answers if 0 <= request.sent_at - r.answered_at <= _FRESH_S
        ]
        if outdated and job.sender and any(read.at <= run.took_at for read in reads):
            facts.limits[TOOK] += 1
        elif self._began_unseen(
            run.began_at if outdated or failed else job.life.placed_at, request
        ):
            facts.limits[STARTED] += 1
        else:
            facts.breach("work", f"{job.name} was deleted while it held work: {run}")

    def _began_unseen(self, at, request):
        earliest = self._facts.view_at(request.sent_at)
        return any(
            earliest < read <= min(at, request.sent_at) for read in request.sender.pods_read_at
        )

    def _judge_withdrawal(self, job, request, wishes):
        facts, team = self._facts, job.team
        facts.counts["withdrawals"] += 1
        if not job.sender or team.per_window:
            facts.breach("withdrawal", f"{job.name} was started by hand or for a window")
        elif job.life.placed_at < math.inf:
            if self._began_unseen(job.life.placed_at, request):
                facts.limits[STARTED] += 1
            else:
                facts.breach("withdrawal", f"{job.name} had a node")
        elif facts.was_sound(elapsed() - _SETTLE_S):
            left = [other for other in facts.unfinished(team) if other is not job]
            self._check_unneeded(job, left, min(min(w.spares, w.maximum) for w in wishes))
            gone = [j for j in facts.jobs.values() if j.team is team and j.ended_by == "operator"]
            self._withdrawn_at[team] = elapsed(), [other for other in left if other not in gone]

    def _check_unneeded(self, job, left, spares):
        facts, now = self._facts, elapsed()
        gone = [j for j in facts.jobs.values() if j.team is job.team and j.ended_by == "operator"]
        # The last second's reads may have come after the plan.
        reads = [
            r for r in job.team.queue.answers if now - _SETTLE_S < r.at and r.answered_at < now - 1
        ]
        last = job.team.queue.answers[-2:]
        if now - job.sent_at < _SETTLE_S or any(read.surplus < 1 for read in reads):
            facts.breach("needed", f"{job.name} had not been in surplus for {_SETTLE_S} s")
        elif len(left) < spares:
            facts.breach("needed", f"{job.name} was one of the {spares} spares")
        elif all(
            read.surplus < sum(read.at <= j.ended_at and not j.life.runs for j in gone)
            for read in last
        ):
            facts.breach("needed", f"{job.name} was withdrawn while a message waited for it")


def _is_up(job):
    return any(run.ended_at == math.inf for run in job.life.runs)


def _last_news_of(job):
    times = [job.life.placed_at, job.ended_at]
    times += [at for run in job.life.runs for at in (run.began_at, run.ended_at)]
    return max([at for at in times if at < math.inf], default=-math.inf)
