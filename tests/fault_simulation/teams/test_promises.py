"""A quick set of seeds. `make simulation` plays hundreds."""

import pytest

from tests.fault_simulation.teams.scenario import play


@pytest.mark.parametrize("seed", range(12))
def test_the_rules_hold_and_all_comes_right(seed):
    outcome = play(seed)
    assert outcome.breaches == [], "\n".join(outcome.story)


def test_a_seed_always_plays_out_the_same():
    assert play(1, teams=2, elects=True) == play(1, teams=2, elects=True)
