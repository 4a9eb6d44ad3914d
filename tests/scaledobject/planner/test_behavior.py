"""Under jobtide.sh, what is written in `behavior` applies, and no more than that."""

import pytest

from tests.scaledobject.planner.kit import NO_WINDOW, World, policy, scaled_object

PODS, DOUBLE = policy("Pods", 4, 60), policy("Percent", 100, 60)


@pytest.mark.parametrize(
    ("up", "scales"),
    [
        ({"policies": [PODS]}, [(0, 6), (60, 10), (120, 14), (180, 18), (240, 20)]),
        ({"policies": [DOUBLE]}, [(0, 4), (60, 8), (120, 16), (180, 20)]),
        ({"policies": [PODS, DOUBLE]}, [(0, 6), (60, 12), (120, 20)]),
        (
            {"policies": [PODS, DOUBLE], "selectPolicy": "Min"},
            [(0, 4), (60, 8), (120, 12), (180, 16), (240, 20)],
        ),
        ({"selectPolicy": "Disabled"}, []),
        ({"stabilizationWindowSeconds": 45}, [(45, 20)]),
        (NO_WINDOW, [(0, 20)]),
    ],
)
def test_the_way_from_two_to_twenty(up, scales):
    assert World(scaled_object(up=up, pollingInterval=3600), 2, 20).run(300).scales == scales


@pytest.mark.parametrize(
    ("down", "counts"),
    [
        ({"policies": [policy("Pods", 4, 20)]}, [6, 2, 0]),
        ({"policies": [policy("Percent", 50, 20)]}, [5, 2, 1, 0]),
        ({"selectPolicy": "Disabled"}, []),
    ],
)
def test_a_policy_paces_the_step_to_zero_too(down, counts):
    scaled = scaled_object(down=down, cooldownPeriod=0, pollingInterval=3600)
    world = World(scaled, 10, 0).run(5)
    assert world.limit == "ScalingPolicy"
    assert world.run(100).counts == counts


def test_a_written_window_outlasts_a_shorter_cooldown():
    scaled = scaled_object(down={"stabilizationWindowSeconds": 120}, cooldownPeriod=10)
    assert World(scaled, 5, 5).run(10).read(0).run(200).scales == [(131, 0)]


def test_a_spike_within_the_up_window_adds_nothing():
    world = World(scaled_object(up={"stabilizationWindowSeconds": 30}), 2, 2)
    assert world.run(5).read(50).run(20).read(2).run(100).counts == []


def test_a_percentage_grows_from_zero():
    assert World(scaled_object(up={"policies": [DOUBLE]}), 0, 9).run(200).counts == [2, 4, 8, 9]


def test_the_bounds_outrank_a_policy():
    off = {"selectPolicy": "Disabled"}
    scaled = scaled_object(up=off, down=off, minReplicaCount=3, maxReplicaCount=6)
    assert [World(scaled, replicas, 5).run(5).counts for replicas in (1, 9)] == [[3], [6]]


@pytest.mark.parametrize(("count", "expected"), [(22, 20), (23, 23), (15, 20), (14, 14)])
def test_a_written_tolerance_applies_in_its_own_direction(count, expected):
    scaled = scaled_object(up={"tolerance": "100m"}, down={"tolerance": 0.25, **NO_WINDOW})
    assert World(scaled, 20, count).run(5).replicas == expected


def test_a_clock_that_is_set_back_does_not_stop_a_paced_scale_out():
    world = World(scaled_object(up={"policies": [PODS]}), 2, 10).run(10)
    world.skew_s = -86_400
    assert world.run(60).replicas == 10
