"""The times of Jobs, as a running loop sees them."""

from asyncio import sleep

import pytest

from jobtide.api.ref import ref_of
from tests.fault_simulation.store import is_finished
from tests.fault_simulation.virtual_time import later, virtual
from tests.scaledjob.reconciler.kit import running


def totals(bench, work):
    return bench.operator.controller.report(ref_of(work)).totals


@virtual
async def test_a_restart_times_nothing_twice_and_loses_no_job_that_goes_on():
    async with running() as bench:
        bench.controllers.pace.pending, bench.controllers.pace.work = (20, 20), (100, 100)
        work = bench.add(waiting=2)
        await sleep(60)
        waits = totals(bench, work).waits
        assert (waits.count, waits.sum_s) == (2, pytest.approx(40, abs=2))

        for pod in bench.pods():
            pod["status"]["containerStatuses"][0]["name"] = "worker"
        await bench.restart()
        await sleep(100)
        after = totals(bench, work)
        assert (after.waits.count, after.successes.count) == (0, 2)
        assert after.successes.sum_s == pytest.approx(202, abs=4)

        await bench.restart()
        await sleep(10)
        assert totals(bench, work).successes.count == 0


@virtual
async def test_a_job_that_comes_and_goes_during_one_slow_pass_is_timed():
    def delete_when_finished(kind, change, item):
        if (kind, change) == ("jobs", "MODIFIED") and is_finished(item):
            later(0, bench.controllers.delete_job, item)

    async with running() as bench:
        bench.controllers.pace.work = (2, 2)
        bench.store.listeners.append(delete_when_finished)
        work = bench.add()
        await sleep(5)
        bench.queue.push(1)
        while not bench.unfinished():
            await sleep(0.001)
        bench.queue.state = "hung"
        await sleep(30)
        assert not list(bench.store.all("jobs"))
        found = totals(bench, work)
        assert (found.succeeded, found.waits.count, found.successes.count) == (1, 1, 1)
