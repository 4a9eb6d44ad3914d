"""Races that only a few seeds in a hundred run into, each brought about on purpose."""

from asyncio import sleep

import pytest

from jobtide.api.groups import OPTIONS_ANNOTATION
from jobtide.api.scaledobject.names import COST_ANNOTATION
from tests.fault_simulation.scaledobjects.bounds import PAUSED
from tests.fault_simulation.scaledobjects.kit import case
from tests.fault_simulation.scaledobjects.server import HPAS
from tests.fault_simulation.virtual_time import elapsed, virtual
from tests.support.manifests import merged

SEEDS = pytest.mark.parametrize("seed", range(3))


@virtual
async def test_pods_stay_draining_while_a_scale_in_without_an_answer_may_yet_be_stored():
    async with case(4) as c:
        c.break_writes("deployments", "late")
        c.world.edit(minReplicaCount=1)
        await sleep(5)
        await c.give_work(4)
        await sleep(20)
        assert len(c.draining()) == 3
        c.break_writes("deployments", None)
        await sleep(20)
        assert (c.replicas, c.draining()) == (4, [])
        assert [each.count for each in c.world.server.scalings["uid-1"]] == [1, 4]
        assert (c.referee.breaches, c.referee.limits) == ([], {})


@pytest.mark.parametrize(("fault", "within_s"), [("429", 3), ("503", 65)])
@virtual
async def test_pods_take_work_again_once_a_scale_in_cannot_be_stored(fault, within_s):
    async with case(4) as c:
        c.break_writes("deployments", fault)
        c.world.edit(minReplicaCount=1)
        await sleep(5)
        await c.give_work(4)
        await sleep(within_s + 2)
        assert (c.replicas, c.draining(), len(c.holders)) == (4, [], 4)


@virtual
async def test_a_mark_that_is_stored_long_after_its_scaled_object_went_is_taken_off():
    async with case(4) as c:
        c.break_writes("pods", "late", late_s=55)
        c.world.edit(minReplicaCount=1)
        await sleep(1)
        c.break_writes("pods", None)
        c.world.delete()
        await sleep(55)
        assert len(c.draining()) == 3
        await sleep(15)
        assert c.draining() == []


@pytest.mark.parametrize("annotations", [{}, {PAUSED: "true"}])
@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
@virtual
async def test_putting_the_first_count_back_spares_holders_that_no_poll_has_seen(
    group, annotations
):
    restore = {"restoreToOriginalReplicaCount": True}
    async with case(1, group=group, habit="named", advanced=restore) as c:
        c.world.edit(minReplicaCount=6, pollingInterval=300)
        await sleep(30)
        c.world.edit(annotations=annotations)
        await sleep(1)
        c.world.queue.signals = False
        await c.give_work(3)
        holders = c.holders
        c.world.delete()
        await sleep(40)
        assert (c.world.scaled_object, c.replicas, c.holders) == (None, 3, holders)


@SEEDS
@virtual
async def test_an_hpa_waits_until_pods_that_are_done_have_lost_their_cost(seed):
    async with case(6, seed=seed, group="keda.sh") as c:
        await c.give_work(6)
        c.world.edit(minReplicaCount=1)
        await sleep(10)
        c.break_writes("pods", "503")
        busy = c.holders[:2]
        c.finish(*c.holders[2:])
        await sleep(60)
        assert (c.replicas, c.holders) == (6, busy)
        c.break_writes("pods", None)
        await sleep(40)
        assert (c.replicas, c.holders) == (2, busy)


@SEEDS
@virtual
async def test_an_hpa_removes_overdue_pods_before_those_that_are_protected(seed):
    async with case(6, seed=seed, group="keda.sh") as c:
        c.world.queue.tells = "waiting"
        c.world.edit(annotations={OPTIONS_ANNOTATION: "advanced: {busyTimeout: 2m}"})
        await c.give_work(3)
        overdue = c.holders
        await sleep(130)
        await c.give_work(3)
        protected = sorted({*c.holders} - {*overdue})
        c.world.edit(minReplicaCount=1)
        await sleep(20)
        assert (c.replicas, c.holders) == (3, protected)


@virtual
async def test_two_operators_agree_on_when_a_pod_turned_busy():
    async with case(2, group="keda.sh") as c:
        late = c.operator.link
        c.start()
        late.lag_s["pods"] = 3
        await c.give_work(2)
        await sleep(10)
        late.lag_s["pods"], written = 0.002, len(c.world.store.log["pods"])
        await sleep(60)
        assert len(c.world.store.log["pods"]) == written


@virtual
async def test_an_hpa_is_answered_only_once_the_marks_that_were_put_off_are_written():
    async with case(80, group="keda.sh", habit="named", maxReplicaCount=80) as c:

        def marked():
            return sum(COST_ANNOTATION in p["metadata"].get("annotations", ()) for p in pods.live())

        pods, (hpa,) = c.world.pods, c.world.store.all(HPAS)
        await c.give_work(60)
        await sleep(1)
        await c.give_work(10)
        assert marked() < len(c.holders) == 70

        name = hpa["spec"]["metrics"][0]["external"]["metric"]["name"]
        await c.operator.process.external_metric(hpa["metadata"]["namespace"], "work", name)

        assert marked() == 70


@virtual
async def test_another_writer_of_the_hpa_is_undone_once_a_second_at_most():
    async with case(2, group="keda.sh") as c:
        c.operator.link.silent_until[c.world.scaled_objects] = elapsed() + 20
        c.world.edit(maxReplicaCount=5)
        c.start()
        written = len(c.world.store.log[HPAS])
        await sleep(10)
        assert 4 < len(c.world.store.log[HPAS]) - written <= 2 * 11
        await sleep(40)
        assert [hpa["spec"]["maxReplicas"] for hpa in c.world.store.all(HPAS)] == [5]


@virtual
async def test_the_first_count_that_was_stored_stands_against_an_operator_that_saw_a_later_one():
    async with case(2) as c:
        world, manifest = c.world, merged(c.world.scaled_object, {"status": None})
        world.delete()
        c.start()
        await sleep(10)
        c.operator.link.lag_s[world.scaled_objects] = 3
        world.create(merged(manifest, {"spec": {"minReplicaCount": 5}}))
        await sleep(30)
        written = world.store.log[world.scaled_objects][-1].at
        await sleep(60)
        assert world.scaled_object["status"]["originalReplicaCount"] == 2
        assert world.store.log[world.scaled_objects][-1].at == written


@virtual
async def test_a_break_between_two_tasks_counts_though_it_is_over_before_the_trigger_answers():
    async with case(2, maxReplicaCount=2, advanced={"busyTimeout": "60s"}) as c:
        c.world.pace.work, c.world.queue.latency_s = (20, 25), 0.2
        c.world.queue.push(100)
        await sleep(300)
        assert len(c.holders) == 2
        conditions = c.world.scaled_object["status"]["conditions"]
        assert [each["message"] for each in conditions if each["type"] == "Warning"] == [""]


@virtual
async def test_slow_writes_to_many_pods_do_not_put_off_a_scale_out():
    """As when a webhook for pods hangs until its time is up."""
    async with case(80, habit="named", maxReplicaCount=100) as c:
        c.break_writes("pods", "slow")
        c.world.edit(minReplicaCount=1)
        await sleep(1)
        await c.give_work(90)
        await sleep(13)
        assert c.replicas == 90
