import asyncio

import pytest

from jobtide.runtime.cache import Cache, Entry, SingleFlight


class Connection(Entry):
    def __init__(self):
        self.closed = 0
        self.may_close = asyncio.Event()
        self.may_close.set()

    async def aclose(self):
        await self.may_close.wait()
        self.closed += 1


async def test_equal_keys_share_an_entry_until_its_last_holder_leaves():
    cache = Cache()
    first, second = (cache.hold("a", holder, Connection) for holder in (1, 2))
    other = cache.hold("b", 1, Connection)
    assert first is second is not other
    await cache.release(1, first, other)
    assert (first.closed, other.closed, cache.holders()) == (0, 1, {2})
    await cache.release(2, first)
    assert (first.closed, cache.entries) == (1, {})


async def test_an_evicted_entry_stays_with_its_holders_and_spares_its_successor():
    cache = Cache()
    cache.evict(old := cache.hold("a", 1, Connection))
    new = cache.hold("a", 2, Connection)
    assert (new is old, old.closed) == (False, 0)
    await cache.release(1, old)
    assert (old.closed, cache.entries) == (1, {"a": new})


async def test_an_entry_is_closed_though_its_last_holder_stops_waiting():
    cache = Cache()
    entry = cache.hold("a", 1, Connection)
    entry.may_close.clear()
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0):
            await cache.release(1, entry)
    entry.may_close.set()
    await cache.wait_closed()
    assert entry.closed == 1


async def test_the_first_callers_deadline_does_not_fail_the_others():
    flight, steps, go_on = SingleFlight(), [], asyncio.Event()

    async def work():
        steps.append("began")
        await go_on.wait()
        steps.append("ended")

    first, second = (asyncio.create_task(flight.run(work)) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    await asyncio.wait([first])
    go_on.set()
    await second
    assert steps == ["began", "ended"]
    await flight.run(work)
    assert steps == ["began", "ended"] * 2


async def test_a_failure_is_raised_to_the_caller_and_not_logged(caplog):
    async def work():
        raise ValueError("hunter2")

    with pytest.raises(ValueError, match="hunter2"):
        await SingleFlight().run(work)
    assert not caplog.records


async def test_closing_ends_the_work_and_the_wait_for_it():
    flight = SingleFlight()
    waiting = asyncio.create_task(flight.wait(asyncio.Event().wait))
    await asyncio.sleep(0)
    await flight.aclose()
    assert (await waiting).cancelled()
