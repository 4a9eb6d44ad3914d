"""An outdated Job is replaced when it is known to be idle, and never on a guess."""

import random

import pytest
from msgspec.structs import replace

from jobtide.api.groups import CHECKPOINT_ANNOTATION
from jobtide.scaledjob.planner.lifecycle import changes_to_jobs
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.triggers.observation import observe
from tests.scaledjob.planner.kit import (
    NOW,
    Planner,
    decide,
    deletions,
    job,
    pod,
    running,
    scaled_job,
    total,
    waiting,
)

STRATEGIES = ["exact", "default", "accurate", "eager", "custom"]
QUIET = waiting(0, checkpoint="7")


def versions(strategy="exact", **spec):
    spec = {"minReplicaCount": 2} | spec
    old = scaled_job(strategy, **spec)
    return old, replace(old, revision="new", generation=2)


def spares(old, *readings, **fields):
    """The Jobs that the planner makes at these readings, once they run."""
    create = decide(old, *readings).create
    return running(len(create), of=old, checkpoint=create.checkpoint, **fields)


def names(jobs):
    return tuple(each.name for each in jobs)


def marks(decided):
    found = {a.job.name: a.values.get(CHECKPOINT_ANNOTATION) for a in decided.annotate}
    return {name: mark for name, mark in found.items() if mark}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_spares_are_replaced_even_by_an_operator_that_did_not_make_them(strategy):
    old, new = versions(strategy)
    jobs = spares(old, QUIET)
    assert not decide(old, QUIET, jobs=jobs).delete
    decided = decide(new, QUIET, jobs=jobs)
    assert deletions(decided) == [(jobs[0], "idle"), (jobs[1], "idle")]
    assert decided.maybe_idle == ()


@pytest.mark.parametrize("strategy", ["exact", "default"])
@pytest.mark.parametrize(
    ("then", "now"),
    [
        pytest.param(QUIET, waiting(0, checkpoint="8"), id="something was taken"),
        pytest.param(QUIET, waiting(0, taken=0), id="the trigger can no longer tell"),
        pytest.param(waiting(0), QUIET, id="it could not tell when they were made"),
        pytest.param(waiting(0), waiting(0), id="a sampled length"),
        pytest.param(QUIET, None, id="it cannot be read"),
        pytest.param(None, None, id="it never could"),
        pytest.param(*[replace(QUIET, stale_s=10)] * 2, id="a lagging counter"),
        pytest.param(*[total(0, level=True)] * 2, id="a level"),
        pytest.param(*[waiting(0, held=0, holders=frozenset())] * 2, id="nobody holds work"),
        pytest.param(QUIET, total(1, checkpoint="7"), id="an item stays in the count"),
        pytest.param(QUIET, replace(QUIET, held=1), id="work is held, by nobody knows whom"),
        pytest.param(
            QUIET, replace(QUIET, held=1, holders=frozenset({"all"})), id="a name that is shared"
        ),
    ],
)
def test_unknown_is_not_idle_and_is_told(strategy, then, now):
    old, new = versions(strategy)
    jobs = spares(old, then)
    decided = decide(new, now, jobs=jobs)
    assert (decided.delete, decided.rollout_due) == ((), False)
    assert decided.maybe_idle == names(jobs) != ()


def test_a_spare_stays_while_work_waits_that_it_may_be_about_to_take():
    old, new = versions()
    decided = decide(new, waiting(1, checkpoint="7"), jobs=spares(old, QUIET))
    assert (decided.delete, decided.maybe_idle) == ((), ())


def test_a_named_holder_is_busy_and_the_spare_beside_it_is_replaced():
    old, new = versions()
    busy, spare = spares(old, QUIET)
    busy = replace(busy, pods=(pod(name="busy"),))
    decided = decide(new, replace(QUIET, held=1, holders=frozenset({"busy"})), jobs=[busy, spare])
    assert (deletions(decided), decided.maybe_idle) == ([(spare, "idle")], ())


@pytest.mark.parametrize(
    ("then", "now", "replaced"),
    [
        pytest.param(QUIET, QUIET, 2, id="is quiet too"),
        pytest.param(QUIET, waiting(0, checkpoint="8"), 0, id="had a take"),
        pytest.param(QUIET, None, 0, id="cannot be read"),
        pytest.param(None, None, 0, id="never could"),
        pytest.param(*[total(0, level=True)] * 2, 0, id="is a cron window"),
    ],
)
def test_a_second_trigger_must_know_too(then, now, replaced):
    old, new = versions(triggers=2)
    assert len(decide(new, QUIET, now, jobs=spares(old, QUIET, then)).delete) == replaced


def test_nothing_goes_before_the_new_template_has_passed_both_dry_runs():
    old, new = versions()
    jobs = spares(old, QUIET)
    assert not decide(new, QUIET, jobs=jobs, may_create=False, may_roll_out=False).delete
    held = decide(new, QUIET, jobs=jobs, may_roll_out=False)
    assert (held.delete, held.rollout_due, held.maybe_idle) == ((), True, ())


@pytest.mark.parametrize(
    "fields", [{"manual": True}, {"inherited": True}, {"suspended": True}, {"deleted": True}]
)
def test_some_jobs_are_never_replaced_as_idle(fields):
    old, new = versions()
    decided = decide(new, QUIET, jobs=spares(old, QUIET, **fields))
    assert (decided.delete, decided.maybe_idle) == ((), ())


def test_nothing_is_replaced_while_paused():
    old, new = versions()
    assert not decide(replace(new, paused=True), QUIET, jobs=spares(old, QUIET)).delete


def test_a_revision_that_is_still_served_is_not_outdated():
    old, new = versions()
    planner = Planner(old)
    jobs = spares(old, QUIET)
    planner(QUIET, jobs=jobs)
    seen = observe(new.triggers[0], QUIET, NOW)
    snapshot = Snapshot(jobs=tuple(jobs), jobs_at=NOW, observations=(seen,))

    def changes(served):
        return changes_to_jobs(new, snapshot, jobs, NOW, served=served, quiet=planner.memory.quiet)

    assert (changes(old.revision).delete, changes(old.revision).maybe_idle) == ([], ())
    assert len(changes("another").delete) == 2


def test_without_spares_a_job_that_is_left_to_finish_is_not_doubted():
    old, new = versions(minReplicaCount=0)
    assert decide(new, waiting(0), jobs=running(of=old)).maybe_idle == ()


@pytest.mark.parametrize(
    ("began", "fields", "marked"),
    [
        pytest.param([20], {}, True, id="well after the last take"),
        pytest.param([2], {}, False, id="so soon after that a node's clock may mislead"),
        pytest.param([-20], {}, False, id="before it, or before the operator started"),
        pytest.param([20, -20], {"parallelism": 2}, False, id="one of its pods before it"),
        pytest.param([20], {"parallelism": 2}, False, id="one of its pods is not seen yet"),
        pytest.param([20], {"failed": 1}, False, id="it may resume what an earlier pod took"),
    ],
)
def test_a_job_that_was_made_before_the_last_take_goes_by_its_start(began, fields, marked):
    old, new = versions()
    planner = Planner(old)
    mark = planner(QUIET).create.checkpoint
    late = job(*[pod(began_at=NOW + at) for at in began], of=old, **fields)
    found = marks(planner(QUIET, jobs=[late], after=30))
    assert found == ({late.name: mark} if marked else {})
    assert not marks(planner(QUIET, jobs=[replace(late, checkpoint=mark)], after=31))
    assert not decide(new, QUIET, jobs=[late], after=32).delete


def test_an_outdated_job_earns_no_mark_since_it_may_serve_another_queue():
    old, new = versions()
    planner = Planner(new)
    planner(QUIET)
    assert not marks(planner(QUIET, jobs=[job(pod(began_at=NOW + 20), of=old)], after=30))


@pytest.mark.parametrize("seed", range(40))
def test_no_job_that_has_taken_work_is_ever_called_idle(seed):
    """With deploys, restarts, failed reads, and nodes whose clocks and reports are off."""
    rng = random.Random(seed)
    subject, _ = versions(rng.choice(STRATEGIES), maxReplicaCount=6)
    planner, jobs, busy, takes, replaced = Planner(subject), {}, set(), 0, 0
    starts = {}
    for second in range(600):
        for name, each in list(jobs.items()):
            if name not in starts and rng.random() < 0.15:
                starts[name] = second
            elif name in starts and not each.pods and rng.random() < 0.3:
                began_at = NOW + min(starts[name] + rng.uniform(-4, 4), second)
                jobs[name] = replace(each, pods=(pod(age=-second, began_at=began_at),))
            elif name in busy and rng.random() < 0.03:
                del jobs[name]
        free = [name for name in jobs if name in starts and name not in busy]
        if free and rng.random() < 0.03:
            busy.add(rng.choice(free))
            takes += 1
        if rng.random() < 0.03:
            generation = subject.generation + 1
            subject = replace(subject, revision=f"v{generation}", generation=generation)
        planner = Planner(subject) if rng.random() < 0.01 else planner
        planner.subject = subject
        reading = waiting(0, checkpoint=str(takes)) if rng.random() < 0.95 else None
        decided = planner(reading, jobs=jobs.values(), after=second)
        for name, mark in marks(decided).items():
            jobs[name] = replace(jobs[name], checkpoint=mark)
        for each, reason in deletions(decided):
            if reason == "idle":
                assert each.name not in busy
                replaced += 1
                del jobs[each.name]
        for _ in decided.create:
            made = job(of=subject, age=-second, checkpoint=decided.create.checkpoint)
            jobs[made.name] = made
    assert replaced
