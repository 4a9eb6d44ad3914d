"""What a reading says of its held work: that nobody else can take it, and that it shows late."""

import pytest

from tests.scaledjob.planner.kit import Planner, decide, running, scaled_job, total


def split(waiting, held, **fields):
    return total(waiting + held, waiting=waiting, held=held, **fields)


@pytest.mark.parametrize(
    ("waiting", "held", "at_work", "spares", "jobs"),
    [
        pytest.param(0, 3, 0, 0, 0, id="a dead worker's"),
        pytest.param(2, 3, 0, 0, 2, id="beside waiting work"),
        pytest.param(2, 3, 3, 0, 2, id="held by running Jobs"),
        pytest.param(0, 1, 1, 1, 1, id="held by a spare"),
    ],
)
def test_default_starts_no_job_for_work_that_is_not_free(waiting, held, at_work, spares, jobs):
    subject = scaled_job("default", minReplicaCount=spares)
    reading = split(waiting, held, only_waiting_is_free=True)
    assert len(decide(subject, reading, jobs=running(at_work)).create) == jobs


@pytest.mark.parametrize("strategy", ["exact", "default", "accurate", "eager", "custom"])
def test_no_strategy_starts_a_job_for_held_work_alone(strategy):
    assert not decide(scaled_job(strategy), split(0, 3, only_waiting_is_free=True)).create


@pytest.mark.parametrize(("lag_s", "extra"), [(2, 0), (0.5, 1)])
def test_a_take_that_shows_as_held_within_the_lag_counts_once(lag_s, extra):
    plan, jobs = Planner(scaled_job()), running(3, age=1)
    readings = [split(*each, held_lag_s=lag_s) for each in [(3, 0), (2, 0), (2, 1)]]
    made = [len(plan(each, jobs=jobs, after=n).create) for n, each in enumerate(readings)]
    assert made == [0, 0, extra]
