"""What is left to jobtide beside an HPA: under keda.sh, and for cpu and memory."""

import pytest
from msgspec.structs import replace

from jobtide.scaledobject.planner.decision import Bounds
from jobtide.scaledobject.planner.pace import Peak
from jobtide.scaledobject.planner.snapshot import Marks, Stage
from tests.scaledobject.planner.kit import CPU, GROUPS, World, policy, scaled_object, total, waiting


def keda(**spec):
    return scaled_object("keda.sh", **spec)


@pytest.mark.parametrize(
    ("spec", "replicas", "reading", "counts"),
    [
        pytest.param({}, 0, 50, [1], id="work takes it to one"),
        pytest.param({"minReplicaCount": 3}, 0, 0, [3], id="or to the minimum"),
        pytest.param({}, 0, total(5, active=False), [], id="below activation it stays"),
        pytest.param({}, 2, 50, [], id="above zero the HPA decides"),
        pytest.param({}, 4, 0, [0], id="one that was never active goes to zero at once"),
        pytest.param({"initialCooldownPeriod": 60}, 4, 0, [], id="or after the first cooldown"),
        pytest.param({}, 4, None, [], id="unknown is not zero"),
        pytest.param({"idleReplicaCount": 0, "minReplicaCount": 3}, 0, 1, [3], id="out of idle"),
        pytest.param({"idleReplicaCount": 1, "minReplicaCount": 3}, 1, 1, [3], id="idle above 0"),
        pytest.param({"idleReplicaCount": 1, "minReplicaCount": 3}, 0, 0, [], id="not up to idle"),
        pytest.param({"down": {"selectPolicy": "Disabled"}}, 4, 0, [0], id="behavior is ignored"),
    ],
)
def test_kedas_own_steps(spec, replicas, reading, counts):
    assert World(keda(**spec), replicas, reading).run(10).counts == counts


def test_the_step_to_zero_comes_one_cooldown_after_the_last_work():
    world = World(keda(cooldownPeriod=45), 9, 9).run(10).read(0).run(100)
    assert (world.scales, world.hpa, world.writes) == ([(55, 0)], Bounds(1, 100), 2)


def test_busy_pods_cost_the_most_at_once_and_raise_the_hpas_minimum():
    world = World(keda(), 8, waiting(1)).run(5).busy(1, 4, 7).run()
    assert {n for n, pod in world.pods.items() if pod.marks.busy_since} == {"w-1", "w-4", "w-7"}
    assert (world.hpa, world.plan.wanted, world.limit) == (Bounds(3, 100), 1, "BusyPods")


def test_the_hpas_minimum_rides_out_the_gap_between_two_messages():
    world = World(keda(), 4, 4).busy(0, 1, 2).run(5)
    assert world.idle(0, 1).run(2).hpa == Bounds(3, 100)
    assert world.run(1).hpa == Bounds(1, 100)


def test_the_hpa_removes_nothing_while_a_busy_pod_is_unready():
    world = World(keda(), 8, 1).busy(2).change(2, stage=Stage.NOT_READY).run(5)
    assert (world.hpa, world.limit) == (Bounds(8, 100), "BusyPodNotReady")


@pytest.mark.parametrize("group", GROUPS)
def test_the_step_to_zero_spares_busy_pods_and_the_hpa_waits_for_their_costs(group):
    world = World(scaled_object(group, more=[CPU], cooldownPeriod=0), 8, 0).busy(1, 4, 7).run(0.5)
    assert (world.counts, world.hpa) == ([], Bounds(3, 8))
    assert (set(world.run(2).pods), world.hpa) == ({"w-1", "w-4", "w-7"}, Bounds(3, 3))
    assert (world.idle(1, 4, 7).run(5).counts, world.hpa) == ([3, 0], Bounds(1, 100))


def test_work_frees_an_hpa_that_was_pinned():
    world = World(keda(), 8, 0).busy(1, 4).run(5)
    assert (world.hpa, world.read(30).run().hpa) == (Bounds(2, 2), Bounds(2, 100))


def test_under_keda_no_pod_is_labelled_as_draining():
    world = World(keda(), 8, 0).busy(1).run(5)
    assert (len(world.removed), any(pod.marks.draining for pod in world.removed)) == (7, False)


def test_beside_cpu_the_queue_steers_the_minimum_of_the_hpa_which_alone_scales_out():
    world = World(scaled_object(more=[CPU]), 2, 9).run(5)
    assert (world.counts, world.hpa) == ([], Bounds(9, 100))
    world.overwrite(20, "kube-controller-manager").read(3).run(400)
    assert (world.counts, world.hpa, world.plan.other_writer) == ([], Bounds(3, 100), "")


def test_beside_cpu_the_steps_to_and_from_zero_are_jobtides():
    world = World(scaled_object(more=[CPU], cooldownPeriod=10), 0, 9).run(5).read(0).run(20)
    assert world.scales == [(0, 9), (16, 0)]


def test_beside_cpu_a_policy_paces_only_the_steps_to_zero():
    down = {"stabilizationWindowSeconds": 0, "policies": [policy("Pods", 4, 60)]}
    world = World(scaled_object(more=[CPU], down=down, cooldownPeriod=10), 10, 2).run(100)
    assert (world.hpa, world.limit, world.plan.recheck_at) == (Bounds(2, 100), None, None)
    assert world.read(0).run(30).hpa == Bounds(6, 6)
    assert world.run(200).scales == [(111, 6), (172, 2), (233, 0)]


@pytest.mark.parametrize("group", GROUPS)
def test_with_cpu_alone_it_is_always_active(group):
    world = World(scaled_object(group, names="", more=[CPU], minReplicaCount=2), 0).run(900)
    assert (world.counts, world.hpa, world.plan.active) == ([2], Bounds(2, 100), True)


def test_with_cpu_alone_a_pod_that_finished_during_a_restart_is_not_busy():
    world = World(keda(names="", more=[CPU], minReplicaCount=1), 3).busy(0, 1).run(5)
    assert world.idle(0, 1).restart().run(5).plan.busy == ()


def test_the_minimum_is_not_above_the_maximum_when_a_step_to_zero_is_cut_short():
    world = World(scaled_object(more=[CPU], cooldownPeriod=0), 5, 0, ordered=True)
    world.change(3, 4, marks=Marks(draining=True))
    world.memory = replace(world.memory, target_uid="first", hpa_floor=Peak(4))
    world.run(1)
    assert (world.counts, world.hpa) == ([3], Bounds(3, 3))
