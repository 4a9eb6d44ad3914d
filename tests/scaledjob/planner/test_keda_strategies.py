"""KEDA's four strategies give KEDA's numbers, but for three corrections."""

import pytest

from tests.scaledjob.planner.kit import NOW, decide, job, pending, pod, running, scaled_job, total

STRATEGIES = ("default", "accurate", "custom", "eager")


def made(strategy, *readings, jobs=(), scaling=None, **spec):
    if strategy == "custom":
        scaling = {"customScalingRunningJobPercentage": "0.5"} | (scaling or {})
    subject = scaled_job(strategy, triggers=len(readings), scaling=scaling, **spec)
    return len(decide(subject, *readings, jobs=jobs).create)


@pytest.mark.parametrize(
    ("count", "target", "started", "unstarted", "jobs"),
    [
        pytest.param(0, 1, 0, 0, (0, 0, 0, 0), id="an empty queue"),
        pytest.param(3, 1, 0, 0, (3, 3, 3, 3), id="from nothing"),
        pytest.param(11, 5, 0, 0, (3, 3, 3, 3), id="shares round up"),
        pytest.param(4, 1, 3, 0, (1, 4, 3, 4), id="running Jobs"),
        pytest.param(4, 1, 0, 3, (1, 1, 3, 4), id="pending Jobs"),
        pytest.param(4, 1, 2, 3, (0, 1, 2, 2), id="both"),
        pytest.param(1, 1, 6, 0, (0, 1, 0, 1), id="more Jobs than work"),
        pytest.param(500, 1, 0, 0, (10, 10, 10, 10), id="a deep queue"),
        pytest.param(500, 1, 4, 2, (4, 4, 4, 2), id="a deep queue with Jobs"),
        pytest.param(2, 0.5, 0, 0, (2, 2, 2, 4), id="only eager makes more Jobs than items"),
    ],
)
def test_default_accurate_custom_and_eager(count, target, started, unstarted, jobs):
    existing = running(started) + pending(unstarted)
    assert jobs == tuple(
        made(strategy, total(count, target), jobs=existing, maxReplicaCount=10)
        for strategy in STRATEGIES
    )


@pytest.mark.parametrize(
    ("deduction", "fraction", "jobs"), [(1, "0.5", 7), (0, "0.99", 6), (0, "0", 10), (20, "1", 0)]
)
def test_custom_takes_off_a_deduction_and_a_truncated_fraction(deduction, fraction, jobs):
    scaling = {
        "customScalingQueueLengthDeduction": deduction,
        "customScalingRunningJobPercentage": fraction,
    }
    assert made("custom", total(10), jobs=running(5), scaling=scaling) == jobs


def test_custom_with_no_number_is_default():
    scaling = {"customScalingRunningJobPercentage": "half"}
    assert made("custom", total(10), jobs=running(4), scaling=scaling) == 6


@pytest.mark.parametrize(
    ("count", "existing", "maximum", "jobs"),
    [
        pytest.param(0, 0, 10, 2, id="the minimum with no work"),
        pytest.param(5, 1, 10, 1, id="below the minimum a poll only fills it"),
        pytest.param(5, 2, 10, 5, id="demand comes on top"),
        pytest.param(50, 2, 10, 8, id="within the maximum"),
        pytest.param(0, 0, 1, 1, id="a minimum above the maximum"),
        pytest.param(500, 2, None, 98, id="no maximum is 100"),
    ],
)
def test_the_minimum_is_spare(count, existing, maximum, jobs):
    spec = {"minReplicaCount": 2, "maxReplicaCount": maximum}
    assert made("default", total(count), jobs=running(existing), **spec) == jobs


@pytest.mark.parametrize(
    ("count", "existing", "jobs"), [(0, 0, 2), (5, 0, 5), (5, 2, 3), (1, 2, 0)]
)
def test_the_minimum_can_be_a_floor(count, existing, jobs):
    spec = {"minReplicaCount": 2, "scaling": {"minReplicaMode": "floor"}}
    assert made("default", total(count), jobs=running(existing), **spec) == jobs


@pytest.mark.parametrize("strategy", [*STRATEGIES, "exact"])
@pytest.mark.parametrize(("calculation", "jobs"), [("max", 5), ("min", 3), ("sum", 8), ("avg", 4)])
def test_triggers_combine_by_the_jobs_they_need(strategy, calculation, jobs):
    scaling = {"multipleScalersCalculation": calculation}
    idle = total(9, active=False)
    assert made(strategy, total(10, 4), total(5, 1), idle, scaling=scaling) == jobs


@pytest.mark.parametrize("strategy", [*STRATEGIES, "exact"])
def test_a_trigger_that_fails_does_not_stop_the_others(strategy):
    assert made(strategy, None, total(3)) == 3


@pytest.mark.parametrize("existing", range(8))
def test_custom_stays_within_the_maximum_of_a_deep_queue(existing):
    jobs = made("custom", total(1000), jobs=running(existing), maxReplicaCount=6)
    assert jobs == max(6 - existing, 0)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_they_act_only_at_a_poll(strategy):
    scaling = {"customScalingRunningJobPercentage": "0.5", "backoff": True}
    assert not decide(scaled_job(strategy, scaling=scaling), total(5), poll=False).create


@pytest.mark.parametrize(
    ("conditions", "jobs"),
    [
        pytest.param((), 0, id="running but neither"),
        pytest.param(("PodScheduled",), 0, id="one of two"),
        pytest.param(("PodScheduled", "Ready"), 1, id="both"),
    ],
)
def test_a_job_is_pending_until_a_pod_meets_all_pending_pod_conditions(conditions, jobs):
    existing = [job(pod(conditions=tuple((name, NOW) for name in conditions)))]
    scaling = {"pendingPodConditions": ["PodScheduled", "Ready"]}
    assert made("accurate", total(1), jobs=existing, scaling=scaling) == jobs


def test_the_reason_shows_the_arithmetic():
    decided = decide(scaled_job("default", triggers=2), total(10, 4), total(5), jobs=running(2))
    assert decided.reason == (
        "the triggers have 10 counted (at 4 per Job) and 5 counted (at 1 per Job),"
        " and the largest needs 5 Jobs; 2 slots are in use"
    )
