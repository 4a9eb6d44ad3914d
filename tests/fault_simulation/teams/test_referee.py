"""The referee excuses a spare's take only as far as the documented race goes."""

from asyncio import sleep

import pytest

from jobtide.scaledjob import updater
from tests.fault_simulation.controllers import Pace
from tests.fault_simulation.teams.deletions import TOOK
from tests.fault_simulation.teams.queues import Queue
from tests.fault_simulation.teams.referee import Referee
from tests.fault_simulation.teams.world import World
from tests.fault_simulation.virtual_time import elapsed, virtual


@pytest.mark.parametrize(
    ("delay_s", "fresh_for_s", "excused", "breaches"),
    [
        pytest.param(1, updater._FRESH_FOR_S, 1, [], id="the race"),
        pytest.param(5, updater._FRESH_FOR_S, 0, [], id="the deletion is given up"),
        pytest.param(5, 60, 0, ["work"], id="the deletion goes by an old read"),
    ],
)
@virtual
async def test_a_take_after_the_last_read(delay_s, fresh_for_s, excused, breaches, monkeypatch):
    def take_and_delay(request):
        if request.action == "GET jobs" and request.name and not queue.taken:
            queue.push()
            link.frozen_until = elapsed() + delay_s

    monkeypatch.setattr(updater, "_FRESH_FOR_S", fresh_for_s)
    world, queue = World(0, Pace(), "jobtide.sh"), Queue("waiting", checkpoints=True, blocks=True)
    referee = Referee(world)
    async with world.running():
        rollout = {"strategy": "gradual", "seconds": 0}
        team = world.add_team("a", queue, rollout=rollout, jobTargetRef={"backoffLimit": 0})
        team.ask(spares=1)
        referee.watch(operator := world.start_operator())
        link = operator.link
        await sleep(20)
        link.fault = take_and_delay
        team.ask(image="good-1")
        await sleep(20)

    assert (queue.held, referee.limits[TOOK]) == (1, excused)
    assert [breach.split()[0] for breach in referee.breaches] == breaches
