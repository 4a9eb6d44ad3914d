"""A quick set of seeds. `make simulation` plays thousands."""

import pytest

from tests.fault_simulation.scenario import play


@pytest.mark.parametrize("seed", range(60))
def test_the_promises_hold_and_scaling_resumes(seed):
    outcome = play(seed)
    assert outcome.breaches == [], "\n".join(outcome.story)


def test_a_seed_always_plays_out_the_same():
    assert play(1, rivals=True) == play(1, rivals=True)
