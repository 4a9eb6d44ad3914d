"""The rules of a canary rollout.

A record is a claim like any other write. Once the workers' deeds bear it out, its template is the
proven one, and each Job of another is a canary.
"""

import collections
import math
from typing import NamedTuple

from tests.fault_simulation.store import image_of
from tests.fault_simulation.virtual_time import elapsed

ASSUMED = "a canary that took nothing was proven, where the count could not tell"
FORGOT = "the proven template was forgotten after two edits that no operator had recorded"
EVICTED = "an evicted canary counted as failed, since its pod had not been seen"

_MOST_FAILURES = 3
# Kubernetes cuts times to the second.
_ROUNDING_S = 1


class _Claim(NamedTuple):
    serial: int = 0
    image: str = ""
    generation: int = 0
    term: object = None


class Canaries:
    def __init__(self, facts):
        self._facts = facts
        self._claims = collections.defaultdict(_Claim)
        self._by_term = {}
        self._blamed = set()

    def proven(self, team):
        """The image, or nothing."""
        return self._claims[team].image

    def proven_for(self, team, term):
        """An operator goes by its own last record, if another's has landed since."""
        return self._by_term.get((team, term), self.proven(team))

    def judge_record(self, stored, term):
        team = self._facts.world.teams[stored["metadata"]["ownerReferences"][0]["name"]]
        data, before = stored["data"], self._claims[team]
        proven = data.get("proven")
        image = image_of(proven["jobTargetRef"]["template"]["spec"]) if proven else ""
        if stored["revision"] <= before.serial:
            return
        self._by_term[team, term] = image
        self._claims[team] = _Claim(stored["revision"], image, data.get("generation", 0), term)
        edits = team.scaled_job["metadata"]["generation"] - before.generation
        if before.image and not image:
            if edits > 1 and term is not before.term:
                self._facts.limits[FORGOT] += 1
            else:
                self._facts.breach("proven template", f"{team.name} has forgotten {before.image}")
        elif image != before.image:
            self._judge_proof(team, image)
        for uid in set(data.get("trial", {}).get("failed", ())) - self._blamed:
            self._blamed.add(uid)
            self._judge_blame(self._facts.jobs[uid], term)

    def judge_job(self, new, proven):
        facts, team = self._facts, new.team
        if new.image not in (new.wish.image, proven):
            facts.breach("template", f"{new.name} has {new.image}, not current and not proven")
        if not proven or new.image == proven:
            return
        new.is_canary = True
        facts.counts["canaries"] += 1
        alike = [job for job in facts.unfinished(team) if job.sender and job.image == new.image]
        facts.check_count("one canary", alike, 1)
        failed = [
            job
            for job in facts.jobs.values()
            if job.team is team and job.is_canary and job.wish.deploys == new.wish.deploys
            if self._has_failed(job)
        ]
        first = next(wish for wish in team.wishes if wish.deploys == new.wish.deploys)
        tries = _MOST_FAILURES * (1 + new.wish.retries - first.retries)
        facts.check_count("three canaries", [*failed, new], tries)

    def _has_failed(self, job):
        if job.image == "unpullable":
            return job.ended_by == "operator" and job.life.placed_at < job.ended_at
        return job.life.crashes and job.ended_by != "person"

    def _judge_proof(self, team, image):
        facts, queue = self._facts, team.queue
        jobs = [job for job in facts.jobs.values() if job.team is team and job.image == image]
        runs = [run for job in jobs if job.sender for run in job.life.runs]
        long_enough_s = team.proven_after_s - _ROUNDING_S

        def held_up(run, since):
            return run.outcome == "done" or min(run.ended_at, elapsed()) - since >= long_enough_s

        facts.counts["proofs"] += 1
        if any(run.took_at < math.inf and held_up(run, run.took_at) for run in runs):
            return
        if not (sound := [run for run in runs if held_up(run, run.began_at)]):
            facts.breach("proof", f"no Job of {image} has succeeded or run for provenAfter")
        elif team.per_window:
            return
        elif queue.tells != "everything" or queue.purged_at > min(j.sent_at for j in jobs) - 30:
            facts.limits[ASSUMED] += 1
        else:
            facts.breach("proof", f"no Job of {image} has taken work: {sound}")

    def _judge_blame(self, job, term):
        facts, life = self._facts, job.life
        facts.counts["failed canaries"] += 1
        idled = any(run.outcome == "done" and run.took_at == math.inf for run in life.runs)
        if job.sender and (life.crashes or idled or job.image in ("unpullable", "privileged")):
            return
        unseen = job.term is not term or not facts.was_sound(job.stored_at)
        if job.sender and life.evicted and unseen:
            facts.limits[EVICTED] += 1
        else:
            facts.breach("blame", f"{job.name} counts as a failed canary: {life}")
