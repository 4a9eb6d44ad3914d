"""Running work is not killed by accident, and the maximum holds, whatever happens in any order."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from jobtide.api.groups import (
    ENDED_ANNOTATION,
    GENERATION_ANNOTATION,
    IMMEDIATE_ANNOTATION,
    REVISION_ANNOTATION,
    SPARED_ANNOTATION,
)
from jobtide.scaledjob.planner.jobs import Stuck
from jobtide.scaledjob.planner.plan import Memory
from jobtide.scaledjob.planner.rollout import Rollout, standing
from tests.scaledjob.planner.kit import NOW, Planner, job, pod, scaled_job, total, waiting

STEPS = 150


def alive(each):
    return any(p.phase in ("Pending", "Running") for p in each.pods)


class History:
    """One ScaledJob's life. It judges each plan by its own records, not by the planner's."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.group = chance.choice(["keda.sh", "jobtide.sh"])
        self.planner = Planner(scaled_job(group=self.group))
        self.elapsed = 0
        self.jobs = {}
        self.unanswered = {}
        """Creates whose reply was lost, with whether the server stored them."""
        self.image, self.valid, self.drift = "worker:1", True, ""
        self.made_from = {}
        self.warranted = set()
        """The Jobs whose template changed while an immediate rollout was asked for."""
        self.rollout = Rollout.first_seen(self.planner.subject.version)
        self.undrifted = set()
        self.seen = Counter()
        self.edit_settings()

    def edit_settings(self):
        pick = self.chance.choice
        self.settings = {
            "strategy": pick(["default", "accurate", "custom", "eager", "exact", "exact"]),
            "maxReplicaCount": pick([1, 3, 8]),
            "minReplicaCount": pick([0, 0, 2, 9]),
            "successfulJobsHistoryLimit": pick([0, 2]),
            "failedJobsHistoryLimit": pick([0, 2]),
            "rollout": {"strategy": pick(["immediate", "gradual"])},
            "scaling": {
                "customScalingRunningJobPercentage": pick(["0", "0.5", "-1"]),
                "multipleScalersCalculation": pick(["max", "min", "avg", "sum"]),
                "minReplicaMode": pick(["spare", "floor"]),
                "startDeadline": pick([None, "20s"]),
                "backoff": pick([True, False]),
            },
        }
        self.store(1)

    def edit_template(self):
        was, self.image = self.image, f"worker:{self.chance.randrange(4)}"
        self.valid = self.image != "worker:0"
        # Going back to the old image no longer gives the old hash.
        self.made_from |= dict.fromkeys(self.undrifted, "")
        if self.image != was and self.settings["rollout"]["strategy"] == "immediate":
            self.warranted |= {n for n, image in self.made_from.items() if image != self.image}
        self.store(1)

    def upgrade_the_crd(self):
        """A new default changes the hash, with no edit."""
        # A Job that cannot be marked at that moment cannot be told from an outdated one.
        if not self.drift and self.valid:
            self.settle()
            self.plan(create=False)
            self.drift = "+default"
            self.store(0)
            self.plan()
            self.undrifted = set(self.jobs)

    def store(self, edits):
        before = self.planner.subject.version
        generation = before.generation + edits
        fields = {"image": self.image + self.drift, "group": self.group, **self.settings}
        self.planner.subject = scaled_job(triggers=2, generation=generation, **fields)
        watched = self.chance.random() < 0.8
        self.rollout = self.rollout.after_edit(
            before, self.planner.subject.version, watched=watched
        )

    def restart(self):
        self.planner.memory = Memory()
        self.rollout = Rollout.first_seen(self.planner.subject.version)
        self.settle(retry=False)

    def settle(self, retry=True):
        for made, stored in self.unanswered.items():
            if stored or retry:
                self.jobs[made.name] = made
        self.unanswered = {}

    def progress(self):
        for each in list(self.jobs.values()):
            if self.chance.random() < 0.4:
                self.jobs[each.name] = each = self.next_state(each)
                if each.deleted and not alive(each):
                    del self.jobs[each.name]

    def next_state(self, each):
        now, pick = NOW + self.elapsed, self.chance.choice
        if not each.pods and not each.deleted:
            stuck = pick([None, None, Stuck("ImagePull", "", now)])
            return replace(each, pods=(pod("Pending", stuck=stuck),))
        if not alive(each):
            return each
        [one] = each.pods
        if one.phase == "Pending" and not each.deleted:
            return replace(each, pods=(pod(age=-self.elapsed),)) if not one.stuck else each
        if each.outcome is None and self.chance.random() < 0.2:
            # Past its deadline, a Job fails before its pod has gone.
            return replace(each, outcome="failed", pods=(replace(one, terminating=True),))
        outcome = each.outcome or pick(["succeeded", "succeeded", "failed"])
        ended = replace(one, phase=outcome.title())
        return replace(each, outcome=outcome, finished_at=now, pods=(ended,))

    def someone_deletes(self):
        if self.jobs:
            self.delete(self.chance.choice(list(self.jobs.values())))

    def delete(self, each):
        pods = tuple(replace(p, terminating=True) for p in each.pods)
        self.jobs[each.name] = replace(each, deleted=True, pods=pods)
        if not alive(each):
            del self.jobs[each.name]

    def reading(self):
        pick = self.chance.choice
        count, target = pick([0, 1, 4, 30, 10**6]), pick([0.5, 1, 3])
        more = {"stale_s": pick([0, 0, 60]), "held": pick([None, 0, 3])}
        return pick([None, total(count, target), waiting(count, target, **more)])

    def slots(self):
        held = [j for j in self.jobs.values() if alive(j) or not (j.outcome or j.deleted)]
        return len(held) + len(self.unanswered)

    def plan(self, create=True):
        self.elapsed += self.chance.choice([0.1, 1, 10, 70])
        subject, proved = self.planner.subject, self.valid and self.chance.random() < 0.8
        decided = self.planner(
            self.reading(),
            self.reading(),
            jobs=[*self.jobs.values(), *(replace(made, uid="") for made in self.unanswered)],
            after=self.elapsed,
            poll=self.chance.random() < 0.7,
            may_create=self.valid,
            may_roll_out=proved,
            rollout=self.rollout,
        )
        room = max(self.settings["maxReplicaCount"] - self.slots(), 0)
        assert len(decided.create) <= (room if self.valid else 0)
        self.seen["filled"] += len(decided.create) == room > 0

        gradual = self.settings["rollout"]["strategy"] == "gradual"
        for deletion in decided.delete:
            each = self.jobs[deletion.job.name]
            if any(p.phase == "Running" for p in each.pods):
                assert proved and not gradual
                assert self.made_from[each.name] != self.image
                assert each.name in self.warranted
            assert deletion.reason != "surplus" or not each.pods
            self.seen[deletion.reason] += 1
            self.delete(each)
        for mark in decided.annotate:
            self.annotate(self.jobs[mark.job.name], mark.values)
        for trigger in decided.create if create else ():
            note = standing(subject.version)
            self.create(job(of=subject, age=-self.elapsed, trigger=trigger, immediate_at=note))

    def annotate(self, each, values):
        self.jobs[each.name] = replace(
            each,
            revision=values.get(REVISION_ANNOTATION, each.revision),
            generation=int(values.get(GENERATION_ANNOTATION, each.generation)),
            spared_by=values.get(SPARED_ANNOTATION, each.spared_by) or "",
            ended_by=values.get(ENDED_ANNOTATION, each.ended_by) or "",
            immediate_at=values.get(IMMEDIATE_ANNOTATION, each.immediate_at) or "",
        )

    def create(self, made):
        self.made_from[made.name] = self.image
        if self.chance.random() < 0.2:
            self.unanswered[made] = self.chance.random() < 0.5
        else:
            self.jobs[made.name] = made

    def live(self):
        events = [self.plan] * 8 + [self.progress] * 6 + [self.edit_settings, self.settle] * 2
        events += [self.edit_template, self.restart, self.someone_deletes, self.upgrade_the_crd]
        for _ in range(STEPS):
            self.chance.choice(events)()
        return self.seen


@pytest.mark.parametrize("first_seed", range(0, 120, 20))
def test_no_sequence_kills_work_by_accident_or_passes_the_maximum(first_seed):
    seen = sum((History(seed).live() for seed in range(first_seed, first_seed + 20)), Counter())
    assert seen.keys() - {"surplus"} == {"filled", "rollout", "stuck", "history"}
