"""How a scale-in chooses, marks and removes pods."""

import pytest
from msgspec.structs import replace

from jobtide.scaledobject.planner.plan import plan
from jobtide.scaledobject.planner.snapshot import UNMARKED, Marks, Stage
from tests.scaledobject.planner.kit import NO_WINDOW, START, World, scaled_object, total


def at_once(replicas, reading, *, ordered=False, **spec):
    return World(scaled_object(down=NO_WINDOW, **spec), replicas, reading, ordered=ordered)


def named(count, *holders, **fields):
    return total(count, held=len(holders), holders=frozenset(holders), **fields)


def test_pods_are_marked_one_second_before_the_count_falls():
    world = at_once(5, 2).run()
    going = world.draining
    assert (len(going), set(world.plan.draining), world.counts) == (3, going, [])
    assert (world.run(5).scales, {pod.name for pod in world.removed}) == ([(1, 2)], going)
    assert (world.writes, world.plan.recheck_at) == (4, None)


def test_pods_are_chosen_as_the_replica_set_would_choose_them():
    world = at_once(6, 3).change(5, stage=Stage.PENDING).change(4, stage=Stage.NOT_READY)
    assert world.change(3, own_cost=-5).run().draining == {"w-3", "w-4", "w-5"}


def test_a_draining_pod_that_takes_work_is_spared_and_the_step_shrinks():
    world = at_once(5, 2).run(0.5)
    spared, *going = sorted(world.draining)
    assert world.read(named(2, spared)).run().draining == set(going)
    assert (world.run(10).counts, spared in world.pods) == ([3, 2], True)


def test_work_that_comes_back_calls_a_scale_in_off():
    world = at_once(5, 2).run(0.5).read(5).run(5)
    assert (world.counts, world.draining) == ([], set())


def test_a_trigger_that_fails_calls_a_scale_in_off():
    world = at_once(5, 2).run(0.5).read(None).run(5)
    assert (world.counts, world.draining) == ([], set())


def test_the_count_falls_only_on_a_reading_from_after_the_marks_settled():
    world = at_once(5, 2).run(0.5)
    old = world.snapshot()
    slow = replace(old, observations=(replace(old.observations[0], min_interval_s=20),))
    decided, _ = plan(world.scaled_object, slow, world.memory, START + 2)
    assert (decided.replicas, decided.recheck_at) == (None, START + 20.5)


def test_holders_that_are_shown_late_are_waited_for():
    world = at_once(5, named(2, stale_s=5)).run(4)
    late = min(world.draining)
    assert late in world.read(named(2, late, stale_s=5)).run(30).pods
    assert world.replicas == 2


def test_a_count_is_taken_back_for_a_pod_that_turns_out_to_be_busy():
    world = at_once(3, 1).busy(2).run(1)
    assert (world.counts, world.busy(0).run().counts) == ([1], [1, 2])


def test_a_survivor_loses_its_label_though_the_clock_is_set_back():
    world = at_once(5, 2)
    world.lag_s = 30
    world.run(1).read(5)
    world.skew_s = -3600
    assert (world.run(3).counts, world.draining) == ([2, 5], set())


def test_after_a_restart_pods_drain_only_as_long_as_a_replica_set_may_still_pick_them():
    world = World(scaled_object(), 5, 2).run(300.5)
    assert len(world.restart().run(1.75).draining) == 3
    assert world.run(0.25).draining == set()


def test_pods_that_are_still_being_created_are_drained_like_any_other():
    world = at_once(1, 3).run().read(1).run(5)
    assert [pod.marks.draining for pod in world.removed] == [True, True]


@pytest.mark.parametrize(
    ("stage", "rolling_out", "limit"),
    [(Stage.NOT_READY, False, "BusyPodNotReady"), (Stage.READY, True, "RolloutUnderWay")],
)
def test_a_scale_in_that_could_take_a_busy_pod_is_held(stage, rolling_out, limit):
    world = at_once(5, 1).busy(2).change(2, stage=stage)
    world.fields["rolling_out"] = rolling_out
    assert (world.run(60).counts, world.draining, world.limit) == ([], set(), limit)
    world.fields["rolling_out"] = False
    assert set(world.change(2, stage=Stage.READY).run(3).pods) == {"w-2"}


def test_the_surge_of_a_rollout_is_not_drained():
    world = at_once(5, 4).overwrite(4)
    world.fields["rolling_out"], world.lag_s = True, 60
    assert (world.run(30).writes, len(world.pods)) == (0, 5)


def test_pods_that_could_not_be_created_go_first_with_no_drain():
    world = at_once(3, 3).overwrite(10)
    world.lag_s = 60
    assert (world.run(5).scales, world.writes) == ([(1, 3)], 1)


def test_a_stateful_set_stops_at_its_highest_busy_pod():
    world = at_once(8, 1, ordered=True).busy(0, 4).run(5)
    assert (world.counts, world.limit) == ([5], "BusyPods")
    assert [pod.name for pod in world.removed if pod.marks.draining] == ["w-7", "w-6", "w-5"]
    assert world.idle(4).run(5).counts == [5, 1]


def test_a_stateful_set_may_number_its_pods_from_above_zero():
    world = at_once(4, 1, ordered=True).busy(1)
    for number in range(4):
        world.change(number, ordinal=10 + number)
    world.fields["first_ordinal"], world.lag_s = 10, 60
    assert (world.run(2).counts, world.draining) == ([2], {"w-2", "w-3"})


def test_a_lower_maximum_removes_idle_pods_and_then_the_youngest_work():
    world = at_once(4, 4).busy(0).run(20).busy(1).run(20).busy(2).run(20)
    assert set(world.edit(scaled_object(maxReplicaCount=2)).run(3).pods) == {"w-0", "w-1"}


def test_protection_ends_after_the_timeout_which_a_restart_does_not_renew():
    world = at_once(2, 0, cooldownPeriod=0, advanced={"busyTimeout": "10m"}).busy(1).run(400)
    assert world.restart().run(400).scales == [(1, 1), (601, 0)]


def test_holders_stay_busy_while_their_trigger_is_unknown_even_across_a_restart():
    fallback = {"failureThreshold": 0, "replicas": 1}
    world = at_once(3, named(3, "w-0", "w-1"), fallback=fallback).run(20).read(None).run(20)
    assert set(world.restart().run(20).pods) == {"w-0", "w-1"}


def test_short_work_costs_no_write_and_long_work_two():
    world = at_once(2, 2).run(1).busy(0).run(9).idle(0).run(5)
    assert world.writes == 0
    assert world.busy(0).run(60).pods["w-0"].marks == Marks(False, START + 15)
    assert (world.idle(0).run(5).pods["w-0"].marks, world.writes) == (UNMARKED, 2)


def test_marks_that_were_written_over_are_put_back():
    world = at_once(2, 2).busy(0).run(20).change(0, marks_hold=False).run(5)
    assert (world.pods["w-0"].marks_hold, world.writes) == (True, 2)


def test_pods_that_keep_turning_busy_and_idle_cost_five_writes_a_second():
    world = World(scaled_object("keda.sh"), 20, 20)
    for _ in range(100):
        world.busy(*range(20)).run(0.25).idle(*range(20)).run(0.25)
    assert 5 * 40 < world.writes <= 5 * 50 + 20 + 2
    assert all(pod.marks == UNMARKED for pod in world.run(5).pods.values())


def test_a_lower_maximum_keeps_labelled_pods_before_those_that_may_only_still_hold_work():
    world = at_once(4, total(4)).busy(0, 1, 2, 3).run(20)
    world.idle(2, 3).read(None).restart().run(1)
    world.edit(scaled_object(down=NO_WINDOW, maxReplicaCount=2)).run(5)
    assert set(world.pods) == {"w-0", "w-1"}


def test_the_next_pods_are_not_drained_until_the_last_step_has_removed_its_own():
    world = World(scaled_object(down=NO_WINDOW), 4, 4).busy(0, 1, 2).run(20)
    world.read(3).run(0.5)
    assert world.draining == {"w-3"}

    world.edit(scaled_object(down=NO_WINDOW, maxReplicaCount=2)).run(10)

    assert world.counts == [3, 2]
    assert [pod.labelled_busy for pod in world.removed] == [False, True]
