"""One namespace's large replies and slow parsing stay its own affair."""

import asyncio
import gzip
import threading
from typing import Annotated

import pytest
from aiohttp import web

from jobtide.api.policy import Policy
from jobtide.triggers import Key, Reading, Settings, Trigger, opener
from tests.support.waiting import aconsistently, aeventually
from tests.support.web import serving
from tests.triggers.kit import count

MIB = 2**20


class Pages(Settings, frozen=True, kw_only=True):
    url: Annotated[str, Key("What to get.")]
    pages: Annotated[int, Key("How many replies to hold at once.")] = 1
    stall: Annotated[bool, Key("Whether parsing waits for the test.")] = False


class Bench:
    def __init__(self):
        self.received = self.parsing = 0
        self.go_on = threading.Event()


@pytest.fixture
async def bench(triggers, monkeypatch):
    bench = Bench()

    class Pager(Trigger[Pages]):
        settings_type = Pages

        async def read(self):
            get = self.context.http.request
            replies = [await get("GET", self.settings.url) for _ in range(self.settings.pages)]
            bench.received += 1
            size = await self.context.parse(self.measure, replies)
            return Reading(count=size, target=1, active=True)

        def measure(self, replies):
            if self.settings.stall:
                bench.parsing += 1
                bench.go_on.wait()
            return sum(len(reply.body) for reply in replies)

    def answer(seen):
        body = b"x" * int(seen.query["size"])
        if "gzip" in seen.query:
            return web.Response(body=gzip.compress(body), headers={"Content-Encoding": "gzip"})
        return web.Response(body=body)

    def read(query, namespace="default", **more):
        metadata = {"url": f"{server.url}/?{query}", **more}
        return asyncio.create_task(count(triggers.open("pager", metadata, namespace=namespace)))

    monkeypatch.setattr(opener, "find", lambda spec, local: Pager)
    triggers.policy = Policy(timeout_s=60, max_bytes_in_flight=2 * MIB)
    async with serving(answer) as server:
        bench.read, bench.url = read, server.url
        yield bench
        bench.go_on.set()


@pytest.mark.parametrize("packed", ["", "&gzip"])
async def test_large_replies_wait_their_turn_and_a_neighbour_does_not(bench, packed):
    large = f"size={MIB}{packed}"
    crowd = [bench.read(large, stall=True) for _ in range(20)]
    await aeventually(lambda: bench.parsing)
    # What the budget holds, and the one reply that may overdraw it.
    await aconsistently(lambda: bench.received <= 3 and bench.parsing == 1, seconds=0.5)
    assert await bench.read(large, "neighbour") == MIB
    bench.go_on.set()
    assert await asyncio.gather(*crowd) == [MIB] * 20


async def test_a_small_reply_does_not_wait_for_the_budget(bench):
    large = bench.read(f"size={3 * MIB}", stall=True)
    await aeventually(lambda: bench.parsing)
    small = bench.read("size=60000")
    await aeventually(lambda: bench.received, 2)
    bench.go_on.set()
    assert await asyncio.gather(large, small) == [3 * MIB, 60000]


async def test_reads_that_each_hold_more_than_the_budget_all_finish(bench):
    crowd = [bench.read(f"size={MIB}", pages=4) for _ in range(6)]
    assert await asyncio.gather(*crowd) == [4 * MIB] * 6


async def test_a_read_that_is_given_up_frees_its_bytes_but_not_its_thread(bench):
    abandoned = bench.read(f"size={3 * MIB}", stall=True)
    await aeventually(lambda: bench.parsing)
    abandoned.cancel()
    after = bench.read(f"size={3 * MIB}", stall=True)
    await aeventually(lambda: bench.received, 2)
    await aconsistently(lambda: bench.parsing, 1, seconds=0.2)
    bench.go_on.set()
    assert await after == 3 * MIB
