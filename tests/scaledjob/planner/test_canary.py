"""What proves or fails a canary, and what is stored of that."""

import msgspec
import pytest
from msgspec.structs import replace

from jobtide.scaledjob.planner.canary import template_of
from jobtide.scaledjob.planner.jobs import Crash, Stuck
from jobtide.scaledjob.planner.record import Record
from tests.scaledjob.planner.kit import (
    NOW,
    Planner,
    deletions,
    finished,
    job,
    pod,
    running,
    scaled_job,
    total,
    waiting,
)

CANARY = {"strategy": "canary"}
OLD = scaled_job(rollout=CANARY)
NEW = scaled_job(rollout=CANARY, image="worker:2", generation=2)
CRASH = Crash("worker", "exit code 1", NOW, 1)
NO_VOLUME = Stuck("Unschedulable", 'persistentvolumeclaim "typo" not found', NOW - 20)


class Rolling(Planner):
    """It stores each record, and has seen the deploy of `subject` over OLD."""

    def __init__(self, subject=NEW):
        super().__init__(subject)
        self.record = Record(proven=template_of(OLD), generation=1)
        self(waiting(0))

    def __call__(self, *readings, **rest):
        decided = super().__call__(*readings, record=self.record, **rest)
        self.record = decided.record or self.record
        return decided


def test_the_first_job_is_the_canary_and_there_is_one_at_a_time():
    planner = Rolling()
    create = planner(waiting(5), after=1).create
    assert (len(create), create.canary, create.proven.revision) == (5, True, OLD.revision)

    leaving = job(pod(terminating=True), of=NEW, deleted=True)
    assert not planner(waiting(5), jobs=[leaving], after=2).create.canary
    assert planner(waiting(5), jobs=running(of=NEW, manual=True), after=3).create.canary


@pytest.mark.parametrize(
    ("canary", "cause"),
    [
        (job(pod("Failed", crash=CRASH), of=NEW), "exit code 1"),
        (job(pod(restarts=1), of=NEW), "Restarted"),
        (finished("failed", of=NEW, failure_reason="DeadlineExceeded"), "DeadlineExceeded"),
        (job(pod("Pending", stuck=Stuck("ImagePull", "no tag", NOW - 20)), of=NEW), "ImagePull"),
        (job(pod("Pending", stuck=Stuck("ImagePull", "no tag", NOW - 5)), of=NEW), ""),
        (job(pod("Pending", stuck=Stuck("Unschedulable", "no GPU", 0)), of=NEW), ""),
        (job(pod("Pending", stuck=NO_VOLUME), of=NEW), "Unschedulable"),
        (job(of=NEW, suspended=True), ""),
        (finished("failed", of=NEW, disrupted=True), ""),
        (finished("failed", of=NEW, manual=True), ""),
        (finished("failed", of=NEW, inherited=True), ""),
        (finished("failed", of=OLD), ""),
    ],
)
def test_only_a_fault_of_the_template_fails_a_canary_and_only_once(canary, cause):
    planner = Rolling()
    for after in (1, 2):
        found = planner(waiting(5), jobs=[canary], after=after).canary
        assert (found.failures, found.cause) == (bool(cause), cause)


def test_a_start_deadline_fails_a_canary_that_waits_for_a_node():
    settings = {"rollout": CANARY, "scaling": {"startDeadline": "1m"}}
    planner = Rolling(scaled_job(image="worker:2", generation=2, **settings))
    late = job(pod("Pending", stuck=Stuck("Unschedulable", "no GPU", 0)), of=NEW)
    decided = planner(waiting(5), jobs=[late], after=1)
    assert (decided.canary.cause, deletions(decided)) == ("StartDeadline", [(late, "canary")])


def test_a_failed_canary_is_deleted_only_while_it_holds_no_work():
    planner, loop = Rolling(), Stuck("CrashLoop", "it keeps ending", NOW)
    at_work = job(pod(restarts=2, stuck=loop), of=NEW)
    down = replace(at_work, pods=(replace(at_work.pods[0], running_since=None),))

    assert deletions(planner(waiting(5), jobs=[at_work], after=1)) == []
    assert deletions(planner(waiting(5), jobs=[down], after=2)) == [(down, "canary")]


@pytest.mark.parametrize(("holders", "proven"), [({"canary"}, True), ({"other"}, False)])
def test_a_name_tells_whose_take_it_was(holders, proven):
    planner = Rolling()
    jobs = [job(pod(age=0, name=name), of=of) for name, of in (("canary", NEW), ("other", OLD))]
    planner(waiting(2, taken=0), jobs=jobs, after=1)
    reading = waiting(1, taken=1, held=1, holders=frozenset(holders))

    assert planner(reading, jobs=jobs, after=2).canary.phase == "Proving"
    assert planner(reading, jobs=jobs, after=61).canary.phase == "Proving"
    assert (planner(reading, jobs=jobs, after=62).canary is None) == proven


def test_a_spare_that_waits_for_work_proves_nothing():
    planner, spare = Rolling(), running(of=NEW)
    for after in (1, 100, 1000):
        assert planner(waiting(0, taken=0), jobs=spare, after=after).canary.failures == 0


def test_work_that_others_hold_neither_fails_nor_proves_a_spare():
    held = total(1, waiting=0, held=1, taken=1)
    planner, (busy,), (spare,) = Rolling(), running(of=OLD), running(of=NEW)
    planner(held, jobs=[busy], after=1)
    planner(held, jobs=[busy, spare], after=2)
    timed_out = replace(spare, outcome="succeeded", pods=())
    assert planner(held, jobs=[busy, timed_out], after=3).canary.failures == 0

    restarted = Planner(NEW)
    for after in (0, 100):
        assert restarted(held, jobs=[busy, spare], record=planner.record, after=after).canary


def test_a_job_of_the_proven_template_is_not_replaced_as_outdated_except_to_make_way():
    stuck = [job(pod("Pending", stuck=Stuck("ImagePull", "no tag", 0)), of=OLD) for _ in range(2)]
    planner = Rolling(scaled_job(rollout=CANARY, image="worker:2", generation=2, maxReplicaCount=2))

    assert deletions(planner(waiting(9), jobs=stuck, after=1)) == [(stuck[0], "stuck")]
    assert deletions(planner(waiting(9), jobs=[stuck[1], *running(of=NEW)], after=2)) == []


def test_a_hash_that_changes_with_no_edit_is_still_proven():
    planner = Rolling(replace(NEW, generation=1))
    assert planner(waiting(3), after=1).canary is None
    assert planner.record.proven.revision == NEW.revision


def test_a_stored_record_keeps_its_meaning():
    stored = {
        "proven": {"revision": OLD.revision, "generation": 1, "jobTargetRef": OLD.job_spec()},
        "generation": 2,
        "trial": {
            "revision": NEW.revision,
            "retry": "once",
            "earlier": ["uid-1"],
            "failed": ["uid-2", "uid-3", "uid-4"],
            "job": "work-4",
            "cause": "ImagePull",
            "why": "cannot pull worker:2",
        },
    }
    decided = Planner(NEW)(waiting(2), record=msgspec.convert(stored, Record))

    assert (decided.canary.phase, decided.canary.why) == ("Failed", "cannot pull worker:2")
    assert (decided.record, decided.create.canary) == (None, False)
    assert decided.create.proven.job_spec() == OLD.job_spec()


@pytest.mark.parametrize("holders", [None, frozenset({"first"})])
def test_a_failed_canarys_take_proves_no_later_one_that_finds_nothing(holders):
    def runs(each, since, phase="Running", **fields):
        worker = replace(each.pods[0], phase=phase, started=True, running_since=NOW + since)
        return replace(each, pods=(worker,), **fields)

    planner = Rolling()
    first, second = (job(pod("Pending", name=name), of=NEW) for name in ("first", "second"))
    other = job(pod("Pending"), of=OLD)
    planner(waiting(2, taken=0), jobs=[first, other], after=1)
    planner(waiting(1, taken=1, holders=holders), jobs=[runs(first, 2), other], after=2)
    failed = runs(first, 2, "Failed", outcome="failed")
    planner(waiting(1, taken=1), jobs=[failed, other, second], after=3)
    planner(waiting(0, taken=2), jobs=[failed, runs(other, 4), second], after=4)
    idler = runs(second, 8, "Succeeded", outcome="succeeded")

    assert planner(waiting(0, taken=2), jobs=[failed, runs(other, 4), idler], after=9).canary


def test_takes_from_an_outage_of_the_trigger_are_put_down_to_no_canary():
    planner, others, canary = Rolling(), running(2, of=OLD), running(of=NEW)
    planner(waiting(2, taken=0), jobs=[*others, *canary], after=1)
    planner(None, jobs=canary, after=2)

    for after in (3, 100):
        assert planner(waiting(0, taken=2), jobs=canary, after=after).canary
