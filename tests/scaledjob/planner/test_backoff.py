"""What starts and ends a backoff. `tests/tools/simulate` follows its delays."""

import pytest

from tests.scaledjob.planner.kit import Planner, finished, scaled_job, total

FIVE = total(5)


def after_five(outcome="failed", reading=FIVE, **fields):
    planner = Planner(scaled_job())
    planner(reading, after=-200)
    jobs = [finished(outcome, **fields) for _ in range(5)]
    return planner, jobs, planner(reading, jobs=jobs, poll=False)


@pytest.mark.parametrize(
    ("case", "slowed"),
    [
        pytest.param({}, True, id="failures"),
        pytest.param({"outcome": "succeeded"}, True, id="quick ends with nothing done"),
        pytest.param({"disrupted": True}, False, id="evictions"),
        pytest.param({"revision": "older"}, False, id="failures of another revision"),
        pytest.param({"outcome": "succeeded", "ran": 60}, False, id="long work on a capped count"),
    ],
)
def test_what_slows_creation(case, slowed):
    *_, decided = after_five(**case)
    assert bool(decided.backoff) == slowed
    assert len(decided.create) == (0 if slowed else 5)


@pytest.mark.parametrize(("count", "tried"), [(5, 2), (1, 1)])
def test_after_a_second_two_are_tried_if_more_than_one_unit_waits(count, tried):
    planner, jobs, first = after_five(reading=total(count))
    assert first.limit.reason == "Backoff"
    assert len(planner(total(count), jobs=jobs, after=1).create) == tried


@pytest.mark.parametrize(("reading", "shown"), [(FIVE, True), (total(5, level=True), False)])
def test_successes_hold_nothing_back_at_a_poll(reading, shown):
    planner, jobs, between_polls = after_five("succeeded", reading)
    assert not between_polls.create
    decided = planner(reading, jobs=jobs, after=1)
    assert (len(decided.create), bool(decided.backoff), decided.limit) == (5, shown, None)


def test_a_success_ends_the_backoff_of_failures_even_if_the_count_stands_still():
    planner, jobs, _ = after_five()
    decided = planner(FIVE, jobs=[*jobs, finished(ago=-5)], after=5, poll=False)
    assert (len(decided.create), decided.backoff) == (5, "")


def test_a_new_revision_ends_it():
    planner, jobs, _ = after_five()
    planner.subject = scaled_job(image="worker:2", generation=2)
    assert len(planner(total(5), jobs=jobs).create) == 5


def test_another_edit_does_not():
    planner, jobs, _ = after_five()
    planner.subject = scaled_job(maxReplicaCount=50, generation=2)
    assert not planner(total(5), jobs=jobs).create


def test_a_success_that_moves_the_backlog_ends_it():
    planner, jobs, _ = after_five()
    decided = planner(total(4), jobs=[*jobs, finished(ago=-5)], after=5)
    assert (len(decided.create), decided.backoff) == (4, "")
