"""Somebody else sets the count as well."""

import pytest

from tests.scaledobject.planner.kit import GROUPS, World, scaled_object


def fight(world, replicas, seconds):
    """The other writer sets its count again within ten seconds of each change."""
    for _ in range(seconds // 10):
        world.run(10).overwrite(replicas)
    return world.run()


def test_one_change_is_put_right_and_reported_for_five_minutes():
    world = World(scaled_object(), 6, 6).run(5).overwrite(2, "helm").run(290)
    assert (world.counts, world.plan.standing_back) == ([6], False)
    assert world.plan.other_writer.startswith('"helm" has set')
    assert (world.run(10).plan.other_writer, world.plan.recheck_at) == ("", None)


def test_after_three_overwrites_it_waits_twice_as_long_each_time_up_to_an_hour():
    world = fight(World(scaled_object(), 2, 6), 2, 12_500)
    assert [at for at, _ in world.scales] == [0, 10, 20, 330, 930, 2130, 4530, 8130, 11_730]
    assert world.plan.standing_back
    assert '"argocd" keeps setting' in world.plan.other_writer


def test_changes_while_it_waits_do_not_make_the_wait_longer():
    world = fight(World(scaled_object(), 2, 6), 2, 30)
    for replicas in (1, 2, 3, 4, 5, 1):
        world.overwrite(replicas).run(20)
    assert world.run(300).scales[3:] == [(330, 6)]


def test_changes_that_it_lets_stand_are_no_fight():
    world = World(scaled_object(), 20, 1)
    for replicas in range(19, 10, -1):
        world.overwrite(replicas, "kubectl").run(5)
    assert world.read(40).run().counts == [40]


def test_an_edit_ends_the_wait():
    world = fight(World(scaled_object(), 2, 6), 2, 100)
    assert world.edit(scaled_object(maxReplicaCount=50)).run().scales[3:] == [(100, 6)]


def test_no_pod_is_draining_while_it_waits():
    world = fight(World(scaled_object(cooldownPeriod=0), 4, 0), 4, 100)
    assert (world.counts, world.draining) == ([0, 0, 0], set())


@pytest.mark.parametrize("group", GROUPS)
def test_a_writer_that_keeps_it_from_zero_is_not_fought_in_either_group(group):
    world = fight(World(scaled_object(group, cooldownPeriod=0), 2, 0), 2, 300)
    assert (world.counts, world.plan.standing_back) == ([0, 0, 0], True)


def test_its_own_hpa_is_no_other_writer():
    world = World(scaled_object("keda.sh"), 0, 9).run(5)
    for replicas in (4, 8, 9, 3):
        assert world.overwrite(replicas, "kube-controller-manager").run(15).plan.other_writer == ""


def test_a_write_whose_reply_was_lost_is_its_own():
    class Lossy(World):
        def carry_out(self, decided):
            memory = self.memory
            super().carry_out(decided)
            self.memory = memory

    world = Lossy(scaled_object(), 0, 0)
    for count in range(1, 6):
        assert world.read(count).run(1).plan.other_writer == ""
    assert world.counts == [1, 2, 3, 4, 5]
