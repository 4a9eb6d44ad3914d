import asyncio
import contextlib

import pytest

from jobtide.scalers.selenium.trigger import _QUERY, SeleniumGrid
from tests.scaledjob.planner import kit
from tests.scalers.harnesses.selenium import CHROME, STRATEGIES, nested, new_jobs, node, reply
from tests.scalers.selenium.real_grid import RealGrid
from tests.support.waiting import aeventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
async def grid(tmp_path, monkeypatch):
    monkeypatch.setattr(SeleniumGrid, "min_interval_s", 0)
    async with contextlib.AsyncExitStack() as stack:
        await (made := RealGrid(tmp_path, stack)).start()
        yield made


async def test_four_requests_get_two_nodes_of_two_slots_and_a_fifth_gets_a_third(grid, triggers):
    metadata = {"url": f"{grid.url}/graphql", "nodeMaxSessions": 2, **CHROME}

    async def expect(queued, nodes, *, pending=0, create=0):
        """Waits until the Grid answers as the stand-in would, and then asks each strategy."""
        await aeventually(lambda: grid.ask(_QUERY), reply([nested(CHROME)] * queued, nodes))
        jobs = kit.running(len(nodes), age=1) + kit.pending(pending, age=1)

        async def created():
            return {name: await new_jobs(triggers, name, metadata, jobs) for name in STRATEGIES}

        # The Grid takes a request off its queue for a moment whenever it tries to place it.
        await aeventually(created, dict.fromkeys(STRATEGIES, create))

    full = node(slots=2, busy=2)
    await expect(0, [])
    requests = [grid.request_session() for _ in range(4)]
    await expect(4, [], create=2)
    await expect(4, [], pending=2)
    await grid.add_node(slots=2)
    await expect(2, [node(slots=2, starting=2)], pending=1)
    grid.browsers_start.set()
    await expect(2, [full], pending=1)
    await grid.add_node(slots=2)
    sessions = await asyncio.gather(*requests)
    await expect(0, [full, full])
    fifth = grid.request_session()
    await expect(1, [full, full], create=1)
    await grid.end_session(sessions.pop())
    sessions.append(await fifth)
    await expect(0, [full, full])
    for session in sessions:
        await grid.end_session(session)
    await expect(0, [node(slots=2)] * 2)
