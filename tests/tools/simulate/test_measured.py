"""The simulator against KEDA v2.20.2 on a real control plane, polling a Redis list each second."""

from statistics import median

import pytest

from jobtide.tools.simulate.arrivals import bursts, stream
from tests.tools.simulate.kit import Trial, gauge, scaled_job

LONG = (600, 600)


def two_waves(strategy, **spec):
    job = scaled_job(strategy=strategy, **spec)
    times = {"pending_s": (3, 3), "boot_s": (4, 4), "work_s": LONG}
    return Trial(bursts(10, 2, 15), job=job, **times).until(60)


def thirty_at_random(strategy, seed):
    times = {"pending_s": (1, 1), "boot_s": (3, 3), "work_s": LONG}
    return Trial(stream(1.5, 20, seed), job=scaled_job(strategy=strategy), **times).until(60)


@pytest.mark.parametrize(
    ("strategy", "jobs", "stranded"), [("default", 10, 10), ("accurate", 40, 0), ("exact", 20, 0)]
)
def test_two_waves_of_ten(strategy, jobs, stranded):
    trial = two_waves(strategy)
    assert (trial.jobs, trial.untaken) == (jobs, stranded)


@pytest.mark.parametrize(("maximum", "jobs"), [(50, 70), (100, 140)])
def test_eager_makes_as_many_jobs_for_two_waves_as_the_maximum_lets_it(maximum, jobs):
    assert two_waves("eager", maxReplicaCount=maximum).jobs == jobs


@pytest.mark.parametrize(("strategy", "fewest", "most"), [("accurate", 50, 60), ("eager", 74, 100)])
def test_thirty_messages_at_random_get_kedas_surplus_in_the_median(strategy, fewest, most):
    trials = [thirty_at_random(strategy, seed) for seed in range(9)]
    assert fewest <= median(trial.jobs for trial in trials) <= most
    assert not any(trial.untaken for trial in trials)


def test_default_strands_up_to_half_of_thirty_messages_as_on_keda():
    trials = [thirty_at_random("default", seed) for seed in range(20)]
    # KEDA made 15 Jobs, the fewest possible. Messages that come closer together give more.
    assert all(15 <= trial.jobs <= 21 and trial.untaken == 30 - trial.jobs for trial in trials)


@pytest.mark.parametrize("seed", range(5))
def test_exact_gives_each_of_thirty_messages_one_job_at_once(seed):
    trial = thirty_at_random("exact", seed)
    assert trial.jobs == 30
    assert trial.wait() <= 1 + 3 + 0.2


@pytest.mark.parametrize(
    ("strategy", "seen", "jobs_per_message", "p95_s"),
    [
        pytest.param("default", gauge("length"), (1, 1), (100, 200), id="default starves"),
        pytest.param("accurate", gauge("length"), (1.1, 1.3), (5, 8), id="accurate duplicates"),
        pytest.param("exact", gauge("length", read_gap_s=1), (1, 1.1), (6, 63), id="sampled 1 s"),
        pytest.param("exact", gauge("length"), (1, 1.1), (6, 26), id="sampled while booting"),
        pytest.param("exact", gauge("tracked"), (1, 1), (6, 7.1), id="read at each change"),
        pytest.param("exact", gauge("split"), (1, 1), (6, 8), id="waiting and held"),
        pytest.param("exact", gauge("counter", read_gap_s=1), (1, 1), (6, 8), id="a counter"),
    ],
)
def test_in_a_steady_stream_arrivals_hide_takes_from_a_sampled_length(
    strategy, seen, jobs_per_message, p95_s
):
    job = scaled_job(strategy=strategy, maxReplicaCount=1000)
    trial = Trial(stream(2, 120, seed=0), seen, job).until(600)
    assert jobs_per_message[0] <= trial.jobs / 240 <= jobs_per_message[1]
    assert p95_s[0] <= trial.wait(0.95) <= p95_s[1]
    assert trial.done == 240
