"""Judge each Job that is stored or deleted, by what the cluster, the queues and the workers did.

The maximums, pauses and windows are judged here, and the rest in `canaries` and `deletions`.
"""

import math

from jobtide.scaledjob.planner.window_count import window_of
from tests.fault_simulation.store import image_of, name_of, scaled_job_of, uid_of
from tests.fault_simulation.teams.canaries import Canaries
from tests.fault_simulation.teams.deletions import Deletions
from tests.fault_simulation.teams.facts import LATE, REUSED, Facts, Job
from tests.fault_simulation.teams.team import WINDOW_S, in_force
from tests.fault_simulation.virtual_time import elapsed

BY_HAND = "a Job was started by hand, and the operator's watch had yet to show it"
REMOVED = "someone deleted a window's Job before an operator had seen it, or seen it start"


class Referee:
    def __init__(self, world):
        self._world, self.facts = world, Facts(world)
        self.breaches, self.limits = self.facts.breaches, self.facts.limits
        self.canaries = Canaries(self.facts)
        self.deletions = Deletions(self.facts)
        self._operators = {}
        self._sent = {}
        """By request, its sender's term and what that knew to be asked for."""
        self._first_sent_at = {}
        world.store.listeners.append(self._changed)
        world.controllers.on_delete = self.deletions.judge

    def watch(self, operator):
        self._operators[operator.link] = operator
        operator.link.on_send = self._sending

    def _sending(self, request):
        term = self._operators[request.sender].term
        if request.action == "POST jobs":
            team = self._world.teams[scaled_job_of(request.body)]
            wish = team.known_to(request.sender)
            self._sent[request] = term, wish, self.canaries.proven_for(team, term)
            self._first_sent_at.setdefault((name_of(request.body), term), elapsed())
            if wish.paused:
                self.facts.breach("pause", f"{name_of(request.body)} was sent while paused")
        elif request.action == "POST controllerrevisions":
            self._sent[request] = term

    def _changed(self, kind, change, item):
        request = self._world.server.serving
        if (kind, change) == ("jobs", "ADDED"):
            self._stored(item, request)
        elif (kind, change) == ("controllerrevisions", "ADDED"):
            self.canaries.judge_record(item, self._sent[request])

    def _stored(self, stored, request):
        facts, uid = self.facts, uid_of(stored)
        reused = any(old.name == name_of(stored) for old in facts.jobs.values())
        facts.jobs[uid] = job = Job(
            name=name_of(stored),
            uid=uid,
            team=self._world.teams[scaled_job_of(stored)],
            image=image_of(stored["spec"]["template"]["spec"]),
            life=self._world.controllers.lives[uid],
            stored_at=elapsed(),
            sent_at=elapsed(),
        )
        if not request:
            return
        job.term, job.wish, proven = self._sent[request]
        job.sender, job.sent_at = request.sender, self._first_sent_at[job.name, job.term]
        if job.term is not self._operators[job.sender].term:
            job.stray = LATE
        elif reused and not facts.was_sound(request.sent_at):
            job.stray = REUSED
        self._check_maximums(job)
        self.canaries.judge_job(job, proven)
        self.deletions.check_no_cycle(job)
        if job.team.per_window:
            self._check_window(job)

    def _check_maximums(self, new):
        facts, team, since = self.facts, new.team, self.facts.view_at(new.sent_at)

        def excuse(job):
            unseen = new.sender.shown.get((job.name, job.uid), math.inf) > since
            return BY_HAND if unseen and not job.sender else job.stray

        holders = facts.holders()
        most = max(wish.maximum for wish in in_force(team.wishes, since))
        facts.check_count("maximum", [job for job in holders if job.team is team], most, excuse)
        if team.weight:
            most = max(size.maximum for size in in_force(self._world.pool_sizes, since))
            members = [job for job in holders if job.team.weight]
            facts.counts["Jobs that filled the pool"] += len(members) == most
            facts.check_count("pool", members, most, excuse)

    def _check_window(self, new):
        made = [job for job in self.facts.jobs.values() if job.team is new.team and job.sender]
        if len({window_of(job.name) for job in made}) > elapsed() // WINDOW_S + 1:
            self.facts.breach("window", f"{new.name} is for a window that has not opened")
        counted = [
            job
            for job in made
            if window_of(job.name) == window_of(new.name)
            and (job.ended_by != "operator" or job.life.runs or job.stray)
        ]

        def excuse(job):
            unseen = job.ended_by == "person" and not self.facts.was_sound(job.stored_at)
            return REMOVED if unseen else job.stray

        self.facts.counts["Jobs of windows"] += 1
        self.facts.check_count("window", counted, new.team.per_window, excuse)
