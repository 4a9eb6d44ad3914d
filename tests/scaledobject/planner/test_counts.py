"""The count that jobtide.sh heads for."""

import pytest

from jobtide.scaledobject.planner.snapshot import Stage
from tests.scaledobject.planner.kit import (
    NO_WINDOW,
    START,
    World,
    formula,
    scaled_object,
    total,
    waiting,
)


@pytest.mark.parametrize(
    ("readings", "spec", "expected"),
    [
        pytest.param([total(11, 5)], {}, 3, id="a share is rounded up"),
        pytest.param([total(2.1, 0.3)], {}, 7, id="a float's error adds no replica"),
        pytest.param([total(1e300, 1e-300)], {}, 100, id="a huge count meets the maximum"),
        pytest.param([total(-5)], {}, 0, id="a negative count is none"),
        pytest.param([total(3), total(20, 4)], {}, 5, id="the highest trigger decides"),
        pytest.param([total(3), None], {}, 3, id="an unknown trigger stops no scale-out"),
        pytest.param([total(4, active=False)], {}, 0, id="below activation it stays at zero"),
        pytest.param([total(0, waiting=2)], {}, 1, id="work that the count hides activates"),
        pytest.param([total(1)], {"minReplicaCount": 4}, 4, id="the minimum holds"),
        pytest.param([None], {"minReplicaCount": 4}, 4, id="also while nothing is known"),
        pytest.param([None], {}, 0, id="unknown is no reason to start"),
        pytest.param([total(0)], {"keda": {"force-activation": "true"}}, 1, id="forced"),
    ],
)
def test_from_zero(readings, spec, expected):
    scaled = scaled_object(names="ab"[: len(readings)], **spec)
    assert World(scaled, 0, *readings).run().replicas == expected


def test_a_plan_says_what_was_wanted_and_why_it_is_not_had():
    world = World(scaled_object(maxReplicaCount=5), 0, total(40, 4)).run()
    assert (world.plan.wanted, world.plan.goal, world.limit) == (10, 5, "MaxReplicaCount")
    assert world.plan.reason == "a: 40 at 4 a replica is 10; the maximum is 5"


def test_a_lowered_maximum_applies_with_no_window_even_while_nothing_is_known():
    world = World(scaled_object(), 10, 10).run(5).read(None)
    assert world.edit(scaled_object(maxReplicaCount=4)).run(2).replicas == 4


def test_each_count_stands_for_five_minutes_after_it_was_last_asked_for():
    world = World(scaled_object(), 0, 10).run(20).read(6).run(100).read(2).run(600)
    assert world.scales == [(0, 10), (321, 6), (421, 2)]


def test_a_flickering_count_causes_one_write():
    world = World(scaled_object(), 0, 0)
    for count in [9, 0, 4, 0, 9, 1] * 20:
        world.read(count).run(10)
    assert (world.counts, world.writes) == ([9], 1)


def test_a_restart_begins_the_window_again():
    world = World(scaled_object(), 10, 2).run(200).restart().run(600)
    assert world.scales == [(501, 2)]


@pytest.mark.parametrize(
    ("cooldown_s", "scales"), [(0, [(11, 0)]), (60, [(71, 0)]), (900, [(311, 1), (911, 0)])]
)
def test_only_the_cooldown_governs_the_step_to_zero(cooldown_s, scales):
    world = World(scaled_object(cooldownPeriod=cooldown_s), 5, 5).run(10).read(0).run(1000)
    assert world.scales == scales


def test_work_during_the_cooldown_starts_it_again():
    world = World(scaled_object(cooldownPeriod=60), 1, 1).run(10).read(0).run(50)
    assert world.plan.cooldown_ends_at == START + 70
    assert world.read(1).run(5).read(0).run(100).scales == [(126, 0)]
    assert (world.plan.cooldown_ends_at, world.plan.recheck_at) == (None, None)


@pytest.mark.parametrize(
    ("spec", "at"),
    [({"cooldownPeriod": 600}, 601), ({"cooldownPeriod": 5, "initialCooldownPeriod": 900}, 901)],
)
def test_a_new_object_with_no_work_keeps_its_replicas_for_one_cooldown(spec, at):
    world = World(scaled_object(**spec), 4, 0).run(400)
    assert world.limit == "NewObject"
    assert world.run(600).scales == [(at, 0)]


def test_work_takes_an_idle_count_to_the_minimum_and_the_cooldown_takes_it_back():
    world = World(scaled_object(idleReplicaCount=1, minReplicaCount=3, cooldownPeriod=20), 0, 0)
    assert world.run(30).read(1).run(10).read(0).run(60).scales == [(0, 1), (30, 3), (61, 1)]


@pytest.mark.parametrize("holders", [None, frozenset({"some-consumer"})])
def test_held_work_of_no_known_pod_puts_off_the_step_to_zero(holders):
    world = World(scaled_object(cooldownPeriod=10), 1, waiting(0, held=1, holders=holders))
    assert world.run(600).read(waiting(0, held=0)).run(20).scales == [(611, 0)]


def test_workers_that_take_work_before_it_is_counted_keep_their_replicas():
    world = World(scaled_object(cooldownPeriod=60), 2, waiting(0))
    for _ in range(30):
        world.busy(0, 1).run(2).idle(0, 1).run(38)
    assert world.counts == []


def test_nothing_is_removed_while_a_trigger_is_unknown():
    world = World(scaled_object(names="ab", cooldownPeriod=10), 8, 8, 0).run(10)
    world.read(0, 0).run(5).read(0, None).run(3600)
    assert (world.counts, world.limit, world.plan.active) == ([], "TriggerUnknown", None)
    assert (world.plan.wanted, world.plan.backlog) == (None, None)
    assert world.read(0, 0).run(2).replicas == 0


def test_after_an_outage_the_demand_from_before_it_has_its_window():
    world = World(scaled_object(), 8, 8).run(10).read(None).run(1000).read(1).run(400)
    assert world.scales == [(1311, 1)]


def test_a_trigger_that_fails_now_and_then_does_not_hold_the_count_for_ever():
    world = World(scaled_object(), 8, 2)
    for _ in range(10):
        world.read(2).run(55).read(None).run(5)
    assert world.counts == [2]


def test_busy_pods_are_not_added_to_a_count_that_includes_their_work():
    assert World(scaled_object(), 8, total(9)).busy(*range(8)).run(10).counts == [9]


def test_busy_pods_are_not_added_to_a_formula():
    world = World(scaled_object(advanced=formula("a")), 8, waiting(3)).busy(*range(8))
    assert world.run(10).counts == []


@pytest.mark.parametrize("stale_s", [0, 30])
def test_work_is_not_counted_twice_while_the_count_catches_up(stale_s):
    world = World(scaled_object(), 4, waiting(4, stale_s=stale_s)).run(5).busy(0, 1, 2, 3)
    assert world.run(stale_s + 0.5).read(waiting(0, stale_s=stale_s)).run(60).counts == []


def test_work_that_still_waits_once_the_count_has_caught_up_gets_replicas():
    world = World(scaled_object(), 4, waiting(4)).run(5).busy(0, 1, 2, 3).run(10)
    assert world.scales == [(6, 8)]


def test_workers_that_boot_slowly_or_lie_idle_earn_no_more_replicas():
    assert World(scaled_object(), 0, waiting(6), boot_s=600).run(3600).counts == [6]


def test_a_hung_pod_does_not_stand_in_for_a_worker():
    world = World(scaled_object(advanced={"busyTimeout": 60}), 1, waiting(0)).busy(0).run(5)
    world.read(waiting(1)).run(1000)
    assert (world.counts, world.plan.overdue) == ([2], ("w-0",))


VALUE = {"metricType": "Value"}


@pytest.mark.parametrize(
    ("value", "expected"), [(200, 20), (111, 12), (110, 10), (90, 10), (89, 9), (20, 2)]
)
def test_a_value_scales_the_ready_pods_outside_a_tolerance(value, expected):
    world = World(scaled_object(trigger=VALUE, down=NO_WINDOW), 10, total(value, 100))
    assert world.run(5).replicas == expected


def test_a_value_compounds_only_every_fifteen_seconds_though_its_trigger_flickers():
    world = World(scaled_object(trigger=VALUE), 0, total(2))
    for _ in range(23):
        world.read(2).run(1).read(None).run(1)
    assert world.scales == [(0, 1), (15, 2), (30, 4), (45, 8)]


def test_pods_that_are_not_ready_do_not_compound_a_value():
    world = World(scaled_object(trigger=VALUE), 2, 3, boot_s=600).run(500)
    assert world.counts == [6]
    assert world.change(0, stage=Stage.NOT_READY).run(60).counts == [6]


def test_a_clock_that_is_set_back_makes_no_window_or_cooldown_longer():
    world = World(scaled_object(cooldownPeriod=600), 8, 8).run(10).read(0).run(20)
    world.skew_s = -86_400
    assert world.run(700).counts == [1, 0]


def test_a_target_that_is_made_again_starts_afresh():
    world = World(scaled_object(), 2, 2).run(400)
    world.fields["uid"] = "second"
    world.overwrite(6).run(10)
    assert (world.counts, world.plan.other_writer) == ([], "")
    assert world.run(300).counts == [2]


def test_a_busy_pod_counts_as_one_message_so_a_large_target_still_holds():
    world = World(scaled_object(), 10, waiting(990, target=100)).busy(*range(10)).run(30)
    assert world.replicas == 10
    assert world.read(waiting(991, target=100)).run(5).busy(10).run(30).replicas == 11
