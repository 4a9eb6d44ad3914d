"""The cases in which the README says that jobtide does better than KEDA."""

import pytest

from jobtide.scaledobject.planner.decision import Bounds
from tests.scaledobject.planner.kit import GROUPS, World, scaled_object, total, waiting


def test_twenty_messages_get_twenty_replicas_at_once_in_one_write():
    world = World(scaled_object(), 1, waiting(0)).run(5).read(waiting(20)).run(60)
    assert (world.scales, world.writes) == ([(5, 20)], 1)


def test_one_message_more_is_not_lost_in_a_tolerance():
    assert World(scaled_object(), 20, 21).run().counts == [21]


@pytest.mark.parametrize("minimum", [0, 1])
def test_only_idle_pods_go_and_the_rest_when_their_label_does(minimum):
    world = World(scaled_object(minReplicaCount=minimum), 8, waiting(5)).busy(1, 4, 7).run(10)
    world.read(waiting(0)).run(400)
    assert (set(world.pods), world.limit) == ({"w-1", "w-4", "w-7"}, "BusyPods")
    assert set(world.idle(1, 7).run(3).pods) == {"w-4"}
    assert world.idle(4).run(3).replicas == minimum
    assert not any(pod.labelled_busy for pod in world.removed)


def test_pods_that_a_trigger_names_stay_with_no_label():
    holders = frozenset({"w-0", "w-3", "worker@w-10", "w-11"})
    world = World(scaled_object(), 12, total(4, held=4, holders=holders)).run(400)
    assert set(world.pods) == {"w-0", "w-3", "w-10", "w-11"}


def test_waiting_messages_get_replicas_beside_the_busy_ones():
    world = World(scaled_object(), 8, waiting(0)).busy(*range(8)).run(5).read(waiting(3)).run()
    assert world.scales == [(5, 11)]


@pytest.mark.parametrize("group", GROUPS)
def test_an_idle_count_above_zero_is_kept_with_no_write(group):
    world = World(scaled_object(group, idleReplicaCount=1, minReplicaCount=3), 3, 0).run(310)
    writes = world.writes
    assert (world.run(3600).counts, world.writes) == ([1], writes)
    assert world.hpa == (Bounds(1, 1) if group == "keda.sh" else None)


def test_a_queue_that_is_down_from_the_start_falls_back():
    fallback = {"failureThreshold": 3, "replicas": 6}
    world = World(scaled_object(fallback=fallback), 0, None).run(100)
    assert (world.scales, world.plan.in_fallback) == ([(45, 6)], True)
