"""Promises 3 and 5 in every cell of the matrix. `make matrix` plays more seeds."""

import pytest

from tests.tools.simulate.matrix import BEHAVIOURS, EVIDENCE, NOISES, Cell, faults


@pytest.mark.parametrize("evidence", EVIDENCE)
@pytest.mark.parametrize("behaviour", BEHAVIOURS)
def test_jobs_stay_bounded_and_work_is_served_or_named(behaviour, evidence):
    assert {noise: found for noise in NOISES if (found := faults(behaviour, evidence, noise))} == {}


def test_the_matrix_notices_jobs_that_multiply(monkeypatch):
    """As they would if time alone made a Job busy."""
    monkeypatch.setattr("jobtide.scaledjob.planner.probes.Probes.allowed", lambda *_: (1000, 10**9))
    assert "Jobs too many" in Cell("hung", "tracked", "none").until(200).breaches[0]


def test_the_matrix_notices_work_that_waits_in_silence(monkeypatch):
    monkeypatch.setattr("jobtide.scaledjob.planner.silence.oldest_unproven", lambda *_: "")
    assert "status names nothing" in Cell("hung", "total", "none").until(200).breaches[0]
