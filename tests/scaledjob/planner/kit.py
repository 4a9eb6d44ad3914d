"""Builders for what the planner is shown."""

import itertools

from msgspec.structs import replace

from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.scaledjob.planner.jobs import Job, Pod
from jobtide.scaledjob.planner.memory import Memory
from jobtide.scaledjob.planner.plan import plan
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.triggers.observation import observe
from jobtide.triggers.reading import Reading
from tests.support import manifests

NOW = 10_000.0
_numbers = itertools.count()


def scaled_job(strategy="exact", *, triggers=1, generation=1, scaling=None, trigger=None, **spec):
    """Its triggers are named a, b and so on. `trigger` is metadata for each."""
    listed = [manifests.redis_trigger(**trigger or {}) | {"name": n} for n in "abc"[:triggers]]
    settings = {"strategy": strategy, **(scaling or {})}
    manifest = manifests.scaled_job(*listed, scalingStrategy=settings, **spec)
    return replace(parse_scaled_job(manifest), generation=generation)


def total(count, target=1, **fields):
    """A count that includes held work."""
    fields = {"active": count > 0, "includes_held": True} | fields
    return Reading(count=count, target=target, **fields)


def waiting(count, target=1, **fields):
    return total(count, target, includes_held=False, waiting=count, **fields)


def pod(phase="Running", *, age=100, **fields):
    if phase != "Pending":
        fields = {"started": True, "running_since": NOW - age} | fields
    return Pod(uid=f"pod-{next(_numbers)}", phase=phase, **fields)


def job(*pods, of=None, age=100, **fields):
    """Made by the ScaledJob `of`; by default, one with the usual template."""
    name, of = f"job-{next(_numbers)}", of or USUAL
    usual = {"name": name, "uid": name, "revision": of.revision, "generation": of.generation}
    return Job(created_at=NOW - age, pods=pods, **usual | fields)


def running(count=1, *, age=100, **fields):
    return [job(pod(age=age), age=age, **fields) for _ in range(count)]


def pending(count=1, **fields):
    return [job(pod("Pending"), **fields) for _ in range(count)]


def finished(outcome="succeeded", *, ago=0, ran=1, **fields):
    last = pod(outcome.title(), age=ago + ran)
    return job(last, age=ago + ran, outcome=outcome, finished_at=NOW - ago, **fields)


class Planner:
    """Hands its memory from pass to pass."""

    def __init__(self, subject):
        self.subject, self.memory = subject, Memory()

    def __call__(self, *readings, jobs=(), after=0, **flags):
        """A reading of None is a trigger that failed."""
        now = NOW + after
        observations = tuple(
            observe(spec, reading, now)
            for spec, reading in zip(self.subject.triggers, readings, strict=True)
            if reading
        )
        snapshot = Snapshot(jobs=tuple(jobs), jobs_at=now, observations=observations, **flags)
        decided, self.memory = plan(self.subject, snapshot, self.memory, now)
        return decided


def decide(subject, *readings, **rest):
    return Planner(subject)(*readings, **rest)


def deletions(decided):
    return [(deletion.job, deletion.reason) for deletion in decided.delete]


USUAL = scaled_job()
