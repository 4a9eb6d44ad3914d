"""Counts, targets and limits at the ends of their ranges."""

import math
import random
import sys

import pytest

from jobtide.triggers.reading import Reading
from tests.scaledjob.planner.kit import (
    Planner,
    decide,
    finished,
    running,
    scaled_job,
    total,
    waiting,
)

STRATEGIES = ["exact", "default", "accurate", "eager", "custom"]
LARGEST = sys.float_info.max


def subject(strategy, calculation, **spec):
    scaling = {"multipleScalersCalculation": calculation, "backoff": True}
    if strategy == "custom":
        scaling["customScalingRunningJobPercentage"] = "0.5"
    return scaled_job(strategy, triggers=2, scaling=scaling, **spec)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("calculation", ["max", "min", "sum", "avg"])
@pytest.mark.parametrize("kind", [total, waiting])
@pytest.mark.parametrize(("count", "target"), [(1e308, 1), (1e308, 0.5), (100, 5e-324)])
def test_work_beyond_all_numbers_gives_the_maximum(strategy, calculation, kind, count, target):
    reading = kind(count, target)
    decided = decide(subject(strategy, calculation, maxReplicaCount=7), reading, reading)
    assert (len(decided.create), decided.limit.reason) == (7, "MaxReplicaCount")
    assert decided.backlog == min(2 * count, LARGEST)
    assert f"at {target:.12g} per Job" in decided.reason


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_huge_count_with_a_huge_target_is_little_work(strategy):
    assert len(decide(subject(strategy, "sum"), *[total(1e308, 1e308)] * 2).create) == 2


@pytest.mark.parametrize("strategy", ["exact", "accurate"])
@pytest.mark.parametrize("calculation", ["max", "min", "sum", "avg"])
def test_any_run_of_finite_readings_is_planned_within_the_maximum(strategy, calculation):
    rng, amounts = random.Random(1), [0, 1, 3, 5e-324, 1e308, LARGEST]
    for _ in range(150):
        planner, jobs = Planner(subject(strategy, calculation, maxReplicaCount=7)), []
        parts = ("waiting", "held", "taken", "hints")
        shapes = [
            {
                "target": rng.choice([5e-324, 1e-300, 0.5, 1, 4, LARGEST]),
                "stale_s": rng.choice([0, 5]),
                "told": [part for part in parts if rng.random() < 0.6],
                **{
                    flag: rng.random() < 0.4
                    for flag in ("includes_held", "held_until_done", "needs_reclaim")
                },
            }
            for _ in range(2)
        ]
        for step in range(8):
            readings = []
            for shape in shapes:
                count = rng.choice([*amounts, -LARGEST])
                fields = {key: value for key, value in shape.items() if key != "told"}
                fields |= {part: rng.choice(amounts) for part in shape["told"]}
                readings.append(Reading(count=count, active=count > 0, **fields))
            jobs = [*jobs[rng.randrange(2) :], *running(rng.randrange(2), age=-10 * step)][:7]
            ended = [finished(rng.choice(["succeeded", "failed"]), ago=-10 * step)]
            decided = planner(*readings, jobs=jobs + ended, after=10 * step, poll=step % 3 == 0)
            assert len(list(decided.create)) <= 7 - len(jobs)
            assert math.isfinite(decided.backlog)
            assert "nan" not in decided.reason
