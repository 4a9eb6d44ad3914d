"""What holds under every strategy: slots, limits, pause and what is unknown."""

import pytest

from jobtide.scaledjob.planner.decision import Slots
from tests.scaledjob.planner.kit import (
    Planner,
    decide,
    finished,
    job,
    pending,
    pod,
    running,
    scaled_job,
    total,
    waiting,
)

every_strategy = pytest.mark.parametrize("strategy", ["default", "accurate", "eager", "exact"])


@every_strategy
@pytest.mark.parametrize(
    ("held", "slots"),
    [
        pytest.param(job(uid=""), Slots(starting=1), id="a create with no reply"),
        pytest.param(job(suspended=True), Slots(starting=1), id="suspended"),
        pytest.param(job(pod(), inherited=True), Slots(running=1), id="a namesake's"),
        pytest.param(job(pod(terminating=True)), Slots(terminating=1), id="its pod was deleted"),
        pytest.param(job(pod(), deleted=True), Slots(terminating=1), id="an orphaned pod"),
        pytest.param(job(deleted=True, lingering=True), Slots(terminating=1), id="pods unknown"),
        pytest.param(job(pod(), outcome="failed"), Slots(terminating=1), id="failed, pod runs"),
        pytest.param(job(pod("Failed"), deleted=True), Slots(), id="deleted and ended"),
        pytest.param(finished(), Slots(), id="finished"),
    ],
)
def test_what_holds_a_slot(strategy, held, slots):
    decided = decide(scaled_job(strategy, maxReplicaCount=1), total(9), jobs=[held])
    assert decided.slots == slots
    assert len(decided.create) == 1 - slots.total


@pytest.mark.parametrize("strategy", ["default", "exact"])
def test_terminating_pods_count_against_demand_too(strategy):
    leaving = [job(pod(terminating=True), deleted=True) for _ in range(3)]
    assert not decide(scaled_job(strategy), total(3), jobs=leaving).create


@every_strategy
def test_lowering_the_maximum_kills_nothing_and_is_named_as_the_limit(strategy):
    subject = scaled_job(
        strategy, maxReplicaCount=1, generation=2, rollout={"strategy": "immediate"}
    )
    decided = decide(subject, total(9), jobs=running(3))
    assert (tuple(decided.create), decided.delete) == ((), ())
    assert decided.limit.reason == "MaxReplicaCount"


@every_strategy
def test_nothing_is_made_from_a_template_that_is_not_proved(strategy):
    decided = decide(scaled_job(strategy), total(2), may_create=False)
    assert (tuple(decided.create), decided.wanted, decided.limit.reason) == ((), 2, "Template")


@every_strategy
def test_a_pause_makes_and_deletes_nothing_and_still_counts(strategy):
    subject = scaled_job(
        strategy,
        metadata={"annotations": {"autoscaling.keda.sh/paused": "true"}},
        image="worker:2",
        generation=2,
        minReplicaCount=5,
        successfulJobsHistoryLimit=0,
        rollout={"strategy": "immediate"},
    )
    decided = decide(subject, total(9), jobs=[*running(2), *pending(), finished()])
    assert (tuple(decided.create), decided.delete, decided.backlog) == ((), (), 9)
    assert (decided.reason, decided.slots) == ("paused", Slots(starting=1, running=2))


@every_strategy
@pytest.mark.parametrize(
    ("readings", "active", "backlog"),
    [
        pytest.param((None, None), None, None, id="none read"),
        pytest.param((None, total(0)), None, None, id="the one read is idle"),
        pytest.param((None, total(4)), True, 4, id="the one read is active"),
        pytest.param((total(0), total(0)), False, 0, id="all idle"),
    ],
)
def test_unknown_is_not_zero(strategy, readings, active, backlog):
    decided = decide(scaled_job(strategy, triggers=2), *readings)
    assert (decided.active, decided.backlog) == (active, backlog)


@every_strategy
def test_the_minimum_is_kept_while_no_trigger_can_be_read(strategy):
    assert len(decide(scaled_job(strategy, minReplicaCount=2), None).create) == 2


def test_each_outcome_is_noted_once_and_none_from_before_a_restart():
    planner, old, new = Planner(scaled_job()), finished(), finished("failed")
    noted = []
    for jobs in ([old], [old, new], [old, new]):
        planner(total(0), jobs=jobs)
        noted.append(planner.memory.occupancy.finished)
    assert noted == [(), (new,), ()]


def test_the_reason_for_spares_on_an_empty_queue_is_a_sentence():
    decided = decide(scaled_job(minReplicaCount=2), waiting(0), jobs=pending(2))
    assert decided.reason == (
        "no trigger is active; minReplicaCount asks for 2 spare Jobs; 2 Jobs have yet to take work"
    )


def test_a_keda_strategy_stands_by_its_last_poll_until_the_next():
    planner = Planner(scaled_job("default", maxReplicaCount=2))
    polled, between = planner(total(5)), planner(total(9), jobs=pending(2), poll=False)
    assert (polled.decides, polled.spends_poll, len(polled.create)) == (True, True, 2)
    assert (between.decides, between.spends_poll, len(between.create)) == (False, False, 0)
    assert (between.wanted, between.reason, between.limit) == (2, polled.reason, polled.limit)


@pytest.mark.parametrize(
    ("strategy", "reading", "reason"),
    [
        ("exact", waiting(1, 1000), "1 item is waiting, which at 1000 per Job needs 1 Job"),
        ("default", total(0), "no trigger is active"),
        ("default", None, "no trigger can be read"),
        (
            "default",
            total(3, 0.5),
            "the count is 3, which at 0.5 per Job needs 6 Jobs;"
            " no more Jobs are started than there are items",
        ),
    ],
)
def test_the_reason_accounts_for_the_jobs_that_are_wanted(strategy, reading, reason):
    assert decide(scaled_job(strategy), reading).reason == reason


def test_waiting_work_beside_a_count_of_zero_has_a_say_in_which_jobs_have_left_the_sum():
    planner = Planner(scaled_job(triggers=2, scaling={"multipleScalersCalculation": "sum"}))
    jobs = running(5)
    planner(total(9, stale_s=10), total(0, waiting=1, held=0), jobs=jobs)
    planner(total(9, stale_s=10), total(0, waiting=1, held=0), jobs=jobs[2:], after=1)
    decided = planner(total(7, stale_s=10), total(0, waiting=0, held=0), jobs=jobs[2:], after=2)
    assert decided.wanted == 3
