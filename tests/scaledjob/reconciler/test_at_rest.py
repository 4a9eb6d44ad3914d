"""Polls that only ask the server to confirm its count."""

import contextlib
from asyncio import sleep

import pytest

from tests.fault_simulation.virtual_time import clock, virtual
from tests.scaledjob.reconciler.kit import running, state

STRATEGIES = pytest.mark.parametrize("strategy", ["exact", "default"])


@contextlib.asynccontextmanager
async def at_rest(strategy="exact", waiting=0):
    async with running() as bench:
        bench.queue.confirms = True
        work = bench.add(waiting=waiting, pollingInterval=5, scalingStrategy={"strategy": strategy})
        await sleep(100)
        before = bench.queue.confirmations
        while bench.queue.confirmations == before:
            await sleep(1)
        yield bench, work


@STRATEGIES
@virtual
async def test_the_server_is_asked_at_every_poll_and_few_polls_make_a_pass(strategy):
    async with at_rest(strategy) as (bench, _):
        queue = bench.queue
        queue.reads = queue.confirmations = 0
        await sleep(600)
        assert queue.reads == 120
        assert 100 <= queue.confirmations <= 111
        (report,) = bench.operator.controller.reports()
        assert clock() - min(report.at, report.triggers[0].read_at) < 5


@STRATEGIES
@virtual
async def test_work_that_gave_no_signal_has_its_job_at_the_next_poll(strategy):
    async with at_rest(strategy) as (bench, _):
        bench.queue.waiting += 2
        await sleep(5.5)
        assert len(bench.unfinished()) == 2


@STRATEGIES
@virtual
async def test_a_server_that_goes_away_is_reported_at_the_next_poll(strategy):
    async with at_rest(strategy) as (bench, work):
        bench.queue.state = "down"
        await sleep(5.5)
        assert state(work, "Ready") == ("False", "TriggerError")


@virtual
async def test_the_last_active_time_goes_on_being_refreshed():
    async with at_rest(waiting=1) as (_, work):
        stamps = set()
        for _round in range(36):
            await sleep(100)
            stamps.add(work["status"]["lastActiveTime"])
        assert len(stamps) in (6, 7)
