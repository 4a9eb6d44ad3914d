"""Holders that no poll has seen, and that the HPA's own request brings to light."""

from asyncio import sleep

import pytest

from jobtide.api.groups import OPTIONS_ANNOTATION
from tests.fault_simulation.scaledobjects.hpa import PERIOD_S
from tests.fault_simulation.scaledobjects.kit import case
from tests.fault_simulation.scaledobjects.server import HPAS
from tests.fault_simulation.store import NAMESPACE
from tests.fault_simulation.virtual_time import virtual

_RARELY_READ = {"group": "keda.sh", "habit": "named", "pollingInterval": 3600}


async def let_the_hpa_go_down(c):
    """From here on, only the HPA's requests read the queue, which leaves out held work."""
    c.world.queue.tells, c.world.queue.signals = "waiting", False
    c.world.edit(minReplicaCount=1)
    await sleep(0.5)


async def answer(c):
    (hpa,) = c.world.store.all(HPAS)
    name = hpa["spec"]["metrics"][0]["external"]["metric"]["name"]
    return await c.operator.process.external_metric(NAMESPACE, "work", name)


@pytest.mark.parametrize("operators", [1, 2])
@pytest.mark.parametrize("seed", range(3))
@virtual
async def test_an_hpa_spares_the_holders_that_its_own_request_finds(seed, operators):
    async with case(6, seed=seed, **_RARELY_READ) as c:
        # The ReplicaSet has seen the costs by the time that it acts.
        c.world.pace.cache_lag_s = 0.005
        if operators == 2:
            c.start()
            await sleep(PERIOD_S)
        await let_the_hpa_go_down(c)
        await c.give_work(3)
        holders = c.holders
        await sleep(3 * PERIOD_S)
        assert [each.count for each in c.world.server.scalings["uid-1"]] == [3]
        assert c.holders == holders


@virtual
async def test_the_answer_is_the_triggers_own_count_once_the_hpas_minimum_has_caught_up():
    async with case(6, **_RARELY_READ) as c:
        await let_the_hpa_go_down(c)
        await c.give_work(3)
        assert [await answer(c), await answer(c)] == [3, 0]


@virtual
async def test_a_standby_answers_for_holders_that_the_leader_has_not_seen():
    async with case(6, **_RARELY_READ) as c:
        await c.world.kill(c.operator)
        for _ in ("leader", "standby"):
            c.start(elects=True)
            await sleep(PERIOD_S)
        await let_the_hpa_go_down(c)
        await c.give_work(3)
        assert not list(c.operator.process.scaled_object_reports())
        assert await answer(c) == 3


@virtual
async def test_the_answer_keeps_no_overdue_holder_even_if_it_could_not_be_marked():
    async with case(3, **_RARELY_READ) as c:
        c.world.edit(annotations={OPTIONS_ANNOTATION: "advanced: {busyTimeout: 2m}"})
        c.break_writes("pods", "503")
        await let_the_hpa_go_down(c)
        await c.give_work(3)
        await sleep(120 + 2 * PERIOD_S + 5)
        assert [each.count for each in c.world.server.scalings["uid-1"]][:1] == [1]
