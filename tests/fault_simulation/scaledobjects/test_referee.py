"""The referee draws its lines where the docs say. Each test writes in jobtide's place."""

from asyncio import sleep

import pytest

from jobtide.kube.client import path_of
from tests.fault_simulation.scaledobjects.bounds import NO_SCALE_IN, PAUSED, PAUSED_REPLICAS
from tests.fault_simulation.scaledobjects.kit import case
from tests.fault_simulation.scaledobjects.pods import BUSY, COST, DRAINING
from tests.fault_simulation.scaledobjects.referee import TOO_LATE, UNREADY
from tests.fault_simulation.store import NAMESPACE
from tests.fault_simulation.virtual_time import virtual


async def take_over(c, **edit):
    await c.world.kill(c.operator)
    c.operator.link.closed = False
    c.world.edit(**edit)
    c.operator.link.reached[c.world.scaled_objects] = c.world.store.version
    return c.world.pods.live()[0]


def mark(c, pod, label):
    c.world.server.patch_metadata("pods", pod, {"labels": {label: "true"}})


async def scale(c, count):
    path = path_of("apps/v1", "deployments", NAMESPACE, "work") + "/scale"
    await c.operator.link.request("PATCH", path, {"spec": {"replicas": count}})
    await sleep(1)
    return len(c.referee.breaches), set(c.referee.limits)


@pytest.mark.parametrize(("busy_after_s", "verdict"), [(0.9, (1, set())), (1.1, (0, {TOO_LATE}))])
@virtual
async def test_a_pod_is_in_time_until_it_has_been_draining_for_a_second(busy_after_s, verdict):
    async with case(1) as c:
        mark(c, pod := await take_over(c, minReplicaCount=0), DRAINING)
        await sleep(busy_after_s)
        mark(c, pod, BUSY)
        assert await scale(c, 0) == verdict


@pytest.mark.parametrize(
    ("busy_for_s", "disturbed", "verdict"),
    [(4.9, False, (0, {TOO_LATE})), (5.1, False, (1, set())), (30, True, (0, {TOO_LATE}))],
)
@virtual
async def test_under_keda_a_pod_is_in_time_after_five_calm_seconds(busy_for_s, disturbed, verdict):
    async with case(1, group="keda.sh") as c:
        mark(c, await take_over(c, minReplicaCount=0), BUSY)
        if disturbed:
            c.referee.disturbed(0)
        await sleep(busy_for_s)
        assert await scale(c, 0) == verdict


@pytest.mark.parametrize(("listed", "verdict"), [("after", (1, set())), ("before", (0, {UNREADY}))])
@virtual
async def test_an_unready_pod_is_excused_only_if_the_last_list_came_before(listed, verdict):
    async with case(2) as c:
        mark(c, pod := await take_over(c, minReplicaCount=0), BUSY)
        if listed == "after":
            c.world.pods.set_ready(pod, False)
        await c.operator.link.request("GET", path_of("v1", "pods", NAMESPACE))
        c.world.pods.set_ready(pod, False)
        await sleep(0.1)
        assert await scale(c, 1) == verdict


@pytest.mark.parametrize(("count", "breaches"), [(0, 0), (1, 1)])
@virtual
async def test_paused_replicas_excuses_a_busy_pod_only_if_no_idle_one_is_left(count, breaches):
    async with case(2) as c:
        mark(c, pod := await take_over(c, annotations={PAUSED_REPLICAS: str(count)}), BUSY)
        c.world.server.patch_metadata("pods", pod, {"annotations": {COST: "-1"}})
        await sleep(0.1)
        assert await scale(c, count) == (breaches, set())


@pytest.mark.parametrize(
    ("edit", "count", "breaches"),
    [
        ({}, 8, 0),
        ({}, 9, 1),
        ({}, 3, 1),
        ({"idleReplicaCount": 1}, 1, 0),
        ({"minReplicaCount": 0, "maxReplicaCount": 2}, 3, 0),
        ({"minReplicaCount": 0, "annotations": {NO_SCALE_IN: "true"}}, 3, 1),
        ({"annotations": {PAUSED: "true"}}, 5, 1),
        ({"annotations": {PAUSED_REPLICAS: "9"}}, 9, 0),
    ],
)
@virtual
async def test_a_count_is_judged_by_the_bounds_and_the_pauses(edit, count, breaches):
    async with case(4) as c:
        await take_over(c, **edit)
        assert await scale(c, count) == (breaches, set())
