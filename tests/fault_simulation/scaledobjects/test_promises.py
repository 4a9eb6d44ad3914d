"""A quick set of seeds. `make simulation` plays hundreds."""

import pytest

from tests.fault_simulation.scaledobjects.scenario import play


@pytest.mark.parametrize("seed", range(12))
def test_busy_pods_are_spared_and_the_count_comes_right(seed):
    outcome = play(seed)
    assert outcome.breaches == [], "\n".join(outcome.story)


def test_a_seed_always_plays_out_the_same():
    assert play(2, operators="elected") == play(2, operators="elected")
