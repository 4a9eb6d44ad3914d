"""When the operator collects garbage of its own accord."""

import asyncio
from types import SimpleNamespace

import pytest

from jobtide.operator import garbage
from tests.fault_simulation.virtual_time import virtual


@pytest.mark.parametrize(
    ("live", "garbage_each_s", "collections"),
    [
        pytest.param(400_000, 0, 0, id="a steady fleet"),
        pytest.param(400_000, 1000, 5, id="a small fleet that changes"),
        pytest.param(3_000_000, 1000, 0, id="a large fleet that changes"),
    ],
)
def test_only_a_small_heap_that_has_grown_is_collected(
    monkeypatch, live, garbage_each_s, collections
):
    times = []

    def now():
        return asyncio.get_running_loop().time()

    def blocks():
        return live + garbage_each_s * (now() - times[-1])

    monkeypatch.setattr(garbage, "sys", SimpleNamespace(getallocatedblocks=blocks))
    monkeypatch.setattr(
        garbage, "gc", SimpleNamespace(collect=lambda: times.append(now()), isenabled=lambda: True)
    )

    @virtual
    async def run():
        times.append(now())
        await asyncio.wait([task := asyncio.create_task(garbage.collect_garbage())], timeout=103)
        task.cancel()

    run()
    assert len(times) - 1 == collections
