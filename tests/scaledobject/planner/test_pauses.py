"""Every kind of pause, and the count that a deleted ScaledObject leaves behind."""

import pytest

from jobtide.scaledobject.planner.decision import Bounds
from tests.scaledobject.planner.kit import GROUPS, World, scaled_object

both_groups = pytest.mark.parametrize("group", GROUPS)


@both_groups
def test_a_pause_leaves_the_count_to_anyone_and_has_no_hpa(group):
    world = World(scaled_object(group, keda={"paused": "true"}, maxReplicaCount=2), 5, 50).run(600)
    world.busy(0, 1, 2).run(1).overwrite(1).run(5).overwrite(9).run(600)
    assert (world.counts, world.hpa, world.plan.other_writer) == ([], None, "")


@both_groups
@pytest.mark.parametrize("count", [0, 2, 30])
def test_paused_replicas_outranks_the_bounds_the_busy_pods_and_other_pauses(group, count):
    pauses = {"paused": "false", "paused-scale-in": "true", "paused-scale-out": "true"}
    keda = {"paused-replicas": str(count), **pauses}
    scaled = scaled_object(group, keda=keda, minReplicaCount=3, maxReplicaCount=10)
    world = World(scaled, 6, 8).busy(0, 1, 2).run(5)
    assert (world.counts, world.hpa) == ([count], None)


@both_groups
def test_paused_replicas_still_removes_idle_pods_first(group):
    world = World(scaled_object(group, keda={"paused-replicas": "2"}), 6, 0).busy(0, 3).run(5)
    assert set(world.pods) == {"w-0", "w-3"}


def test_paused_replicas_is_set_again_after_a_change():
    world = World(scaled_object(keda={"paused-replicas": "2"}), 2, 0).run(5).overwrite(0).run(5)
    assert world.counts == [2]


def test_with_scale_in_paused_the_count_only_rises():
    world = World(scaled_object(keda={"paused-scale-in": "true"}), 3, 7).run(5).read(0).run(900)
    assert (world.counts, world.limit) == ([7], "OneWayPause")


def test_with_scale_out_paused_the_count_only_falls():
    world = World(scaled_object(keda={"paused-scale-out": "true"}), 3, 7).run(5)
    assert world.limit == "OneWayPause"
    assert world.read(0).run(400).read(7).run(400).counts == [0]


@pytest.mark.parametrize(
    ("pause", "replicas", "count"), [("paused-scale-in", 3, 0), ("paused-scale-out", 0, 5)]
)
def test_under_keda_a_one_way_pause_stops_the_step_at_zero(pause, replicas, count):
    world = World(scaled_object("keda.sh", keda={pause: "true"}), replicas, count).run(900)
    assert (world.counts, world.hpa) == ([], Bounds(1, 100))


def test_an_hpa_is_not_let_out_of_the_idle_count_while_scale_out_is_paused():
    keda = {"paused-scale-out": "true"}
    scaled = scaled_object("keda.sh", keda=keda, idleReplicaCount=1, minReplicaCount=3)
    world = World(scaled, 1, 9).run(60)
    assert (world.counts, world.hpa) == ([], Bounds(1, 1))


def test_after_a_pause_the_window_begins_from_the_paused_count():
    world = World(scaled_object(), 2, 2).run(400)
    world.edit(scaled_object(keda={"paused-replicas": "9"})).run(100).edit(scaled_object())
    assert world.run(400).scales == [(400, 9), (801, 2)]


@both_groups
@pytest.mark.parametrize(("first", "expected"), [(1, 2), (200, 200)])
def test_the_first_count_is_restored_as_far_as_busy_pods_allow(group, first, expected):
    world = World(scaled_object(group), 6, 6).busy(0, 3).run(5)
    world.restore_to = first
    world.run(3)
    assert (world.counts, world.hpa) == ([expected], None)
    assert {"w-0", "w-3"} <= world.pods.keys()


@both_groups
@pytest.mark.parametrize("keda", [{"paused": "true"}, {"paused-replicas": "2"}])
def test_the_backlog_is_shown_during_a_pause_and_sets_no_count(group, keda):
    fallback = {"failureThreshold": 1, "replicas": 9}
    world = World(scaled_object(group, keda=keda, fallback=fallback), 2, 50).run(60)
    assert (world.plan.backlog, world.plan.active) == (50, True)
    world.read(None).run(600)
    assert (world.plan.backlog, world.plan.active, world.plan.in_fallback) == (None, None, False)
    assert (world.counts, world.failures.counts) == ([], ())
