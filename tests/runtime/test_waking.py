"""The order in which passes begin."""

import asyncio
import math

from structlog.testing import capture_logs

from jobtide.runtime.clock import monotonic
from jobtide.runtime.waking import Alarm, WakeQueue
from tests.fault_simulation.virtual_time import virtual


class Sleeper:
    def __init__(self, queue, passes, due_at):
        self._passes, self._due_at, self.alarm = passes, [math.inf, due_at], Alarm(queue)
        self.passed = asyncio.Event()
        self.alarm.start(self)

    def poll_at_rest(self, now):
        return None

    async def make_pass(self, woken_at):
        self._passes.append(self)
        self.passed.set()
        return self._due_at.pop() if self._due_at else math.inf


async def crowd_that_is_due(size):
    queue, passes, due_at = WakeQueue(), [], monotonic() + 1
    crowd = [Sleeper(queue, passes, due_at) for _ in range(size)]
    await asyncio.sleep(0.5)
    passes.clear()
    passed = asyncio.Event()
    for each in crowd:
        each.passed = passed
    await passed.wait()
    crowd.sort(key=lambda each: each.alarm.is_due)
    return queue, passes, crowd


@virtual
async def test_news_takes_one_that_waits_for_a_poll_to_the_front_and_it_has_one_pass():
    _, passes, crowd = await crowd_that_is_due(1000)
    crowd[900].alarm.ring()
    await asyncio.sleep(1)
    assert passes.index(crowd[900]) < 200
    assert len(passes) == len(set(passes)) == 1000


@virtual
async def test_polls_go_on_among_news():
    queue, passes, crowd = await crowd_that_is_due(1000)
    newcomers = [Sleeper(queue, passes, math.inf) for _ in range(3000)]
    await asyncio.sleep(1)
    meanwhile = passes[passes.index(newcomers[0]) : passes.index(newcomers[-1])]
    assert len(set(meanwhile) & set(crowd)) > 150


@virtual
async def test_one_that_was_stopped_while_it_waited_has_no_pass_and_none_has_a_task():
    before = asyncio.all_tasks()
    _, passes, crowd = await crowd_that_is_due(1000)
    crowd[900].alarm.stop()
    crowd[900].alarm.ring()
    await asyncio.sleep(1)
    assert set(crowd) - set(passes) == {crowd[900]}
    assert asyncio.all_tasks() == before


@virtual
async def test_a_pass_that_raises_is_logged_and_followed_by_another():
    class Failing(Sleeper):
        async def make_pass(self, woken_at):
            await super().make_pass(woken_at)
            raise ValueError

    passes = []
    with capture_logs() as logs:
        sleeper = Failing(WakeQueue(), passes, math.inf)
        await asyncio.sleep(6)
        sleeper.alarm.stop()
    assert len(passes) == len(logs) == 2
