"""The shares of a pool, and who gets its free slots."""

import math
import random

import pytest
from msgspec.structs import replace

from jobtide.scaledjob.pools.allocator import Contender, allocate, shares_of

DEEP = 1000


def contenders(*rows):
    return [Contender(*row) for row in rows]


@pytest.mark.parametrize(
    ("slots", "rows", "want"),
    [
        pytest.param(8, [(1, 0, DEEP), (1, 0, DEEP), (2, 0, DEEP)], [2, 2, 4], id="by weight"),
        pytest.param(8, [(1, 0, DEEP)], [8], id="one alone has all"),
        pytest.param(
            8, [(1, 0, DEEP), (1, 0, DEEP), (2, 1, 1)], [3, 3, 2], id="the rest is shared"
        ),
        pytest.param(8, [(1, 1, 1), (1, 0, 3)], [2, 3], id="enough for all"),
        pytest.param(2, [(1, 0, 9), (1, 0, 9), (2, 0, 9)], [0.5, 0.5, 1], id="fractions"),
        pytest.param(0, [(1, 3, 9)], [0], id="no slots"),
        pytest.param(21, [(1000, 0, 99), (1, 0, 99)], [20, 1], id="a weight has a floor"),
        pytest.param(20, [(19, 0, 99), (1, 0, 99)], [19, 1], id="which 1 to 19 just meets"),
    ],
)
def test_a_share_goes_by_weight_up_to_what_can_be_used(slots, rows, want):
    assert shares_of(slots, contenders(*rows)) == pytest.approx(want, abs=0.001)


@pytest.mark.parametrize(
    ("slots", "rows", "want"),
    [
        pytest.param(8, [(1, 0, DEEP), (1, 0, DEEP), (2, 0, DEEP)], [2, 2, 4], id="an empty pool"),
        pytest.param(8, [(1, 6, 9), (1, 1, 9), (2, 0, 9)], [0, 0, 1], id="furthest below first"),
        pytest.param(8, [(1, 5, 9), (1, 0, 9), (2, 0, 9)], [0, 1, 2], id="and then level"),
        pytest.param(4, [(1, 8, 9), (1, 0, 9)], [0, 0], id="nothing above a lowered maximum"),
        pytest.param(1, [(1, 0, 9, 7), (1, 0, 9, 3)], [0, 1], id="a fraction to the least served"),
        pytest.param(1, [(1, 0, 9), (1, 0, 9)], [1, 0], id="or else to the first"),
        pytest.param(2, [(1, 1, 9), (1, 0, 9), (2, 0, 9, 50)], [0, 0, 1], id="whole slots first"),
        pytest.param(2**31, [(1, 0, 2**31)] * 2, [2**30] * 2, id="a huge pool, at once"),
    ],
)
def test_free_slots_go_to_whoever_is_furthest_below_their_share(slots, rows, want):
    assert allocate(slots, contenders(*rows)) == want


def test_every_free_slot_that_is_wanted_is_granted_and_none_more():
    rng = random.Random(1)
    for _ in range(3000):
        slots = rng.randint(0, 30)
        rows = [
            Contender(rng.choice([1, 2, 3, 7, 1000]), *rng.choices(range(9), k=2), rng.random())
            for _ in range(rng.randint(1, 7))
        ]
        granted = allocate(slots, rows)
        free = max(slots - sum(row.used for row in rows), 0)
        assert sum(granted) == min(free, sum(row.wanted for row in rows))
        for row, count, share in zip(rows, granted, shares_of(slots, rows), strict=True):
            assert count <= row.wanted
            assert not count or row.used + count <= math.ceil(share)
        # A member that is woken for its grant is offered as much, whatever it then wants.
        assert allocate(slots, [replace(rows[0], wanted=slots), *rows[1:]])[0] >= granted[0]
